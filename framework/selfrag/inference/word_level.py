"""Answers word by word, for the strategies that look at each word's probability."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from selfrag import tokens
from selfrag.inference.protocol import Engine, Job, Scores, Script, TextWriter
from selfrag.models.chat import Chat
from selfrag.models.prompt_format import Prompt, PromptFormat
from selfrag.segments import Generation, GenerationRequest, Request

# How SentencePiece spells a space, and byte-level BPE a space and a line break.
_OPENERS = ("▁", "Ġ", "Ċ")


def reflective_prompt(layout: PromptFormat, cue: GenerationRequest) -> Prompt:
    """A trained generator reads one passage, so several are joined."""
    if not cue.passages:
        return layout.prompt(Request(cue.instruction, (), tokens.NO_RETRIEVAL))
    joined = replace(cue.passages[0], text=" ".join(passage.text for passage in cue.passages))
    prompt = layout.prompt(Request(cue.instruction, (), tokens.RETRIEVAL, joined))
    return Prompt(prompt.source, (*prompt.target, layout.codec.token(tokens.RELEVANT)))


class WordWriter:
    """``prompt`` gives the prompt after which an answer's text starts. An answer of a closed set is one word."""

    def __init__(
        self, engine: Engine, prompt: Callable[[GenerationRequest], Prompt], choices: Sequence[str] = ()
    ) -> None:
        self._engine, self._prompt, self._codec = engine, prompt, engine.layout.codec
        self._chooser = TextWriter(engine.layout, choices) if choices else None

    def __call__(self, cues: Sequence[GenerationRequest]) -> list[Generation]:
        jobs = []
        for cue in cues:
            start, lead = self._prompt(cue), self._codec.encode(cue.lead)[: self._engine.layout.max_new_tokens]
            prompt = Prompt(start.source, (*start.target, *lead))
            script = self._force if cue.forced is not None else self._choose if self._chooser else self._write
            jobs.append(Job(prompt, partial(script, cue, len(lead), len(prompt))))
        return self._engine.run(jobs)

    def _write(self, cue: GenerationRequest, done: int, read: int, scores: Scores) -> Script[Generation]:
        groups: list[list[tuple[int, float]]] = []
        end: float | None = 1.0  # at the limit, there is no choice
        for place in range(done, self._engine.layout.max_new_tokens):
            token = scores.best_word()
            score, stopping = float(scores.of([token])[0]), float(scores.stopping())
            if place and stopping > score:
                end = math.exp(stopping)
                break
            if not groups or self._opens(token):
                if len(groups) == cue.most > 0:
                    end = None
                    break
                groups.append([])
            groups[-1].append((token, score))
            scores = yield token
        source, words = (
            " ".join([cue.instruction, *(passage.content for passage in cue.passages)]),
            list[tuple[str, float]](),
        )
        for group in groups:
            ids, logs = zip(*group, strict=True)
            if word := self._codec.decode(ids, source):
                words.append((" " * (self._opens(ids[0]) or not (done or words)) + word, math.exp(min(logs))))
        return Generation(tuple(w for w, _ in words), tuple(p for _, p in words), end, read + sum(map(len, groups)))

    def _choose(self, cue: GenerationRequest, done: int, read: int, scores: Scores) -> Script[Generation]:
        if done or not self._chooser:
            return Generation((), (), 1.0, read)
        text = yield from self._chooser.write(scores)
        return Generation((f" {self._chooser.spell(text, '')}",), (math.exp(text.log_prob),), 1.0, read + len(text.ids))

    def _force(self, cue: GenerationRequest, done: int, read: int, scores: Scores) -> Script[Generation]:
        if not cue.forced:
            return Generation((), (), math.exp(scores.stopping()), read)
        ids, least = self._codec.encode((cue.lead + cue.forced).lstrip())[done:], 0.0
        for token in ids[: self._engine.layout.max_new_tokens - done]:
            least = min(least, float(scores.of([token])[0]))
            scores = yield token
        return Generation((cue.forced,), (math.exp(least),), None, read + len(ids))

    def _opens(self, token: int) -> bool:
        return bool((self._codec.tokenizer.convert_ids_to_tokens(token) or "").startswith(_OPENERS))


def chat_words(
    chat: Chat, prompt: Callable[[GenerationRequest], str], limit: int, cues: Sequence[GenerationRequest]
) -> list[Generation]:
    """Whole answers from a chat server. Probabilities are unknown, and tokens are counted as words."""
    prompts = list(map(prompt, cues))
    replies = [reply.split() for reply in chat.complete(prompts, max_tokens=limit)]
    return [
        Generation(tuple(f" {word}" for word in reply), (), 1.0, len(asked.split()) + len(reply))
        for asked, reply in zip(prompts, replies, strict=True)
    ]
