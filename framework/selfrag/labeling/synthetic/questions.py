"""Synthetic questions: a model asks about a piece of evidence, answers from it, and filters keep the sound pairs."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from selfrag.decoding.protocols import Retriever
from selfrag.files import fingerprint
from selfrag.inference.instruct import Instruct, Turn
from selfrag.labeling.own_answers import agreement
from selfrag.labeling.synthetic.evidence import Evidence, require_enough
from selfrag.labeling.synthetic.follow_ups import with_follow_ups
from selfrag.labeling.synthetic.typing_habits import retyped
from selfrag.models.chat_format import ChatPrompts
from selfrag.records import HIDDEN, Query, Question, Split
from selfrag.settings.schema import AnswerSettings, Settings
from selfrag.text.grounding import ungrounded
from selfrag.text.numbers import stated_values
from selfrag.text.polarity import split_polarity
from selfrag.text.refusals import is_refusal
from selfrag.text.words import normalise, terms, words

SHARES: dict[Split, float] = {"train": 0.48, "dev": 0.35, "test": 0.17}
QUESTION_TOKENS, ANSWER_TOKENS = 28, 64
QUESTION_WORDS = range(4, 21)
LONGEST_QUOTE = 8  # words in a row that a question may share with its evidence
SEARCH_DEPTH = 20
ENTAILED = 0.8
HOLDS_THE_ANSWER = 0.6
# The shares of a question's terms, and of the terms that its answer adds, that their source must have.
ON_TOPIC, FROM_THE_SOURCE = 0.6, 0.6
# A specific question has this many terms if one is from its passage's heading, and else that many.
TERMS_WITH_SUBJECT, TERMS_WITHOUT = 3, 6
ENOUGH = 100  # with fewer specific questions, as in a small folder, vaguer ones make up the number
_ASKING = (
    "You are given an answer. Write the short question that it answers, as a person would ask it. Name the subject."
)
_REQUEST = "Page: {topic}\nAnswer: {text}"
# Model-written.
_EXAMPLES = tuple(
    (_REQUEST.format(topic=topic, text=text), question)
    for topic, text, question in (
        (
            "Expenses > Trips",
            "Receipts must be submitted within 30 days.",
            "How long do I have to hand in trip receipts?",
        ),
        ("Kestrel", "The bird hovers because a steady head lets it spot voles.", "Why do kestrels hover?"),
        ("Backups", "To restore a snapshot, choose Restore in the console.", "How do I get a snapshot back?"),
        ("Ferries", "Bicycles are not carried on the night crossing.", "Can I take a bicycle on the night ferry?"),
        ("The Glass Harbour", "The film was directed by Ana Ruiz.", "Who directed The Glass Harbour?"),
        ("Office > Keys", "The last person out must lock the gate.", "Do I have to lock the gate if I leave last?"),
        ("Tea", "Green tea contains catechins, which taste bitter.", "What makes green tea bitter?"),
    )
)
_ABOUT_THE_TEXT = re.compile(
    r"\b(?:passage|mentioned|according to|the (?:text|article|author|sentence|following|above|study|document))\b"
    r"|\b(?:this|these|those)\b|^\w+(?: \w+){0,2} (?:it|they|he|she)\b|\bI (?:know|consider|expect)\b|\bthere any\b"
    r"|[\[\]]|^(?:\w+ ){0,2}(?:did|were|was) the (?-i:[a-z]+ [a-z]+)\b|^(?:is|are) there\b"
    r"|^what happen|^what (?:did|does|do) .*\b(?:do|say|report|portray)\b",
    re.IGNORECASE,
)
_ASKS_A_QUANTITY = re.compile(r"how (?:many|much|long|old|far|often)\b", re.IGNORECASE)
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\ds?\b")
_A_TIME = re.compile(
    r"\d|\b(?:when|after|before|during|until|once|if|(?:\w*day|week|month|year|night|morning|evening)s?)\b", re.I
)

Entail = Callable[[Sequence[tuple[str, str]]], Sequence[float]]


@dataclass(frozen=True)
class QuestionWriter:
    """``entail`` gives P(entailment) of each (premise, claim). With ``extractive`` the answers are evidence spans."""

    model: Instruct
    entail: Entail
    retriever: Retriever
    settings: Settings
    extractive: bool = False

    def write(self, evidence: Sequence[Evidence], splits: Sequence[Split]) -> list[Question]:
        """The questions that pass every filter, dealt to ``splits``, and unanswerable twins of some.

        Some become follow-ups.
        """
        rng = random.Random(self.settings.seed)
        answered = self._answered(_specific(self._findable(self._asked(evidence))))
        questions = {}
        for item, text, answer in answered:
            typed, passage = retyped(text, rng), item.passage
            reference = _span(answer, text, item.text, self.settings.answer) if self.extractive else answer
            key = f"written-{fingerprint(passage.id, typed)}"
            question = Question(key, typed, (reference,), passage.doc, (item.text,), gold=(passage.id,), synthetic=True)
            questions[normalise(typed)] = question
        require_enough(len(questions))
        dealt = _dealt(list(questions.values()), splits)
        twins = self._unanswerable([q for q in dealt if rng.random() < self.settings.questions.unanswerable])
        headings = {item.passage.id: item.passage.heading for item in evidence}
        return with_follow_ups(dealt, headings, self.settings.questions.follow_ups, rng) + twins

    def _asked(self, evidence: Sequence[Evidence]) -> list[tuple[Evidence, str]]:
        turns = [
            Turn(_ASKING, _REQUEST.format(topic=_topic(e), text=e.text), e.kind.openings, _EXAMPLES) for e in evidence
        ]
        distinct: dict[str, tuple[Evidence, str]] = {}
        for item, reply in zip(evidence, self.model(turns, QUESTION_TOKENS, "writing questions"), strict=True):
            text = "".join(reply.strip().removeprefix("Question:").strip().partition("?")[:2])
            if _is_usable(text, item):
                distinct.setdefault(normalise(text), (item, text))
        return list(distinct.values())

    def _findable(self, asked: list[tuple[Evidence, str]]) -> list[tuple[Evidence, str]]:
        """A question that does not lead to its passage is too vague to have one answer."""
        results = self.retriever.retrieve([Query(text) for _, text in asked], SEARCH_DEPTH // 2)
        return [
            pair
            for pair, hits in zip(asked, results, strict=True)
            if any(h.passage.id == pair[0].passage.id for h in hits)
        ]

    def _answered(self, asked: list[tuple[Evidence, str]]) -> list[tuple[Evidence, str, str]]:
        """The model reads the evidence alone, so its later answer on the whole passage can still differ."""
        prompts = ChatPrompts.for_answers(AnswerSettings())
        sources = [f"{_topic(item)}\n{item.text}" for item, _ in asked]
        turns = [Turn(prompts.with_passage, prompts.user_turn(q, s)) for (_, q), s in zip(asked, sources, strict=True)]
        answers = [reply.strip() for reply in self.model(turns, ANSWER_TOKENS, "answering them")]
        rows = [(e, q, a, s) for (e, q), a, s in zip(asked, answers, sources, strict=True) if _is_sound(a, q, e)]
        reworded = [row for row in rows if normalise(row[2]) not in normalise(row[0].text)]
        chances = self.entail([(source.replace("\n", ". ", 1), _claim(answer)) for _, _, answer, source in reworded])
        doubted = {row[1] for row, chance in zip(reworded, chances, strict=True) if chance < ENTAILED}
        return [row[:3] for row in rows if row[1] not in doubted]

    def _unanswerable(self, questions: Sequence[Question]) -> list[Question]:
        """The same questions, with their passage and any other that seems to hold the answer hidden from the search."""
        results = self.retriever.retrieve([Query(question.text) for question in questions], SEARCH_DEPTH)
        twins = []
        for question, hits in zip(questions, results, strict=True):
            stated = _claim(question.answers[0]), question.evidence[0]
            holding = [
                hit.passage.id
                for hit in hits
                if any(agreement(hit.passage.content, text, question.text) >= HOLDS_THE_ANSWER for text in stated)
            ]
            hidden = sorted({*question.gold, *holding})
            # Where most hits hold it, the answer is all over the documents, and no hiding makes it go away.
            if len(hidden) <= len(hits) / 3:
                changes = {"answers": (), "evidence": (), "gold": (), "filter": {HIDDEN: " ".join(hidden)}}
                twins.append(replace(question, id=f"{question.id}-hidden", **changes))  # type: ignore[arg-type]
        return twins


def _topic(evidence: Evidence) -> str:
    return " ".join(evidence.passage.heading.split()[:16])


def _claim(answer: str) -> str:
    return split_polarity(answer)[1] or answer


def _is_usable(question: str, evidence: Evidence) -> bool:
    """It stands alone, is about this evidence, and is in other words."""
    asked, source = words(question), words(evidence.text)
    if not question.endswith("?") or len(asked) not in QUESTION_WORDS or _ABOUT_THE_TEXT.search(question):
        return False
    quoted = SequenceMatcher(None, asked, source, autojunk=False).find_longest_match().size
    asked_terms = terms(question)
    on_topic = len(asked_terms & terms(f"{_topic(evidence)} {evidence.text}")) >= ON_TOPIC * len(asked_terms)
    return quoted <= LONGEST_QUOTE and on_topic and len(asked_terms & terms(evidence.text)) > 1


def _specific(asked: list[tuple[Evidence, str]]) -> list[tuple[Evidence, str]]:
    """Among many documents, a question such as "Who won the race?" has no one answer."""

    def is_vague(pair: tuple[Evidence, str]) -> bool:
        asked_terms = terms(pair[1])
        return len(asked_terms) < (TERMS_WITH_SUBJECT if asked_terms & terms(_topic(pair[0])) else TERMS_WITHOUT)

    return sorted(asked, key=is_vague)[: max(sum(not is_vague(pair) for pair in asked), ENOUGH)]


def _is_sound(answer: str, question: str, evidence: Evidence) -> bool:
    """A whole answer that invents nothing, and says yes, no, or something from the evidence that its heading lacks."""
    source, added = f"{_topic(evidence)}\n{evidence.text}", terms(_claim(answer)) - terms(question)
    adds = added & terms(source)
    is_polar = _claim(answer) != answer and len(terms(question) & terms(source)) > 2
    if len(adds) < FROM_THE_SOURCE * len(added) and len(added) > 1:
        return False
    if not _is_of_the_asked_type(answer, question):
        return False
    finished = answer.endswith((".", "!")) or len(answer.split()) < ANSWER_TOKENS / 4
    informs = is_polar or bool(added & terms(evidence.text) - terms(_topic(evidence)))
    return finished and informs and not is_refusal(answer) and not ungrounded(answer, source)


def _is_of_the_asked_type(answer: str, question: str) -> bool:
    if _ASKS_A_QUANTITY.match(question):
        return bool(stated_values(_YEAR.sub("", answer.lower())) - stated_values(question.lower()))
    return not question.startswith("When") or bool(_A_TIME.search(answer))


def _span(answer: str, question: str, evidence: str, settings: AnswerSettings) -> str:
    """The run of the evidence's words that holds what the answer adds to its question; else the whole evidence."""
    added, parts = terms(answer) - terms(question), evidence.split()
    places = [index for index, part in enumerate(parts) if terms(part) & added]
    if settings.style == "long" or _claim(answer) != answer or not places:
        return evidence
    return " ".join(parts[places[0] : places[-1] + 1]).rstrip(".,;")


def _dealt(questions: list[Question], splits: Sequence[Split]) -> list[Question]:
    """Deal whole documents to the splits, or else whole passages, or else single questions."""
    units: list[list[str | None]] = [
        [q.doc for q in questions],
        [q.gold[0] for q in questions],
        [q.id for q in questions],
    ]
    keys = next((unit for unit, least in zip(units, (10, len(splits), 0), strict=True) if len(set(unit)) >= least))
    groups: dict[str, list[Question]] = {}
    for question, key in zip(questions, keys, strict=True):
        groups.setdefault(fingerprint(key), []).append(question)
    dealt: dict[Split, list[Question]] = {split: [] for split in splits}
    for _, group in sorted(groups.items()):
        split = min(splits, key=lambda name: len(dealt[name]) / SHARES[name])
        dealt[split] += [replace(question, split=split) for question in group]
    return [question for group in dealt.values() for question in group]
