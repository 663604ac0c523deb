"""Self-RAG's generator: segments and their reflection-token probabilities, as scripts that any engine can run."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from selfrag import tokens
from selfrag.inference.protocol import Engine, Job, Scores, Script, TextWriter
from selfrag.models.prompt_format import DecoderOnly
from selfrag.segments import Candidate, Probs, Request, Step
from selfrag.tokens import Group


class ReflectiveGenerator:
    """The engine's model must know the reflection tokens."""

    def __init__(self, engine: Engine, choices: Sequence[str] = ()) -> None:
        self._engine, self._layout, self._codec = engine, engine.layout, engine.layout.codec
        self._writer = TextWriter(engine.layout, choices)
        self._ids = {group: [self._codec.token(name) for name in names] for group, names in tokens.GROUPS.items()}
        # An encoder-decoder's segments never end in the end token, so its score there means nothing.
        ends = [self._codec.tokenizer.eos_token_id] if isinstance(engine.layout, DecoderOnly) else []
        self._endings = self._ids["utility"] + ends

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        """The Retrieve token's probabilities after each instruction."""
        return self._engine.run([Job(self._layout.opening(text), self._gate) for text in instructions])

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        """One greedily decoded segment for each request, with its IsRel, IsSup, IsUse and next Retrieve."""
        prompts = zip(requests, map(self._layout.prompt, requests), strict=True)
        return self._engine.run([Job(p, partial(self._segment, request, len(p))) for request, p in prompts])

    def grades(self, requests: Sequence[Request], texts: Sequence[str]) -> list[tuple[Probs, Probs]]:
        """IsRel of each request's passage, and IsSup of the given text, which is teacher-forced."""
        relevant, limit = self._codec.token(tokens.RELEVANT), self._layout.max_new_tokens
        pairs = zip(requests, ((relevant, *self._codec.encode(text)[:limit]) for text in texts), strict=True)
        jobs = [Job(self._layout.prompt(request), partial(self._grade, ids), ids) for request, ids in pairs]
        return self._engine.run(jobs, "grading given answers")

    def _grade(self, ids: Sequence[int], scores: Scores) -> Script[tuple[Probs, Probs]]:
        relevance = self._group_probs("relevance", scores)
        for token in ids:
            scores = yield token
        return relevance, self._group_probs("support", scores)

    def _gate(self, scores: Scores) -> Script[Probs]:
        yield from ()
        return self._group_probs("retrieve", scores)

    def _segment(self, request: Request, prompt_tokens: int, scores: Scores) -> Script[Candidate]:
        relevance = support = None
        if request.mode == tokens.RETRIEVAL:
            relevance = self._group_probs("relevance", scores)
            # Training shows no text after [Irrelevant], so what a model writes and grades there means little.
            scores = yield self._codec.token(tokens.RELEVANT)
        text = yield from self._writer.write(scores)
        scores = text.after
        if request.passage:
            support = self._group_probs("support", scores)
        step = Step(
            request.mode,
            self._writer.spell(text, request.passage.content if request.passage else request.instruction),
            request.passage,
            tokens.RELEVANT if relevance else None,
            tokens.likeliest("support", support) if support else None,
        )
        if step.written_support:
            scores = yield self._codec.token(step.written_support)
        ending, going_on = np.split(scores.of(self._endings + self._ids["retrieve"]), [len(self._endings)])
        ends = np.logaddexp.reduce(ending) > np.logaddexp.reduce(going_on)
        following = None if ends else self._group_probs("retrieve", scores)
        utility = self._group_probs("utility", scores)
        return Candidate(step, text.log_prob, relevance, support, utility, following, prompt_tokens + len(text.ids))

    def _group_probs(self, group: Group, scores: Scores) -> Probs:
        """Probabilities renormalised over exactly the group's tokens."""
        logits = scores.of(self._ids[group]).astype(np.float64)
        return tuple(np.exp(logits - np.logaddexp.reduce(logits)).tolist())
