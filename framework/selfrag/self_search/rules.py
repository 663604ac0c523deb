"""The rule-based checks of a self-search answer. None needs a gold answer or a search."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations

from selfrag.self_search.steps import CONCEPTS, EVIDENCE, MEMORY, STEPS, SYNTHESIS, VERIFY, Steps, substance
from selfrag.text.sentences import rough_sentences
from selfrag.text.words import terms, words

Verify = Callable[[str, str], Sequence[str]]
PASSING = 0.5
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]{3,}")
_NEGATIONS = {"not", "no", "never", "cannot", "t"}
_HEDGE = re.compile(r"\b(?:or|maybe|perhaps|possibly)\b|answer ?:", re.IGNORECASE)


@dataclass(frozen=True)
class RuleResult:
    """``score`` runs from 0 to 1. ``fault`` is the feedback for the next pass."""

    rule: str
    score: float
    fault: str

    @property
    def failed(self) -> bool:
        return self.score < PASSING


def judge(question: str, steps: Steps, verify: Verify | None) -> list[RuleResult]:
    """Check every rule. An empty answer fails them all. An error in the plugin's ``verify`` is raised, not scored."""
    answered = VERIFY in steps.real(question) or (
        not steps.order and bool(substance(steps.answer) - substance(question))
    )
    results = [RuleResult(name, answered * rule(question, steps), fault) for name, (rule, fault) in _GENERAL.items()]
    if verify:
        broken = list(map(str, verify(steps.answer, f"{steps[MEMORY]}\n{steps[EVIDENCE]}")))
        results.append(RuleResult("plugin", float(answered and not broken), "; ".join(broken) or "give an answer"))
    return results


def _answers(question: str, steps: Steps) -> float:
    """One answer and not a list of guesses, with recalled text that is on the question's subject."""
    if len(hedges := _HEDGE.findall(steps.answer)) > 1 and 4 * len(hedges) >= len(words(steps.answer)):
        return 0.0
    question_roots = _roots(question)
    recalled = _roots(f"{steps[MEMORY]} {steps[EVIDENCE]} {steps.answer}")
    return min(2 * len(question_roots & recalled) / len(question_roots), 1.0) if question_roots and steps.order else 1.0


def _cites(question: str, steps: Steps) -> float:
    """The share of the answer's words that the evidence holds."""
    if EVIDENCE not in steps.real(question):
        return 0.0
    claimed = _roots(steps.answer) - {"yes", "no"}
    return len(claimed & _roots(steps[EVIDENCE])) / len(claimed) if claimed else 1.0


def _names(question: str, steps: Steps) -> float:
    """The conclusion has no name that is a misspelling of an earlier one, or comes from nowhere."""
    known = set(words(f"{question} {steps[MEMORY]} {steps[EVIDENCE]}"))
    names = {word for name in _NAME.findall(f"{steps[SYNTHESIS]}. {steps.answer}") for word in words(name)}
    new = {name for name in names - known if name.rstrip("s") not in known and f"{name}s" not in known}
    if any(get_close_matches(name, known, 1, 0.8) for name in new):
        return 0.0
    return 1 - len(new) / len(names) if names else 1.0


def _coherent(question: str, steps: Steps) -> float:
    """The steps are in order, start from the question, and do not repeat their own trigrams."""
    if steps.order != STEPS or not _roots(steps[CONCEPTS]) & _roots(question):
        return 0.0
    trigrams = [
        list(zip(step_words, step_words[1:], step_words[2:], strict=False))
        for step_words in map(words, steps.texts.values())
    ]
    return min((len(set(of_step)) / len(of_step) for of_step in trigrams if of_step), default=1.0) ** 2


def _consistent(_: str, steps: Steps) -> float:
    """No two sentences are the same but for a negation or a number, and a bare number is the evidence's."""
    texts = steps[EVIDENCE], steps[SYNTHESIS], steps.answer
    sentences = [[words(sentence) for sentence in rough_sentences(text)] for text in texts]
    for first, second in combinations([sentence for text in sentences for sentence in text], 2):
        if len(_frame(first)) > 2 and _frame(first) == _frame(second) and _stance(first) != _stance(second):
            return 0.0
    in_answer, in_evidence = _stance(words(steps.answer))[1], _stance(words(steps[EVIDENCE]))[1]
    return float(not (in_answer and in_evidence and not in_answer & in_evidence))


def _roots(text: str) -> set[str]:
    return terms(" ".join(substance(text)))


def _frame(sentence: list[str]) -> set[str]:
    return terms(" ".join(word for word in sentence if word not in _NEGATIONS and not word.isdigit()))


def _stance(sentence: list[str]) -> tuple[bool, set[str]]:
    return bool(_NEGATIONS & set(sentence)), {word for word in sentence if word.isdigit()}


_GENERAL: dict[str, tuple[Callable[[str, Steps], float], str]] = {
    "answers": (_answers, "give one answer to the question"),
    "cites": (_cites, "give evidence that holds the answer"),
    "names": (_names, "keep to the names in the evidence"),
    "coherent": (_coherent, "write each step once, in order"),
    "consistent": (_consistent, "do not contradict yourself"),
}
