"""Which of a passage's sentences to quote: those that the reranker scores best, and that the reply draws on.

A small model often finds the answer, and words it badly. The reranker words nothing, but it favours a sentence that
repeats the question over the one that answers it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from selfrag.records import Evidence, Passage
from selfrag.text.entries import entry_name, names_entry, omits_entry
from selfrag.text.polarity import split_polarity
from selfrag.text.question_forms import form_of
from selfrag.text.quotes import LONG, SHORT, Limits, best_quote, is_code, opened_with, quotable_spans, repeats, unsaid
from selfrag.text.refusals import is_refusal
from selfrag.text.words import terms

SCALE = 8.0  # the signal falls from 1 to 0 over this many logits below the best passage's evidence
# In logits: what a sentence earns for having all that the reply takes from the passage.
DRAWN_ON = 5.0
# A code block is long, and so has more of the question's words than the sentence that explains it.
CODE_PENALTY = 4.0
NAMED_ENTRY = 3.0  # what a passage earns for being the entry that the question names
# A question of any other form leaves the length to ``answer.style``.
_LIMITS = {"fact": SHORT, "procedure": replace(SHORT, whole_lists=True), "broad": replace(LONG, whole_lists=True)}


def relative_scores(found: Sequence[Evidence | None]) -> list[float]:
    best = max((evidence.score for evidence in found if evidence), default=0.0)
    return [max(1 + (evidence.score - best) / SCALE, 0.0) if evidence else 0.0 for evidence in found]


def guided(evidence: Evidence, passage: Passage, question: str, reply: str, limits: Limits) -> Evidence:
    """With the quote around the sentence that is best for both. The reply has no say in the passage's own score."""
    score, scores = _guided_scores(passage.text, evidence.scores, question, reply)
    score += NAMED_ENTRY * names_entry(question, passage.section)
    return requoted(replace(evidence, score=score, scores=scores), passage, limits)


@lru_cache(maxsize=65536)
def _guided_scores(text: str, logits: tuple[float, ...], question: str, reply: str) -> tuple[float, tuple[float, ...]]:
    sentences = [text[start:end] for start, end in quotable_spans(text)]
    scores = [logit - CODE_PENALTY * is_code(sentence) for sentence, logit in zip(sentences, logits, strict=True)]
    taken = set() if is_refusal(reply) else (terms(split_polarity(reply)[1]) - terms(question)) & terms(text)
    shares = [len(taken & terms(sentence)) / max(len(taken), 1) for sentence in sentences]
    return max(scores), tuple(s - DRAWN_ON * (max(shares) - share) for s, share in zip(scores, shares, strict=True))


def limits_for(question: str, by_style: Limits) -> Limits:
    return _LIMITS.get(form_of(question), by_style)


def after(said: str, evidence: Evidence, passage: Passage) -> Evidence:
    """With a quote around the best sentence that was not ``said`` before."""
    sentences = (passage.text[start:end] for start, end in quotable_spans(passage.text))
    pairs = zip(sentences, evidence.scores, strict=True)
    scores = tuple(score - 2 * SCALE * repeats(sentence, said, "") for sentence, score in pairs)
    evidence = requoted(replace(evidence, scores=scores), passage, SHORT)
    return replace(evidence, quote=unsaid(evidence.quote, said, "") or evidence.quote)


def requoted(evidence: Evidence, passage: Passage, limits: Limits) -> Evidence:
    sentence, quote = _best_quote(passage.text, passage.section, evidence.scores, limits)
    return replace(evidence, sentence=sentence, quote=quote)


@lru_cache(maxsize=65536)
def _best_quote(text: str, section: str | None, scores: tuple[float, ...], limits: Limits) -> tuple[str, str]:
    """The entry for a setting or a function seldom repeats its name, so the quote opens with it."""
    sentence, quote = best_quote(text, quotable_spans(text), scores, limits)
    return sentence, opened_with(f"{entry_name(section)}:", quote) if omits_entry(quote, section) else quote
