"""Training examples: a question, its answer in segments with their evidence, hard negatives and a negative answer.

The teacher and the critic label the same examples. An example holds no reflection token.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from selfrag import tokens
from selfrag.corpus.chunking.sentences import split_sentences
from selfrag.decoding.protocols import Retriever
from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.metrics import token_f1
from selfrag.records import Passage, Query, Question
from selfrag.settings.schema import AnswerSettings
from selfrag.text.perturb import perturbations
from selfrag.text.words import coverage

SEARCH_DEPTH = 8
HARD_NEGATIVE_SHARE = 0.85
# The bigram coverage at which a passage counts as containing all of a text, or a part of it.
COPIED, SHARED = 0.9, 0.5
FLAWED_UTILITY = tokens.UTILITY[1]  # the best grade of an answer that is cut short or partly foreign


@dataclass(frozen=True)
class AnswerSegment:
    """One segment of a gold answer and the passages that may support it, likeliest first."""

    text: str
    passages: tuple[Passage, ...]


@dataclass(frozen=True)
class NegativeAnswer:
    """A wrong or partial answer on the first segment's passage.

    ``utility`` is its gold IsUse token, and ``support`` its gold IsSup token where its construction settles that.
    """

    text: str
    utility: str
    support: str | None = None


@dataclass(frozen=True)
class AnswerExample:
    """An unanswerable question has no segments. Nor has a request that needs no retrieval: no reply to it is taught."""

    question: Question
    segments: tuple[AnswerSegment, ...]
    hard_negatives: tuple[Passage, ...] = ()  # passages that hold no evidence, as far as is known
    negative_answer: NegativeAnswer | None = None
    needs_evidence: bool = True


@dataclass(frozen=True)
class ExampleBuilder:
    """Mines evidence and hard negatives with ``retriever``. ``gold`` holds the gold passages by id."""

    retriever: Retriever
    gold: Mapping[str, Passage]
    answer: AnswerSettings
    nlp: Any
    rng: random.Random

    def build(self, questions: Sequence[Question], evidence_free: int) -> list[AnswerExample]:
        """Return shuffled examples of ``questions`` and of out-of-domain requests.

        A question is dropped if no passage is found for its answer. ``evidence_free`` out-of-domain requests need no
        retrieval. A third as many do, or the Retrieve gate would only learn the domain's vocabulary.
        """
        results = self.retriever.retrieve([Query(q.text, q.filter) for q in questions], SEARCH_DEPTH)
        answers = [answer for question in questions for answer in question.answers[:1]]
        pool = [hit.passage for hits in results for hit in hits]
        examples = []
        for question, hits in zip(questions, results, strict=True):
            segments = self._segments(question) if question.answers else ()
            if segments or not question.answers:
                hard_negatives = self._hard_negatives(question, segments, [hit.passage for hit in hits], pool)
                examples.append(
                    AnswerExample(
                        question, segments, hard_negatives, self._negative_answer(segments, hard_negatives, answers)
                    )
                )
        for index, request in enumerate(no_retrieval_requests(evidence_free, self.rng)):
            question = Question(f"no-retrieval-{index}", request, synthetic=True)
            examples.append(AnswerExample(question, (), needs_evidence=False))
        for index, text in enumerate(out_of_domain_questions(for_training=True)[: evidence_free // 3]):
            examples.append(AnswerExample(Question(f"outside-{index}", text, synthetic=True), ()))
        self.rng.shuffle(examples)
        return examples

    def _segments(self, question: Question) -> tuple[AnswerSegment, ...]:
        passages = [self.gold[key] for key in question.gold]
        if not passages:
            (hits,) = self.retriever.retrieve([Query(f"{question.text} {question.answers[0]}", question.filter)], 2)
            passages = [hit.passage for hit in hits]
        if not passages:
            return ()
        answer = max(question.answers, key=lambda text: round(max(coverage(text, p.text) for p in passages), 1))
        sentences = split_sentences(self.nlp, answer) or [answer]
        sources = [_source_index(sentence, passages) for sentence in sentences]
        runs = [[text for text, _ in run] for _, run in groupby(zip(sentences, sources, strict=True), lambda x: x[1])]
        if self.answer.style == "long":
            texts = [text for run in runs for text in pack_sentences(run, self.answer.segment_words)]
        else:
            # One segment cites one passage, and must not be taught to run past that passage's end.
            texts = [max((" ".join(run) for run in runs), key=len)]
        return tuple(AnswerSegment(text, _evidence(text, passages)) for text in texts)

    def _hard_negatives(
        self, question: Question, segments: Sequence[AnswerSegment], hits: list[Passage], pool: list[Passage]
    ) -> tuple[Passage, ...]:
        if not question.filter and pool and self.rng.random() > HARD_NEGATIVE_SHARE:
            hits = [self.rng.choice(pool), *hits]
        used = {*question.gold, *(passage.id for segment in segments for passage in segment.passages)}
        return tuple(passage for passage in hits if passage.id not in used)[:4]

    def _negative_answer(
        self, segments: Sequence[AnswerSegment], hard_negatives: Sequence[Passage], answers: Sequence[str]
    ) -> NegativeAnswer | None:
        if not segments:
            return None
        gold_answer = " ".join(segment.text for segment in segments)
        if self.answer.style == "closed":
            wrong = self.rng.choice([choice for choice in self.answer.choices if choice != gold_answer])
            return NegativeAnswer(wrong, tokens.UTILITY[0], tokens.NO_SUPPORT)
        gold_words, source = segments[0].text.split(), segments[0].passages[0].text.split()
        unrelated = self.rng.choice(answers).split()[: max(len(gold_words), 8)]
        kind = self.rng.choice(("foreign", "blend", "span", "part", "altered", "altered", "altered"))
        elsewhere = " ".join(passage.text for passage in hard_negatives)
        if kind == "altered" and (perturbed := perturbations(segments[0].text, " ".join(source), elsewhere, self.rng)):
            return NegativeAnswer(self.rng.choice(list(perturbed.values())), tokens.UTILITY[0], tokens.NO_SUPPORT)
        if kind == "blend" and len(gold_words) >= 4:
            text = " ".join(gold_words[: len(gold_words) // 2 + 1] + unrelated[: max(len(gold_words) // 2, 4)])
            copied = coverage(text, " ".join(source)) >= COPIED
            return NegativeAnswer(text, _flawed_utility(text, gold_answer), None if copied else tokens.PARTIALLY)
        if kind == "part" and len(gold_words) >= 4:
            chosen = gold_words[: max(int(len(gold_words) * self.rng.uniform(0.2, 0.7)), 1)]
        elif kind == "span":
            start = self.rng.randrange(max(len(source) - len(gold_words), 1))
            chosen = source[start : start + max(len(gold_words), 2)]
        else:
            chosen = unrelated
        text = " ".join(chosen)
        return NegativeAnswer(text, _flawed_utility(text, gold_answer)) if text and text != gold_answer else None


def _flawed_utility(text: str, gold_answer: str) -> str:
    """However much of the gold answer it holds, a fragment or a blend is not useful."""
    return min(tokens.UTILITY[round(4 * token_f1(text, gold_answer))], FLAWED_UTILITY, key=tokens.UTILITY.index)


def _source_index(text: str, passages: Sequence[Passage]) -> int:
    """The index of the passage that covers the text best; 0 if none covers much of it."""
    coverages = [coverage(text, passage.text) for passage in passages]
    return coverages.index(max(coverages)) if max(coverages) >= SHARED else 0


def _evidence(text: str, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    best = passages[_source_index(text, passages)]
    rest = [passage for passage in passages if passage is not best]
    return (best,) if coverage(text, best.text) >= SHARED else (best, *rest[:1])


def pack_sentences(sentences: Sequence[str], limit: int) -> list[str]:
    """Join consecutive sentences greedily into texts of at most ``limit`` words. No sentence is split."""
    segments: list[str] = []
    for sentence in sentences:
        if segments and len(segments[-1].split()) + len(sentence.split()) <= limit:
            segments[-1] += f" {sentence}"
        else:
            segments.append(sentence)
    return segments
