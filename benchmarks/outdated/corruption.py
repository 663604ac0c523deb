"""Seeded, synthetic corruption: outdated copies of gold passages, and the true values as facts."""

import random
import re
from dataclasses import dataclass, replace

from selfrag.files import fingerprint
from selfrag.records import Passage, Question
from selfrag.text.perturb import perturbations
from selfrag.text.words import words

MAX_ANSWER_WORDS = 12
# A fact is its question turned into a statement. So it has the asker's wording, and not the passage's.
STATEMENTS = [
    (r"(?:what|which|who) (is|are|was|were) (.+)", r"\2 \1 {}"),
    (r"(?:what|which|how) (?:percent|percentage|proportion|fraction|many|much) (.+)", r"{} \1"),
    (r"(?:when|where|how(?: \w+)?|what(?: \w+)?) (?:did|does|do) (.+)", r"\1 {}"),
    (r"(?:when|where|how(?: \w+)?) (is|are|was|were|can|has|have) (.+)", r"\2 \1 {}"),
    (r"(.*?)\b(?:what|which|who|how many|how much|when|where)\b(.*)", r"\1{}\2"),
    (r"(.+)", r"\1: {}"),
]


@dataclass(frozen=True)
class Eligible:
    """A question whose answer has a number, a date or a name. ``copy`` has another in its place."""

    question: Question
    fact: dict[str, str]
    copy: Passage
    outdated: set[str]

    def is_outdated(self, answer: str) -> bool:
        return self.outdated <= set(words(answer))


def eligible(questions: list[Question], passages: dict[str, Passage], rng: random.Random) -> list[Eligible]:
    cases, everything = [], list(passages.values())
    for question in questions:
        answer = question.answers[0].strip(" .,") if question.answers and question.gold else ""
        passage = passages[question.gold[0]] if answer else None
        if not (passage and answer in passage.text and len(answer.split()) <= MAX_ANSWER_WORDS):
            continue
        elsewhere = " ".join(other.text for other in rng.sample(everything, 5))
        changes = perturbations(answer, passage.text, elsewhere, rng)
        wrong = changes.get("number") or changes.get("entity") or answer
        if outdated := set(words(wrong)) - set(words(answer)):
            text = passage.text.replace(answer, wrong)
            copy = replace(passage, id=fingerprint("outdated", text), text=text, doc=f"outdated/{passage.doc}")
            cases.append(
                Eligible(question, {"text": statement(question.text, answer), "source": passage.doc}, copy, outdated)
            )
    return cases


def statement(question: str, answer: str) -> str:
    matches = (
        (re.fullmatch(pattern, " ".join(question.split()).rstrip(" ?"), re.I), form) for pattern, form in STATEMENTS
    )
    text = next(match.expand(form) for match, form in matches if match).replace("{}", answer)
    return f"{text[0].upper()}{text[1:]}."


def unrelated(count: int, passages: list[Passage], rng: random.Random) -> list[dict[str, str]]:
    """Statements of the corpus's own words, drawn by their frequency, so that the index of facts has real work."""
    pool = [word for passage in passages[:3000] for word in words(passage.text) if word.isalpha() and len(word) > 4]
    form = "The {} {} of {} {} was {number} in {year}."
    numbers = ({"number": rng.randrange(2, 999), "year": rng.randrange(1950, 2020)} for _ in range(count))
    return [{"text": form.format(*rng.choices(pool, k=4), **each), "source": "unrelated"} for each in numbers]
