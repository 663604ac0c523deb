"""How each family of generator reads and writes segments. Nothing else knows their texts differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from selfrag import tokens
from selfrag.errors import ModelError
from selfrag.models.tokenizer import Codec
from selfrag.records import Passage
from selfrag.segments import Annotated, Request, Step

HEADING_TOKENS = 24
MIN_PASSAGE_TOKENS = 48
PRECEDING_TOKENS = 96
SPARE_TOKENS = 12  # for reflection tokens, and those that decoding guesses ahead


@dataclass(frozen=True, slots=True)
class Prompt:
    """``source`` goes to the encoder, if there is one. The decoder has written ``target`` so far."""

    source: tuple[int, ...]
    target: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.source) + len(self.target)


@dataclass(frozen=True, slots=True)
class Choice:
    """The logits that predict ``target[place]`` should prefer ``token`` among ``rivals``, which include it."""

    place: int
    token: str
    rivals: tuple[str, ...]


@dataclass(slots=True)
class TokenizedExample:
    """A prompt's whole target, with each id's weight in the loss.

    ``choices`` are tokens learnt against their rivals only, and not against the whole vocabulary. The joint
    probability of the tokens at the places ``shunned`` is added to the loss, times ``penalty``.
    """

    source: tuple[int, ...]
    target: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    shunned: range = range(0)
    penalty: float = 0.0

    def add(self, ids: Sequence[int], weight: float) -> None:
        self.target += ids
        self.weights += [weight] * len(ids)

    def choose(self, token: str, rivals: tuple[str, ...]) -> None:
        """Teach ``token`` at the next place."""
        self.choices.append(Choice(len(self.target), token, rivals))


class PromptFormat(Protocol):
    @property
    def codec(self) -> Codec: ...

    @property
    def max_tokens(self) -> int: ...

    @property
    def max_new_tokens(self) -> int: ...

    def opening(self, instruction: str) -> Prompt:
        """The prompt after which the first Retrieve token comes."""

    def prompt(self, request: Request) -> Prompt:
        """The prompt after which a segment's IsRel token or text comes."""

    def lessons(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]: ...

    def plain(self, text: str) -> Prompt:
        """An ordinary prompt for the base model."""


def prompt_format_for(config: Any, codec: Codec, max_tokens: int, max_new_tokens: int) -> PromptFormat:
    if config.is_encoder_decoder:
        return EncoderDecoder(codec, max_tokens, max_new_tokens, config.decoder_start_token_id)
    return DecoderOnly(codec, max_tokens, max_new_tokens, getattr(config, "max_position_embeddings", None) or 4096)


def passage_ids(codec: Codec, passage: Passage, room: int) -> list[int]:
    """The passage is what gets cut, never the question."""
    heading = codec.encode(passage.heading + "\n")[:HEADING_TOKENS]
    return (heading + codec.encode(passage.text))[: max(room, MIN_PASSAGE_TOKENS)]


def _add_text(lesson: TokenizedExample, codec: Codec, step: Step, limit: int, weight: float, decoy: bool) -> None:
    """A segment's text and its IsSup token.

    An IsSup token that the wire format leaves unwritten is learnt as a choice. So is a decoy's, which would otherwise
    teach the model to stop where the decoy stops.
    """
    ids = codec.encode(step.text)[:limit]
    # A text of one token, such as "yes", is the whole answer, and must not count for less than a verdict on it.
    lesson.add(ids, 0.0 if decoy else max(weight, 1.0) if len(ids) == 1 else 1.0)
    if step.support and (decoy or not step.written_support):
        lesson.choose(step.support, tokens.GROUPS["support"])
    if step.written_support:
        lesson.add([codec.token(step.written_support)], 0.0 if decoy else weight)


@dataclass(frozen=True)
class DecoderOnly:
    """The released wire format."""

    codec: Codec
    max_tokens: int
    max_new_tokens: int
    window: int

    def opening(self, instruction: str) -> Prompt:
        return self._checked(self.codec.opening(instruction))

    def prompt(self, request: Request) -> Prompt:
        steps = [*request.prefix, Step(request.mode, "", request.passage)]
        return self._checked(self._lesson(request.instruction, steps, 0.0, False).target)

    def lessons(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        lesson = self._lesson(row.instruction, row.steps, reflection_weight, row.decoy)
        if row.utility:
            closes = row.steps[-1].written_support or not row.decoy
            lesson.add([self.codec.token(row.utility)], reflection_weight if closes else 0.0)
            lesson.add([self.codec.tokenizer.eos_token_id], 1.0)
        return [lesson] if len(lesson.target) <= self.window else []

    def _lesson(self, instruction: str, steps: Sequence[Step], weight: float, decoy: bool) -> TokenizedExample:
        lesson = TokenizedExample(())
        lesson.add(self.opening(instruction).target, 0.0)
        spare = self.window - len(lesson.target) - (self.max_new_tokens + 6) * len(steps) - SPARE_TOKENS
        room = min(self.max_tokens - len(lesson.target), spare // len(steps))
        for step in steps:
            lesson.add([self.codec.token(step.mode)], weight)
            if step.passage and step.mode == tokens.RETRIEVAL:
                lesson.add([self.codec.token(tokens.PARAGRAPH_OPEN)], 1.0)
                lesson.add(passage_ids(self.codec, step.passage, room), 0.0)
                lesson.add([self.codec.token(tokens.PARAGRAPH_CLOSE)], 1.0)
            if step.relevance:
                lesson.add([self.codec.token(step.relevance)], 0.0 if decoy else weight)
            _add_text(lesson, self.codec, step, self.max_new_tokens, weight, decoy)
        return lesson

    def plain(self, text: str) -> Prompt:
        return self._checked(self.codec.chat(text)) if self.codec.tokenizer.chat_template else self.opening(text)

    def _checked(self, ids: Sequence[int]) -> Prompt:
        if len(ids) + self.max_new_tokens + SPARE_TOKENS > self.window:
            raise ModelError(
                f"A prompt of {len(ids)} tokens leaves no room to answer in the model's window of {self.window}. "
                "Shorten the question, lower decoding.max_new_tokens or eval.rag_k, or choose a model with more room."
            )
        return Prompt((), tuple(ids))


@dataclass(frozen=True)
class EncoderDecoder:
    """The encoder reads the instruction, the text so far and the passage. The decoder writes one segment's tokens."""

    codec: Codec
    max_tokens: int
    max_new_tokens: int
    start: int

    def opening(self, instruction: str) -> Prompt:
        return Prompt(self._source(instruction, (), None), (self.start,))

    def prompt(self, request: Request) -> Prompt:
        source = self._source(request.instruction, request.prefix, request.passage)
        return Prompt(source, (self.start, self.codec.token(request.mode)))

    def lessons(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        lessons = []
        if (row.utility and not row.decoy) or row.is_gate:
            gate = TokenizedExample(self.opening(row.instruction).source, [self.start], [0.0])
            self._pick(gate, row.steps[0].mode, tokens.GROUPS["retrieve"])
            lessons.append(gate)
        if row.is_gate:
            return lessons
        closings = [*(step.mode for step in row.steps[1:]), row.utility]
        for index, (step, closing) in enumerate(zip(row.steps, closings, strict=True)):
            prompt = self.prompt(Request(row.instruction, row.steps[:index], step.mode, step.passage))
            lesson = TokenizedExample(prompt.source)
            lesson.add(prompt.target, 0.0)
            if step.relevance:
                self._pick(lesson, step.relevance, () if row.decoy else tokens.GROUPS["relevance"])
            _add_text(lesson, self.codec, step, self.max_new_tokens, reflection_weight, row.decoy)
            if closing and (step.written_support or row.decoy):
                self._pick(lesson, closing, tokens.UTILITY + (() if row.decoy else tokens.GROUPS["retrieve"]))
            elif closing:
                lesson.add([self.codec.token(closing)], reflection_weight)
            lessons.append(lesson)
        return lessons

    def _pick(self, lesson: TokenizedExample, token: str, rivals: tuple[str, ...]) -> None:
        """Where the format allows no word, the token competes with its rivals only, as it does in decoding.

        A small model that must first unlearn answering at once forgets how to answer.
        """
        if rivals:
            lesson.choose(token, rivals)
        lesson.add([self.codec.token(token)], 0.0)

    def plain(self, text: str) -> Prompt:
        return Prompt(self.codec.source(self.codec.encode(text)), (self.start,))

    def _source(self, instruction: str, prefix: Sequence[Step], passage: Passage | None) -> tuple[int, ...]:
        encode = self.codec.encode
        ids = encode(f"Question: {instruction}")
        if prefix:
            ids += encode("\nAnswer so far:") + encode(" ".join(step.text for step in prefix))[-PRECEDING_TOKENS:]
        if passage:
            ids += encode("\nContext:") + passage_ids(self.codec, passage, self.max_tokens - len(ids))
        return self.codec.source(ids)
