"""Reflection labels for the answers that the generator itself wrote, on the passages that the search really returns."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag import tokens
from selfrag.labeling.gold_override import Critic, is_quotation
from selfrag.records import Case, Passage, Question
from selfrag.segments import Annotated, Listing, Step
from selfrag.text.grounding import ungrounded
from selfrag.text.perturb import perturbations
from selfrag.text.polarity import split_polarity
from selfrag.text.refusals import is_refusal
from selfrag.text.words import terms

AGREES = 0.75  # an answer that holds this share of the reference is a right one
DIFFERS = 0.4  # one that holds less is a wrong one; in between it may be the right one in other words
FALSIFIED_SHARE = 0.5  # of the supported answers that are not right; every right one gets a falsified copy


@dataclass(frozen=True)
class OwnAnswer:
    """A segment that follows ``prefix``. ``rank`` is its passage's retrieval score, if it is one of a list.

    ``quality`` is its score on the domain's metric, from 0 to 1. Without one, it is judged by its ``agreement``.
    """

    question: Question
    passage: Passage
    text: str
    rank: float | None = None
    prefix: tuple[Step, ...] = ()
    quality: float | None = None

    @property
    def preceding(self) -> str:
        return " ".join(step.text for step in self.prefix)

    @property
    def whole(self) -> str:
        return f"{self.preceding} {self.text}".strip()


def agreement(answer: str, reference: str, question: str) -> float:
    """The share of what the reference adds to its question that the answer holds. Opposite polarities give 0."""
    ours, theirs = split_polarity(answer)[0], split_polarity(reference)[0]
    if ours and theirs:
        return float(ours == theirs)
    added = terms(reference) - terms(question) or terms(reference)
    return len(added & terms(answer)) / len(added) if added else float(answer.lower() == reference.lower())


def best_agreement(answer: str, question: Question) -> float:
    return max((agreement(answer, reference, question.text) for reference in question.answers), default=0.0)


def label_own_answers(
    answers: Sequence[OwnAnswer], critic: Critic, closed: bool, rng: random.Random
) -> list[Annotated]:
    """A row for each answer, and falsified copies. ``critic`` gets every case, with its gold label if it has one."""
    scores = list(map(_score, answers))
    cases = [case for answer, score in zip(answers, scores, strict=True) for case in _cases(answer, score, closed)]
    labels = iter(critic.label(cases))
    elsewhere, rows = " ".join(answer.passage.text for answer in answers[:50]), []
    for number, (answer, score) in enumerate(zip(answers, scores, strict=True)):
        relevance, support, utility = next(labels), next(labels), next(labels)
        if support == tokens.NO_SUPPORT and relevance != tokens.RELEVANT:
            score, utility = 0.0, tokens.UTILITY[0]
        elif not _gold_utility(score):
            utility = _near(utility, score)
        elif utility != _gold_utility(score):  # a rubric lowered it
            score = tokens.UTILITY.index(utility) / 4
        step = Step(tokens.RETRIEVAL, answer.text, answer.passage, relevance, support)
        name, steps = f"{answer.question.id}/{number}", (*answer.prefix, step)
        key = f"{answer.question.id}/{len(answer.prefix)}"
        listing = None if answer.rank is None else Listing(key, answer.rank, score)
        rows.append(Annotated(name, answer.question.text, steps, utility, score < AGREES, listing))
        falsifies = score >= AGREES or (support == tokens.FULLY and rng.random() < FALSIFIED_SHARE)
        if falsifies and (changed := perturbations(answer.text, answer.passage.content, elsewhere, rng)):
            text = rng.choice(list(changed.values()))
            steps = (*answer.prefix, replace(step, text=text, relevance=None, support=tokens.NO_SUPPORT))
            rows.append(Annotated(f"{name}/falsified", answer.question.text, steps, tokens.UTILITY[0], decoy=True))
    return rows


def _score(answer: OwnAnswer) -> float:
    if not answer.question.answers or is_refusal(answer.text):
        return 0.0
    return (
        best_agreement(answer.whole, answer.question) if answer.quality is None else min(max(answer.quality, 0.0), 1.0)
    )


def _gold_utility(score: float) -> str | None:
    return None if DIFFERS <= score < AGREES else tokens.UTILITY[round(4 * score)]


def _near(utility: str, score: float) -> str:
    """The critic has not seen the reference, so it may move the grade that the overlap gives by one step at most."""
    grade = round(4 * score)
    return tokens.UTILITY[min(max(tokens.UTILITY.index(utility), grade - 1), grade + 1)]


def _cases(answer: OwnAnswer, score: float, closed: bool) -> tuple[Case, Case, Case]:
    """Its IsRel, IsSup and IsUse cases."""
    question, passage, right = answer.question, answer.passage, score >= AGREES
    invented = is_refusal(answer.text) or (not closed and bool(ungrounded(answer.text, passage.content)))
    holds_answer = best_agreement(passage.content, question) >= AGREES
    relevance = support = None
    if passage.id in question.gold or (right and holds_answer and not invented):
        relevance = tokens.RELEVANT
    elif not question.answers or (question.gold and (closed or not holds_answer)):
        relevance = tokens.IRRELEVANT
    if invented:
        support = tokens.NO_SUPPORT
    elif (right and passage.id in question.gold) or is_quotation(answer.text, passage.content):
        support = tokens.FULLY
    elif closed:
        support = tokens.NO_SUPPORT
    return (
        Case("relevance", question.text, passage.content, gold=relevance),
        Case("support", question.text, passage.content, answer.preceding, answer.text, support),
        Case("utility", question.text, sentence=answer.whole, gold=_gold_utility(score)),
    )
