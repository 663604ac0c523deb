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
from selfrag.text.grounding import lacking, unsupported_mentions
from selfrag.text.sentences import claims_in, evidence_window, rough_sentences, standalone_claim
from selfrag.text.words import terms, words

CHUNK_WORDS = 120
MAX_CHUNKS = 8

Probabilities = Callable[[Sequence[Case]], list[Probs]]


@dataclass(frozen=True)
class Sample:
    question: str
    passage: str
    answer: str


@dataclass(frozen=True)
class SentenceGrade:
    text: str
    support: float
    label: str
    broken_rules: tuple[str, ...]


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
    ``grounded``, a sentence has no support if the passage lacks one of its numbers, dates or names.
    """
    batches = [list(_cases(sample)) for sample in samples]
    probabilities = iter(critic([case for cases in batches for case in cases]))
    return [
        _grade(sample, [(case, next(probabilities)) for case in cases], verify, grounded)
        for sample, cases in zip(samples, batches, strict=True)
    ]


def _cases(sample: Sample) -> Iterator[Case]:
    """With no question, the answer takes its place as the instruction."""
    instruction = sample.question or sample.answer
    sentences = claims_in(sample.answer)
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


def _grade(sample: Sample, predictions: Sequence[tuple[Case, Probs]], verify: Verify | None, grounded: bool) -> Grade:
    relevance = max((p for case, p in predictions if case.group == "relevance"), key=s_rel, default=(1.0, 0.0))
    utility = next((p for case, p in predictions if case.group == "utility"), (1.0, 0.0, 0.0, 0.0, 0.0))
    sentences = tuple(
        _sentence(c.sentence, p, sample, verify, grounded) for c, p in predictions if c.group == "support"
    )
    support_labels = {sentence.label for sentence in sentences} or {tokens.NO_SUPPORT}
    labels = {
        "relevance": tokens.likeliest("relevance", relevance),
        "support": support_labels.pop() if len(support_labels) == 1 else tokens.PARTIALLY,
        "utility": tokens.likeliest("utility", utility),
    }
    return Grade(s_rel(relevance), fmean([s.support for s in sentences] or [0.0]), s_use(utility), labels, sentences)


def _sentence(text: str, p: Probs, sample: Sample, verify: Verify | None, grounded: bool) -> SentenceGrade:
    if not words(sample.passage):
        return SentenceGrade(text, 0.0, tokens.NO_SUPPORT, ())
    broken = tuple(verify(text, sample.passage) if verify else ())
    if grounded and (ungrounded := unsupported_mentions(text, sample.passage, sample.question)):
        return SentenceGrade(text, 0.0, tokens.NO_SUPPORT, (*broken, lacking(ungrounded)))
    if broken:
        # As in the teacher's labels: a sentence that breaks a rule is at best partly supported.
        p = (0.0, p[0] + p[1], p[2])
    return SentenceGrade(text, s_sup(p), tokens.likeliest("support", p), broken)
