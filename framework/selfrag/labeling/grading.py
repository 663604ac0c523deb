"""The critic's verdicts on any system's answers. It reads little at a time, so long texts are judged in parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from selfrag import tokens
from selfrag.decoding.beam import Verify
from selfrag.decoding.scores import s_rel, s_sup, s_use
from selfrag.labeling.examples import packed
from selfrag.records import Case
from selfrag.segments import Probs
from selfrag.text.sentences import claims_in, evidence_window, rough_sentences, standing_alone
from selfrag.text.words import stems, words

CHUNK_WORDS = 120
CHUNKS_READ = 8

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


def grade(samples: Sequence[Sample], critic: Probabilities, verify: Verify | None) -> list[Grade]:
    """A passage is as relevant as its best part. An answer is fully supported only if each of its sentences is."""
    asked = [list(_cases(sample)) for sample in samples]
    answers = iter(critic([case for cases in asked for case in cases]))
    return [
        _grade(sample, [(case, next(answers)) for case in cases], verify)
        for sample, cases in zip(samples, asked, strict=True)
    ]


def _cases(sample: Sample) -> Iterator[Case]:
    """With no question, the answer stands for what was wanted."""
    wanted = sample.question or sample.answer
    sentences = claims_in(sample.answer)
    if words(sample.passage):
        yield from (Case("relevance", wanted, chunk) for chunk in _chunks(sample.passage, wanted))
    for sentence in sentences:
        evidence = sample.passage
        if len(evidence.split()) > CHUNK_WORDS:
            evidence = evidence_window(evidence, standing_alone(sentence, sample.question))
        yield Case("support", sample.question, evidence, sentence=sentence)
    if sentences:
        yield Case("utility", wanted, sentence=" ".join(sentences))


def _chunks(passage: str, question: str) -> list[str]:
    """Runs of whole sentences: those that share most words with the question."""
    chunks = packed(rough_sentences(passage), CHUNK_WORDS)
    asked = stems(question)
    return sorted(chunks, key=lambda chunk: -len(asked & stems(chunk)))[:CHUNKS_READ]


def _grade(sample: Sample, verdicts: Sequence[tuple[Case, Probs]], verify: Verify | None) -> Grade:
    relevance = max((p for case, p in verdicts if case.group == "relevance"), key=s_rel, default=(1.0, 0.0))
    utility = next((p for case, p in verdicts if case.group == "utility"), (1.0, 0.0, 0.0, 0.0, 0.0))
    sentences = tuple(_sentence(c.sentence, p, sample.passage, verify) for c, p in verdicts if c.group == "support")
    found = {sentence.label for sentence in sentences} or {tokens.NO_SUPPORT}
    labels = {
        "relevance": tokens.likeliest("relevance", relevance),
        "support": found.pop() if len(found) == 1 else tokens.PARTIALLY,
        "utility": tokens.likeliest("utility", utility),
    }
    return Grade(s_rel(relevance), fmean([s.support for s in sentences] or [0.0]), s_use(utility), labels, sentences)


def _sentence(text: str, p: Probs, passage: str, verify: Verify | None) -> SentenceGrade:
    if not words(passage):
        return SentenceGrade(text, 0.0, tokens.NO_SUPPORT, ())
    if broken := tuple(verify(text, passage) if verify else ()):
        # As in the teacher's labels: a sentence that breaks a rule is at best partly supported.
        p = (0.0, p[0] + p[1], p[2])
    return SentenceGrade(text, s_sup(p), tokens.likeliest("support", p), broken)
