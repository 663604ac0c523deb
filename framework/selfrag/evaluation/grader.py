"""Whether an answer is right, wrong or refused. The grader has no part in labelling or training."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.citations import ENTAILED, Judge
from selfrag.evaluation.statements import numbers, statement
from selfrag.metrics import exact_match
from selfrag.records import Question
from selfrag.text.refusals import is_refusal
from selfrag.text.sentences import claims_in

Grade = Literal["right", "wrong", "refused"]
GRADES: tuple[Grade, ...] = ("right", "wrong", "refused")

# An answer of more than COPIED words is wrong where the gold one has fewer than SHORT.
COPIED, SHORT = 60, 20
# Shares of the words that one text adds to the question, and that the other has too.
MOST, HALF, SOME = 0.65, 0.5, 0.25

_YES_OR_NO = re.compile(
    r"\W*(yes|no)(?:\s*$|\s*[.,;:!(–—\n]|\s+-|\s+(?=(?:it|you|they|we|i|the|there)\b))", re.IGNORECASE
)
_ASKS_A_NUMBER = re.compile(
    r"\b(?:how (?:many|much|long|old|often|far)|what (?:year|percent\w*))\b|^when\b", re.IGNORECASE
)


@dataclass(frozen=True)
class _Verdict:
    """``doubt`` is a (premise, claim) whose entailment overrules ``right``, if there is a judge."""

    right: bool
    doubt: tuple[str, str] | None = None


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
        doubts = list({verdict.doubt: 0 for row in rows for verdict in row if verdict.doubt}.keys())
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
        if statement(answer) == statement(gold) and (statement(gold).terms or exact_match(answer, gold)):
            return _Verdict(True)
        return _content(answer, gold, question)


def _declines(answer: str) -> bool:
    return not answer.strip() or is_refusal(answer)


def _polarity(answer: str, gold: str, question: str) -> _Verdict:
    """An answer with no "yes" or "no" may give the gold answer's reason, or affirm or deny the question's words."""
    _, expected, reason = _YES_OR_NO.split(gold, maxsplit=1)
    if said := _YES_OR_NO.match(answer):
        return _Verdict(said[1].lower() == expected.lower())
    yes, asked = expected.lower() == "yes", statement(question)
    if statement(reason).terms - asked.terms and _content(answer, reason, question) == _Verdict(True):
        return _Verdict(True)
    closest = max(map(statement, claims_in(answer) or [answer]), key=lambda claim: len(claim.terms & asked.terms))
    agrees = bool(closest.negated) != yes
    on_topic = _share(asked.terms, closest.terms)
    if on_topic >= MOST or not reason.strip():
        return _Verdict(agrees and on_topic >= SOME)
    return _Verdict(agrees and on_topic >= HALF, (answer, reason.strip()))


def _content(answer: str, gold: str, question: str) -> _Verdict:
    said, true, asked = statement(answer), statement(gold), statement(question)
    if not (wanted := true.terms - asked.terms):
        # The question offers the answer, as in "Is it tea or coffee?", so naming all that it offers is no answer.
        stated = bool(true.terms) and true.terms <= said.terms and not said.denies(true)
        return _Verdict(stated and (true.terms == asked.terms or not asked.terms <= said.terms))
    if not (added := said.terms - asked.terms):
        return _Verdict(False)
    recall, precision = _share(wanted, added), _share(added, wanted)
    long = len(gold.split()) >= SHORT
    if numbers(wanted) and not numbers(wanted) & added and _ASKS_A_NUMBER.search(question):
        return _Verdict(False)
    if not long and numbers(wanted) - added and numbers(added) - wanted:
        return _Verdict(False)
    if said.denies(true) and not long:
        return _Verdict(False)
    if recall >= MOST:
        return _Verdict(True)
    if long:
        if precision >= MOST and len(wanted & added) > 1 and not said.denies(true):
            return _Verdict(True)
        return _Verdict(precision >= HALF and not said.denies(true), (gold, answer) if precision >= SOME else None)
    return _Verdict(
        recall >= HALF or (precision >= MOST and recall >= SOME), (answer, f"{question} {gold}") if recall else None
    )


def _share(part: frozenset[str], whole: frozenset[str]) -> float:
    return len(part & whole) / max(len(part), 1)
