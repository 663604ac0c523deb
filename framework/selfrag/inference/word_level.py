"""Word-by-word generation, for the strategies that look at each word's probability."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from selfrag import tokens
from selfrag.inference.protocol import Engine, Job, Scores, Script, TextWriter
from selfrag.models.prompt_format import Prompt, PromptFormat
from selfrag.segments import Generation, GenerationRequest, Request

# How SentencePiece spells a space, and byte-level BPE a space and a line break.
_WORD_STARTS = ("▁", "Ġ", "Ċ")


def reflective_prompt(layout: PromptFormat, request: GenerationRequest) -> Prompt:
    """The prompt after which a trained generator's text starts. It reads one passage, so several are joined."""
    if not request.passages:
        return layout.text_prompt(Request(request.instruction, (), tokens.NO_RETRIEVAL))
    joined = replace(request.passages[0], text=" ".join(passage.text for passage in request.passages))
    return layout.text_prompt(Request(request.instruction, (), tokens.RETRIEVAL, joined))


class WordWriter:
    """``prompt`` gives the prompt after which an answer's text starts. An answer of a closed set is one word."""

    def __init__(
        self, engine: Engine, prompt: Callable[[GenerationRequest], Prompt], choices: Sequence[str] = ()
    ) -> None:
        self._engine, self._prompt, self._codec = engine, prompt, engine.layout.codec
        self._chooser = TextWriter(engine.layout, choices) if choices else None

    def __call__(self, requests: Sequence[GenerationRequest]) -> list[Generation]:
        jobs = []
        for request in requests:
            start, lead = self._prompt(request), self._codec.encode(request.lead)[: self._engine.layout.max_new_tokens]
            prompt = Prompt(start.source, (*start.target, *lead))
            script = self._force if request.forced is not None else self._choose if self._chooser else self._write
            jobs.append(Job(prompt, partial(script, request, len(lead), len(prompt))))
        return self._engine.run(jobs)

    def _write(
        self, request: GenerationRequest, lead_tokens: int, prompt_tokens: int, scores: Scores
    ) -> Script[Generation]:
        groups: list[list[tuple[int, float]]] = []
        end: float | None = 1.0  # at the limit, there is no choice
        for position in range(lead_tokens, self._engine.layout.max_new_tokens):
            token = scores.best_word()
            score, stopping = float(scores.of([token])[0]), float(scores.stopping())
            if position and stopping > score:
                end = math.exp(stopping)
                break
            if not groups or self._starts_word(token):
                if len(groups) == request.most > 0:
                    end = None
                    break
                groups.append([])
            groups[-1].append((token, score))
            scores = yield token
        source, words = (
            " ".join([request.instruction, *(passage.content for passage in request.passages)]),
            list[tuple[str, float]](),
        )
        for group in groups:
            ids, log_probs = zip(*group, strict=True)
            if word := self._codec.decode(ids, source):
                words.append(
                    (" " * (self._starts_word(ids[0]) or not (lead_tokens or words)) + word, math.exp(min(log_probs)))
                )
        return Generation(
            tuple(w for w, _ in words), tuple(p for _, p in words), end, prompt_tokens + sum(map(len, groups))
        )

    def _choose(
        self, request: GenerationRequest, lead_tokens: int, prompt_tokens: int, scores: Scores
    ) -> Script[Generation]:
        if lead_tokens or not self._chooser:
            return Generation((), (), 1.0, prompt_tokens)
        text = yield from self._chooser.write(scores)
        return Generation(
            (f" {self._chooser.spell(text, '')}",), (math.exp(text.log_prob),), 1.0, prompt_tokens + len(text.ids)
        )

    def _force(
        self, request: GenerationRequest, lead_tokens: int, prompt_tokens: int, scores: Scores
    ) -> Script[Generation]:
        if not request.forced:
            return Generation((), (), math.exp(scores.stopping()), prompt_tokens)
        ids, least = self._codec.encode((request.lead + request.forced).lstrip())[lead_tokens:], 0.0
        for token in ids[: self._engine.layout.max_new_tokens - lead_tokens]:
            least = min(least, float(scores.of([token])[0]))
            scores = yield token
        return Generation((request.forced,), (math.exp(least),), None, prompt_tokens + len(ids))

    def _starts_word(self, token: int) -> bool:
        return bool((self._codec.tokenizer.convert_ids_to_tokens(token) or "").startswith(_WORD_STARTS))
