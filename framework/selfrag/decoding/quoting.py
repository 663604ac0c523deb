"""Answering in the passage's own words, where the generator's reply cannot be trusted.

A small model is right when it copies, and often wrong when it paraphrases or says yes or no. So its reply stands only
if it is sure of its words and keeps to the passage. Otherwise a quote is the answer.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from selfrag import tokens
from selfrag.decoding.non_answers import why_no_answer
from selfrag.records import Evidence
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.alterations import alterations
from selfrag.text.entries import omits_entry
from selfrag.text.polarity import asks_yes_or_no, split_polarity, wording_log_odds
from selfrag.text.question_forms import form_of
from selfrag.text.quotes import has_lines, opened_with, repeats
from selfrag.text.table_rows import from_another_column, is_table_row
from selfrag.text.words import terms

FROM_THE_PASSAGE = 0.8  # the share of the terms that a reply adds to its question, which its passage must have
LONG_QUOTE = 60  # words; a longer one is no better an answer than an unsure reply


@dataclass(frozen=True, slots=True)
class Review:
    """What a passage's evidence made of the generator's reply.

    ``signal`` is the evidence's score among the question's passages, from 0 to 1. ``agreement`` is the share of the
    terms that the reply adds to its question which the quote has too. If the quote took the reply's place, ``reason``
    says why, and ``support`` is the quote's.
    """

    evidence: Evidence
    signal: float
    reply: str
    agreement: float
    reason: str = ""
    support: float = 1.0


def reviewed(
    question: str, candidate: Candidate, evidence: Evidence, signal: float, w: DecodingSettings, said: str = ""
) -> tuple[Candidate, Review]:
    """The candidate as it stands, or with the quote for its text. It keeps the reply's probabilities either way."""
    step = candidate.step
    heading, content = (step.passage.heading, step.passage.content) if step.passage else ("", "")
    review = Review(evidence, signal, step.text, _share_in(evidence.quote, step.text, question))
    if candidate.external or candidate.rejected:
        return candidate, review
    if candidate.yes_log_odds is not None and (asks_yes_or_no(question) or split_polarity(step.text)[0]):
        log_odds = candidate.yes_log_odds + wording_log_odds(question, heading, evidence.sentence)
        text = opened_with("Yes." if log_odds > 0 else "No.", evidence.quote)
        certainty = 1 / (1 + math.exp(-abs(log_odds)))
        review = replace(review, reason="a yes or no takes its reason from the passage", support=certainty)
    elif (
        reason := why_no_answer(step)
        or _fault(question, step.text, content, evidence)
        or _unnamed(step)
        or _doubt(candidate, evidence, w)
        or (_omission(question, step.text, evidence, said) if w.max_passages > 1 or said else "")
    ):
        text, review = evidence.quote, replace(review, reason=reason)
    else:
        return candidate, review
    return replace(candidate, step=replace(step, text=text, support=tokens.FULLY)), review


def _unnamed(step: Step) -> str:
    """A small model gives one setting's value as that of whichever was asked for."""
    omits = step.passage and omits_entry(step.text, step.passage.section)
    return "it does not name the entry that it draws on" if omits else ""


def _doubt(candidate: Candidate, evidence: Evidence, w: DecodingSettings) -> str:
    """Why a faultless reply still gives way. It does not to a table row or a very long sentence, which read badly."""
    if len(evidence.quote.split()) > LONG_QUOTE or is_table_row(evidence.sentence):
        return ""
    if not candidate.step.text.rstrip("\"')”").endswith((".", "!")):
        return "it is no whole sentence"
    return "the model was unsure of its words" if math.exp(candidate.log_prob) < w.quote_below else ""


def _omission(question: str, reply: str, evidence: Evidence, said: str) -> str:
    if said and repeats(reply, said, question):
        return "it repeats the last answer"
    if form_of(question) != "fact" and has_lines(evidence.quote) and reply != evidence.quote:
        return "the passage has it line by line"
    return ""


@lru_cache(maxsize=65536)
def _fault(question: str, reply: str, passage: str, evidence: Evidence) -> str:
    if reason := from_another_column(reply, evidence.sentence, question):
        return reason
    if marks := alterations(reply, passage, question):
        return marks[0].reason
    if not terms(reply) - terms(question):
        return "it only repeats the question"
    return "it adds words that the passage lacks" if _share_in(passage, reply, question) < FROM_THE_PASSAGE else ""


@lru_cache(maxsize=65536)
def _share_in(source: str, reply: str, question: str) -> float:
    added = terms(split_polarity(reply)[1]) - terms(question)
    return len(added & terms(source)) / max(len(added), 1)
