"""Self-RAG's generator for an instruct model in the chat format: its base model's reply, and its reflection on it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from selfrag import tokens
from selfrag.inference.protocol import Engine, Job, Scores, Script, Text, TextWriter
from selfrag.models.chat_format import ChatFormat
from selfrag.segments import Candidate, Probs, Request, Step
from selfrag.text.sentences import whole_sentences
from selfrag.tokens import Group

_POLARITIES = ("Yes", "No")
_EPSILON = 1e-6
_USELESS: Probs = (1.0, 0.0, 0.0, 0.0, 0.0)


class AnswerWriter:
    """Greedy decoding of a reply. It needs no reflection token, so the base model writes its training texts with it.

    A small model refuses far too readily. So on a passage it may not begin to refuse: how much it wants to is IsRel's
    prior, and the calibrated confidence decides on abstaining.
    """

    def __init__(self, layout: ChatFormat, choices: Sequence[str] = ()) -> None:
        self._layout, self._codec, self._closed = layout, layout.codec, bool(choices)
        self._writer, self._refusal = TextWriter(layout, choices), layout.refusal_id
        self._polarities = [self._codec.encode(word) for word in _POLARITIES]
        self._comma, self._full_stop = (self._codec.encode(mark)[-1] for mark in ("a,", "a."))

    def write(self, request: Request, scores: Scores) -> Script[Text]:
        if self._closed or not request.passage:
            return (yield from self._writer.write(scores))
        ids, total = list[int](), -math.log(max(1 - math.exp(scores.of([self._refusal])[0]), _EPSILON))
        token: int | None = scores.best_word(banned=(self._refusal,))
        while token is not None:
            ids.append(token)
            total += float(scores.of([token])[0])
            scores = yield token
            token = self._next(ids, scores)
        return Text(tuple(ids), min(total / len(ids), 0.0), scores)

    def yes_log_odds(self, scores: Scores) -> float:
        yes, no = scores.of([ids[0] for ids in self._polarities])
        return float(yes - no)

    def spell(self, text: Text, request: Request) -> str:
        """Whole sentences: one that the token limit cut short is dropped, unless it is the only one."""
        spelt = self._writer.spell(text, request.passage.content if request.passage else request.instruction)
        if self._closed:
            return spelt
        if len(text.ids) >= self._layout.max_new_tokens:
            spelt = whole_sentences(spelt)
        first = spelt.partition(" ")[0]
        is_plain_word = first.isalpha() and first.islower() and spelt.endswith((".", "!", "?"))
        return spelt[:1].upper() + spelt[1:] if is_plain_word else spelt

    def _next(self, ids: list[int], scores: Scores) -> int | None:
        if len(ids) >= self._layout.max_new_tokens:
            return None
        best = scores.best_word()
        stops = scores.stopping() > scores.of([best])[0]
        if ids in self._polarities and (stops or best == self._full_stop):
            return self._comma  # a bare yes or no must go on to its reason
        return None if stops else best


def write_answers(engine: Engine, choices: Sequence[str], requests: Sequence[Request]) -> list[str]:
    """What the engine's model answers to each request, with no reflection."""
    layout = cast(ChatFormat, engine.layout)
    writer = AnswerWriter(layout, choices)

    def script(request: Request, scores: Scores) -> Script[str]:
        return writer.spell((yield from writer.write(request, scores)), request)

    return engine.run([Job(layout.prompt(request), partial(script, request)) for request in requests])


def refusal_prior(log_prob: float) -> np.ndarray:
    """The log-probabilities of refusing and of answering, which are added to the logits of IsRel's tokens."""
    refusing = min(max(math.exp(log_prob), _EPSILON), 1 - _EPSILON)
    return np.log([refusing, 1 - refusing])


class ChatGenerator:
    """A passage whose IsRel is under ``write_above`` is only read, and its candidate is rejected."""

    def __init__(
        self, engine: Engine, layout: ChatFormat, choices: Sequence[str] = (), write_above: float = 0.0
    ) -> None:
        self._write_above = write_above
        self._engine, self._layout, self._writer = engine, layout, AnswerWriter(layout, choices)
        self._ids = {group: list(map(layout.codec.token, names)) for group, names in tokens.GROUPS.items()}

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        """The Retrieve token's probabilities after each instruction. There is no passage yet to continue with."""
        return self._engine.run([Job(self._layout.opening(text), self._gate) for text in instructions])

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        """One whole reply for each request, with its IsRel, IsSup and IsUse."""
        prompts = zip(requests, map(self._layout.prompt, requests), strict=True)
        return self._engine.run([Job(p, partial(self._reply, request, len(p))) for request, p in prompts])

    def grades(self, requests: Sequence[Request], texts: Sequence[str]) -> list[tuple[Probs, Probs]]:
        """IsRel of each request's passage, and IsSup of the given text, which is teacher-forced."""
        pairs = zip(requests, texts, strict=True)
        jobs = [Job(self._layout.prompt(request), partial(self._grade, text)) for request, text in pairs]
        return self._engine.run(jobs, "grading given answers")

    def _gate(self, scores: Scores) -> Script[Probs]:
        yield from ()
        return self._probs("retrieve", scores, np.array([0.0, 0.0, -np.inf]))

    def _grade(self, text: str, scores: Scores) -> Script[tuple[Probs, Probs]]:
        relevance = self._relevance(scores)
        for token in self._layout.codec.encode(text)[: self._layout.max_new_tokens]:
            scores = yield token
        return relevance, self._probs("support", scores)

    def _reply(self, request: Request, prompt_tokens: int, scores: Scores) -> Script[Candidate]:
        relevance = self._relevance(scores) if request.passage else None
        if relevance and relevance[1] < self._write_above:
            step, why = Step(request.mode, "", request.passage), "IsRel leaves its passage no chance"
            return Candidate(step, math.log(_EPSILON), relevance, None, _USELESS, None, prompt_tokens, rejected=why)
        leaning = self._writer.yes_log_odds(scores) if request.passage else None
        text = yield from self._writer.write(request, scores)
        support = self._probs("support", text.after) if request.passage else None
        step = Step(
            request.mode,
            self._writer.spell(text, request),
            request.passage,
            tokens.RELEVANT if relevance else None,
            tokens.likeliest("support", support) if support else None,
        )
        # IsUse is trained on answers from a passage. Any other reply gets the middle grade.
        utility = self._probs("utility", text.after) if request.passage else (0.0, 0.0, 1.0, 0.0, 0.0)
        return Candidate(step, text.log_prob, relevance, support, utility, None, prompt_tokens + len(text.ids), leaning)

    def _relevance(self, scores: Scores) -> Probs:
        return self._probs("relevance", scores, refusal_prior(float(scores.of([self._layout.refusal_id])[0])))

    def _probs(self, group: Group, scores: Scores, prior: np.ndarray | float = 0.0) -> Probs:
        logits = scores.of(self._ids[group]).astype(np.float64) + prior
        return tuple(np.exp(logits - np.logaddexp.reduce(logits)).tolist())
