"""Training questions laid out for judging: the answer in segments, with passages for and against, and a wrong answer.

Teacher and critic judge the same drafts. A draft holds no reflection token.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from selfrag import tokens
from selfrag.corpus.chunking.sentences import split_sentences
from selfrag.decoding.protocols import Retriever
from selfrag.labeling.gate_data.no_retrieval import self_contained
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.metrics import token_f1
from selfrag.records import Passage, Query, Question
from selfrag.settings.schema import AnswerSettings
from selfrag.text.perturb import alterations
from selfrag.text.words import coverage

SEARCH_DEPTH = 8
HARD_NEGATIVES = 0.85
# The shares of a text's word pairs at which a passage is taken to hold all of it, or a part.
COPIED, SHARED = 0.9, 0.5


@dataclass(frozen=True)
class Piece:
    """A segment's text and the passages that may back it, likeliest first."""

    text: str
    passages: tuple[Passage, ...]


@dataclass(frozen=True)
class NegativeAnswer:
    """A wrong or partial answer on the first piece's passage, with the IsSup token that its making settles, if any."""

    text: str
    f1: float
    support: str | None = None


@dataclass(frozen=True)
class AnswerExample:
    question: Question
    pieces: tuple[Piece, ...]
    others: tuple[Passage, ...] = ()  # passages that hold no evidence, as far as is known
    decoy: NegativeAnswer | None = None
    needs_evidence: bool = True


@dataclass(frozen=True)
class ExampleBuilder:
    retriever: Retriever
    gold: Mapping[str, Passage]
    answer: AnswerSettings
    nlp: Any
    rng: random.Random

    def drafts(self, questions: Sequence[Question], evidence_free: int) -> list[AnswerExample]:
        """A draft for each question that has one, and for requests of both kinds from outside the domain, shuffled.

        ``evidence_free`` of those need no search. A third as many do, or the gate would learn the domain's words.
        """
        found = self.retriever.retrieve([Query(q.text, q.filter) for q in questions], SEARCH_DEPTH)
        answers = [answer for question in questions for answer in question.answers[:1]]
        pool = [hit.passage for hits in found for hit in hits]
        drafts = []
        for question, hits in zip(questions, found, strict=True):
            pieces = self._pieces(question) if question.answers else ()
            if pieces or not question.answers:
                others = self._others(question, pieces, [hit.passage for hit in hits], pool)
                drafts.append(AnswerExample(question, pieces, others, self._decoy(pieces, others, answers)))
        for index, (request, reply) in enumerate(self_contained(evidence_free, self.rng)):
            question = Question(f"self-contained-{index}", request, (reply,), synthetic=True)
            drafts.append(AnswerExample(question, (Piece(reply, ()),), needs_evidence=False))
        for index, text in enumerate(out_of_domain_questions(for_training=True)[: evidence_free // 3]):
            drafts.append(AnswerExample(Question(f"outside-{index}", text, synthetic=True), ()))
        self.rng.shuffle(drafts)
        return drafts

    def _pieces(self, question: Question) -> tuple[Piece, ...]:
        passages = [self.gold[key] for key in question.gold]
        if not passages:
            (hits,) = self.retriever.retrieve([Query(f"{question.text} {question.answers[0]}", question.filter)], 2)
            passages = [hit.passage for hit in hits]
        if not passages:
            return ()
        answer = max(question.answers, key=lambda text: round(max(coverage(text, p.text) for p in passages), 1))
        sentences = split_sentences(self.nlp, answer) or [answer]
        homes = [_home(sentence, passages) for sentence in sentences]
        runs = [[text for text, _ in run] for _, run in groupby(zip(sentences, homes, strict=True), lambda x: x[1])]
        if self.answer.style == "long":
            texts = [text for run in runs for text in packed(run, self.answer.segment_words)]
        else:
            # One segment cites one passage, and must not be taught to run past that passage's end.
            texts = [max((" ".join(run) for run in runs), key=len)]
        return tuple(Piece(text, _backers(text, passages)) for text in texts)

    def _others(
        self, question: Question, pieces: Sequence[Piece], hits: list[Passage], pool: list[Passage]
    ) -> tuple[Passage, ...]:
        if not question.filter and pool and self.rng.random() > HARD_NEGATIVES:
            hits = [self.rng.choice(pool), *hits]
        used = {*question.gold, *(passage.id for piece in pieces for passage in piece.passages)}
        return tuple(passage for passage in hits if passage.id not in used)[:4]

    def _decoy(
        self, pieces: Sequence[Piece], others: Sequence[Passage], answers: Sequence[str]
    ) -> NegativeAnswer | None:
        if not pieces:
            return None
        right = " ".join(piece.text for piece in pieces)
        if self.answer.style == "closed":
            wrong = self.rng.choice([choice for choice in self.answer.choices if choice != right])
            return NegativeAnswer(wrong, 0.0, tokens.NO_SUPPORT)
        ours, source = pieces[0].text.split(), pieces[0].passages[0].text.split()
        foreign = self.rng.choice(answers).split()[: max(len(ours), 8)]
        kind = self.rng.choice(("foreign", "blend", "span", "part", "altered", "altered", "altered"))
        elsewhere = " ".join(passage.text for passage in others)
        if kind == "altered" and (found := alterations(pieces[0].text, " ".join(source), elsewhere, self.rng)):
            text = self.rng.choice(list(found.values()))
            return NegativeAnswer(text, token_f1(text, right), tokens.NO_SUPPORT)
        if kind == "blend" and len(ours) >= 4:
            text = " ".join(ours[: len(ours) // 2 + 1] + foreign[: max(len(ours) // 2, 4)])
            held = coverage(text, " ".join(source)) >= COPIED
            return NegativeAnswer(text, token_f1(text, right), None if held else tokens.PARTIALLY)
        if kind == "part" and len(ours) >= 4:
            chosen = ours[: max(int(len(ours) * self.rng.uniform(0.2, 0.7)), 1)]
        elif kind == "span":
            start = self.rng.randrange(max(len(source) - len(ours), 1))
            chosen = source[start : start + max(len(ours), 2)]
        else:
            chosen = foreign
        text = " ".join(chosen)
        return NegativeAnswer(text, token_f1(text, right)) if text and text != right else None


def _home(text: str, passages: Sequence[Passage]) -> int:
    """The passage that holds most of the text; the first, if none holds much."""
    held = [coverage(text, passage.text) for passage in passages]
    return held.index(max(held)) if max(held) >= SHARED else 0


def _backers(text: str, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    best = passages[_home(text, passages)]
    rest = [passage for passage in passages if passage is not best]
    return (best,) if coverage(text, best.text) >= SHARED else (best, *rest[:1])


def packed(sentences: Sequence[str], limit: int) -> list[str]:
    segments: list[str] = []
    for sentence in sentences:
        if segments and len(segments[-1].split()) + len(sentence.split()) <= limit:
            segments[-1] += f" {sentence}"
        else:
            segments.append(sentence)
    return segments
