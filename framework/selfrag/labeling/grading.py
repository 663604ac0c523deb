"""Grade any system's answers with the critic. Its context is short, so long texts are graded in chunks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from selfrag import tokens
from selfrag.decoding.beam import Verify
from selfrag.decoding.scores import s_rel, s_sup, s_use
from selfrag.labeling.examples import pack_sentences
from selfrag.records import Case
from selfrag.segments import Probs
from selfrag.text.alterations import alterations
from selfrag.text.claims import Claim, parsed_claims
from selfrag.text.marks import Mark
from selfrag.text.novelty import is_mostly_new, may_be_a_paraphrase, new_words
from selfrag.text.sentences import claims_in, evidence_window, rough_sentences, standalone_claim
from selfrag.text.words import terms, words

CHUNK_WORDS = 120
MAX_CHUNKS = 8
SURE = 0.9  # the probability from which the critic alone finds a sentence unsupported

Probabilities = Callable[[Sequence[Case]], list[Probs]]


@dataclass(frozen=True)
class Sample:
    question: str
    passage: str
    answer: str


@dataclass(frozen=True)
class SentenceGrade:
    """``marks`` are the spans of ``text`` that the passage does not support."""

    text: str
    support: float
    label: str
    broken_rules: tuple[str, ...]
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Grade:
    """Relevance and support run from 0 to 1, utility from -1 to 1."""

    relevance: float
    support: float
    utility: float
    labels: dict[str, str]
    sentences: tuple[SentenceGrade, ...]


def grade(
    samples: Sequence[Sample], critic: Probabilities, verify: Verify | None, *, grounded: bool = False
) -> list[Grade]:
    """Grade each sample's relevance, support and utility, in one batch. ``verify`` checks the domain's rules.

    A passage is as relevant as its best chunk. An answer is fully supported only if each of its sentences is. With
    ``grounded``, only what a sentence asserts is graded, and it has no support if it changes a number, unit, name,
    negation or table row.
    """
    claims = [_claims(sample.answer, grounded) for sample in samples]
    batches = list(map(list, map(_cases, samples, claims)))
    probabilities = iter(critic([case for cases in batches for case in cases]))
    return [
        _grade(sample, each, [(case, next(probabilities)) for case in cases], verify, grounded)
        for sample, each, cases in zip(samples, claims, batches, strict=True)
    ]


def _claims(answer: str, grounded: bool) -> list[Claim]:
    """An answer that asserts nothing, such as a refusal, is graded as it stands."""
    asserting = [claim for claim in parsed_claims(answer) if claim.statement] if grounded else []
    return asserting or [Claim(text, text) for text in claims_in(answer)]


def _cases(sample: Sample, claims: Sequence[Claim]) -> Iterator[Case]:
    """With no question, the answer takes its place as the instruction."""
    instruction = sample.question or sample.answer
    sentences = [claim.statement for claim in claims]
    if words(sample.passage):
        yield from (Case("relevance", instruction, chunk) for chunk in _chunks(sample.passage, instruction))
    for sentence in sentences:
        evidence = sample.passage
        if len(evidence.split()) > CHUNK_WORDS:
            evidence = evidence_window(evidence, standalone_claim(sentence, sample.question))
        yield Case("support", sample.question, evidence, sentence=sentence)
    if sentences:
        yield Case("utility", instruction, sentence=" ".join(sentences))


def _chunks(passage: str, question: str) -> list[str]:
    """The chunks of whole sentences that share most words with the question."""
    chunks = pack_sentences(rough_sentences(passage), CHUNK_WORDS)
    question_terms = terms(question)
    return sorted(chunks, key=lambda chunk: -len(question_terms & terms(chunk)))[:MAX_CHUNKS]


def _grade(
    sample: Sample,
    claims: Sequence[Claim],
    predictions: Sequence[tuple[Case, Probs]],
    verify: Verify | None,
    grounded: bool,
) -> Grade:
    relevance = max((p for case, p in predictions if case.group == "relevance"), key=s_rel, default=(1.0, 0.0))
    utility = next((p for case, p in predictions if case.group == "utility"), (1.0, 0.0, 0.0, 0.0, 0.0))
    supports = [p for case, p in predictions if case.group == "support"]
    sentences = tuple(_sentence(claim, p, sample, verify, grounded) for claim, p in zip(claims, supports, strict=True))
    support_labels = {sentence.label for sentence in sentences} or {tokens.NO_SUPPORT}
    labels = {
        "relevance": tokens.likeliest("relevance", relevance),
        "support": support_labels.pop() if len(support_labels) == 1 else tokens.PARTIALLY,
        "utility": tokens.likeliest("utility", utility),
    }
    return Grade(s_rel(relevance), fmean([s.support for s in sentences] or [0.0]), s_use(utility), labels, sentences)


def _sentence(claim: Claim, p: Probs, sample: Sample, verify: Verify | None, grounded: bool) -> SentenceGrade:
    if not words(sample.passage):
        return SentenceGrade(claim.text, 0.0, tokens.NO_SUPPORT, (), _unsupported_words(claim, sample))
    broken = tuple(verify(claim.text, sample.passage) if verify else ())
    if grounded and (marks := tuple(alterations(claim.asserted, sample.passage, sample.question))):
        return SentenceGrade(claim.text, 0.0, tokens.NO_SUPPORT, (*broken, *(mark.reason for mark in marks)), marks)
    doubted = tokens.likeliest("support", p) != tokens.FULLY
    if grounded and doubted and is_mostly_new(claim.asserted, sample.passage, sample.question):
        # A small critic takes a sentence on the passage's topic for one that the passage partly supports.
        p = (p[0], 0.0, p[1] + p[2])
    if broken:
        # As in the teacher's labels: a sentence that breaks a rule is at best partly supported.
        p = (0.0, p[0] + p[1], p[2])
    label = tokens.likeliest("support", p)
    unsure = grounded and label == tokens.NO_SUPPORT and p[2] < SURE
    if unsure and may_be_a_paraphrase(claim.asserted, sample.passage, sample.question):
        # The critic reads a few sentences of a long passage, and doubts whatever draws on the rest.
        label = tokens.PARTIALLY
    marks = () if label == tokens.FULLY else _unsupported_words(claim, sample)
    return SentenceGrade(claim.text, s_sup(p), label, broken, marks)


def _unsupported_words(claim: Claim, sample: Sample) -> tuple[Mark, ...]:
    """The words that the passage lacks. If it has them all, the fault is in how the sentence joins them."""
    spans = new_words(claim.asserted, sample.passage, sample.question)
    return tuple(Mark(*span, "words") for span in spans) or (Mark(0, len(claim.text), "sentence"),)
