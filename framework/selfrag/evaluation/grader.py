"""Whether an answer is right, wrong or refused. The grader has no part in labelling or training."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.citations import ENTAILED, Judge
from selfrag.evaluation.statements import Statement, names, numbers, statement
from selfrag.records import Question
from selfrag.text.refusals import is_refusal
from selfrag.text.sentences import claims_in
from selfrag.text.words import words

Grade = Literal["right", "wrong", "refused"]
GRADES: tuple[Grade, ...] = ("right", "wrong", "refused")

# An answer of more than COPIED words is wrong where the gold one has fewer than SHORT.
COPIED, SHORT = 60, 20
# Shares of the terms that one text adds to the question, and that the other has too.
MOST, HALF, THIRD, FIFTH = 0.65, 0.5, 0.33, 0.2

_YES_OR_NO = re.compile(
    r"\W*(yes|no)(?:\s*$|\s*[.,;:!(–—\n]|\s+-|\s+(?=(?:it|you|they|we|i|the|there)\b))", re.IGNORECASE
)
_ASKS_A_NUMBER = re.compile(
    r"\b(?:how (?:many|much|long|old|often|far)|what (?:year|percent\w*|proportion))\b|^when\b", re.IGNORECASE
)
_ASKS_A_NAME = re.compile(r"(?:who|whom|whose)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Verdict:
    """``doubt`` is a (premise, claim) whose entailment overrules ``right``, if there is a judge."""

    right: bool
    doubt: tuple[str, str] | None = None


class _Overlap:
    """``wanted`` are the terms that the gold answer adds to the question, and ``added`` those that the answer does."""

    def __init__(self, wanted: frozenset[str], added: frozenset[str]) -> None:
        self.wanted, self.shared, self.missing, self.extra = wanted, wanted & added, wanted - added, added - wanted
        self.recall, self.precision = _share(wanted, added), _share(added, wanted)


@dataclass(frozen=True)
class Grader:
    """An answer is right when it states a gold answer, in any wording, and nothing against it.

    Only what the texts add to the question's own words counts. ``judge`` decides where the words leave doubt.
    ``closed`` answers come from a fixed set, and must equal the gold one.
    """

    scorer: Scorer
    judge: Judge | None = None
    closed: bool = False

    def grade(self, answers: Sequence[str], questions: Sequence[Question]) -> list[Grade]:
        """An empty answer is a refusal, as is "I don't know". Any other answer to an unanswerable question is wrong."""
        rows = [self._verdicts(answer, question) for answer, question in zip(answers, questions, strict=True)]
        doubts = list(dict.fromkeys(verdict.doubt for row in rows for verdict in row if verdict.doubt))
        judged = dict(zip(doubts, self.judge(doubts), strict=True)) if self.judge and doubts else {}

        def right(verdict: _Verdict) -> bool:
            return judged[verdict.doubt] >= ENTAILED if verdict.doubt in judged else verdict.right

        return [
            "refused" if _declines(answer) else "right" if any(map(right, row)) else "wrong"
            for answer, row in zip(answers, rows, strict=True)
        ]

    def _verdicts(self, answer: str, question: Question) -> list[_Verdict]:
        if _declines(answer) or not question.answers:
            return []
        if self.closed:
            return [_Verdict(bool(self.scorer.exact(answer, question)))]
        verdicts = [self._verdict(answer, gold, question.text) for gold in question.answers]
        return [_Verdict(True)] if _Verdict(True) in verdicts else verdicts

    def _verdict(self, answer: str, gold: str, question: str) -> _Verdict:
        if len(answer.split()) > COPIED and len(gold.split()) < SHORT:
            return _Verdict(False)
        if _YES_OR_NO.match(gold):
            return _polarity(answer, gold, question)
        answer, gold = self.scorer.normalise(answer), self.scorer.normalise(gold)
        return _Verdict(True) if words(answer) == words(gold) else _content(answer, gold, question)


def _declines(answer: str) -> bool:
    return not answer.strip() or is_refusal(answer)


def _polarity(answer: str, gold: str, question: str) -> _Verdict:
    """An answer with no "yes" or "no" may give the gold answer's reason, or affirm or deny the question's words."""
    _, expected, reason = _YES_OR_NO.split(gold, maxsplit=1)
    yes, asked, reason = expected.lower() == "yes", statement(question), reason.strip()
    if said := _YES_OR_NO.match(answer):
        return _Verdict((said[1].lower() == "yes") == yes)
    closest = max(map(statement, claims_in(answer) or [answer]), key=lambda claim: len(claim.terms & asked.terms))
    agrees, on_topic = bool(closest.negated) != yes, _share(asked.terms, closest.terms)
    if asked.terms <= closest.terms and agrees:
        return _Verdict(True)
    if statement(reason).terms - asked.terms and _content(answer, reason, question) == _Verdict(True):
        return _Verdict(True)
    if on_topic >= MOST or not on_topic or not reason:
        return _Verdict(agrees and on_topic >= THIRD)
    return _Verdict(agrees and on_topic >= HALF, (answer, reason))


def _content(answer: str, gold: str, question: str) -> _Verdict:
    said, true, asked = statement(answer), statement(gold), statement(question)
    if not true.terms - asked.terms:
        return _Verdict(_picks(said, true, asked))
    if not said.terms - asked.terms:
        return _Verdict(False)
    overlap = _Overlap(true.terms - asked.terms, said.terms - asked.terms)
    if _ASKS_A_NUMBER.search(question) and numbers(overlap.wanted) and not numbers(overlap.shared):
        return _Verdict(False)
    if len(gold.split()) >= SHORT and overlap.recall < MOST:
        return _gives_the_core(answer, gold, question, overlap)
    if said.denies(true) or (numbers(overlap.missing) and numbers(overlap.extra)):
        return _Verdict(False, (answer, gold) if len(gold.split()) >= SHORT else None)
    return _gives_the_whole(answer, gold, question, overlap)


def _picks(said: Statement, true: Statement, asked: Statement) -> bool:
    """The question offers the answer, as in "Tea or coffee?", so to repeat all of it is no answer."""
    stated = bool(true.terms) and true.terms <= said.terms and not said.denies(true)
    return stated and (true.terms == asked.terms or not asked.terms <= said.terms)


def _gives_the_whole(answer: str, gold: str, question: str, overlap: _Overlap) -> _Verdict:
    """A short gold answer must be stated all but whole, unless the answer is its number or its name."""
    is_sentence = _share(statement(question).terms, statement(gold).terms) >= HALF
    doubt = answer, gold if is_sentence else f"{question} {gold}"
    if overlap.recall >= MOST or (overlap.recall >= HALF and len(overlap.shared) > 2):
        one_word_differs = len(overlap.missing) == len(overlap.extra) == 1
        return _Verdict(True, doubt if one_word_differs else None)
    is_key = numbers(overlap.shared) or (_ASKS_A_NAME.match(question) and overlap.shared & names(gold))
    if not overlap.extra and (is_key or (overlap.recall >= THIRD and len(overlap.shared) > 1)):
        return _Verdict(True)
    may_be_a_synonym = len(overlap.wanted) == 1 and not numbers(overlap.wanted)
    likely = overlap.recall >= HALF or min(overlap.recall, overlap.precision) >= THIRD
    return _Verdict(likely, doubt if overlap.recall >= FIFTH or may_be_a_synonym else None)


def _gives_the_core(answer: str, gold: str, question: str, overlap: _Overlap) -> _Verdict:
    """A long gold answer says more than was asked, so it is enough that the answer keeps to a good part of it."""
    denied = statement(answer).denies(statement(gold))
    other_name = bool(_ASKS_A_NAME.match(question) and overlap.extra & names(answer) and overlap.missing & names(gold))
    plausible = not (denied or other_name)
    if plausible and overlap.recall >= FIFTH and overlap.precision >= THIRD and len(overlap.shared) > 1:
        return _Verdict(True)
    doubt = f"{question} {gold}", answer
    return _Verdict(plausible and overlap.precision >= MOST, doubt if overlap.precision >= THIRD else None)


def _share(part: frozenset[str], whole: frozenset[str]) -> float:
    return len(part & whole) / max(len(part), 1)
