"""A local model behind the generator protocol."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from selfrag import tokens
from selfrag.models.backbone import Backbone
from selfrag.models.greedy import Job, LogProbs, Script, TextWriter, run_jobs
from selfrag.segments import Candidate, Probs, Request, Step
from selfrag.tokens import Group


class LocalGenerator:
    """``backbone`` must know the reflection tokens."""

    def __init__(self, backbone: Backbone, choices: Sequence[str] = ()) -> None:
        self._backbone = backbone
        self._writer = TextWriter(backbone, choices)
        self._ids = {group: [backbone.codec.token(name) for name in names] for group, names in tokens.GROUPS.items()}
        # An encoder-decoder's segments never end in the end token, so its score there means nothing.
        self._endings = self._ids["utility"] + [backbone.codec.tokenizer.eos_token_id] * (not backbone.has_encoder)

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        layout = self._backbone.layout
        return run_jobs(self._backbone, [Job(layout.opening(text), self._gate) for text in instructions])

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        layout = self._backbone.layout
        prompts = zip(requests, map(layout.prompt, requests), strict=True)
        return run_jobs(self._backbone, [Job(p, partial(self._segment, request, len(p))) for request, p in prompts])

    def grades(self, requests: Sequence[Request], texts: Sequence[str]) -> list[tuple[Probs, Probs]]:
        """IsRel of each request's newly found passage, and IsSup on it of a text that the model did not write."""
        layout, pairs = self._backbone.layout, zip(requests, texts, strict=True)
        jobs = [Job(layout.prompt(request), partial(self._grade, text)) for request, text in pairs]
        return run_jobs(self._backbone, jobs, "grading given answers")

    def _grade(self, text: str, log_probs: LogProbs) -> Script[tuple[Probs, Probs]]:
        codec, relevance = self._backbone.codec, self._read("relevance", log_probs)
        for token in (codec.token(tokens.RELEVANT), *codec.encode(text)[: self._backbone.max_new_tokens]):
            log_probs = yield token
        return relevance, self._read("support", log_probs)

    def _gate(self, log_probs: LogProbs) -> Script[Probs]:
        yield from ()
        return self._read("retrieve", log_probs)

    def _segment(self, request: Request, read: int, log_probs: LogProbs) -> Script[Candidate]:
        relevance = support = None
        if request.mode == tokens.RETRIEVAL:
            relevance = self._read("relevance", log_probs)
            # Training shows no text after [Irrelevant], so what a model writes and grades there means little.
            log_probs = yield self._backbone.codec.token(tokens.RELEVANT)
        text = yield from self._writer.write(log_probs)
        log_probs = text.after
        if request.passage:
            support = self._read("support", log_probs)
        step = Step(
            request.mode,
            self._writer.spell(text, request.passage.content if request.passage else request.instruction),
            request.passage,
            tokens.RELEVANT if relevance else None,
            tokens.likeliest("support", support) if support else None,
        )
        if step.written_support:
            log_probs = yield self._backbone.codec.token(step.written_support)
        ends = np.logaddexp.reduce(log_probs[self._endings]) > np.logaddexp.reduce(log_probs[self._ids["retrieve"]])
        following = None if ends else self._read("retrieve", log_probs)
        utility = self._read("utility", log_probs)
        return Candidate(step, text.log_prob, relevance, support, utility, following, read + len(text.ids))

    def _read(self, group: Group, log_probs: LogProbs) -> Probs:
        """Probabilities renormalised over exactly the group's tokens."""
        logits = log_probs[self._ids[group]].astype(np.float64)
        return tuple(np.exp(logits - np.logaddexp.reduce(logits)).tolist())
