"""How each family of generator lays out prompts and training examples. No other module knows the difference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol

from selfrag import tokens
from selfrag.errors import ModelError
from selfrag.models.tokenizer import Codec
from selfrag.records import Passage
from selfrag.segments import Annotated, Listing, Request, Step

HEADING_TOKENS = 24
MIN_PASSAGE_TOKENS = 48
PRECEDING_TOKENS = 96
SPARE_TOKENS = 12  # for reflection tokens, and the draft tokens of speculative decoding


@dataclass(frozen=True, slots=True)
class Prompt:
    """``source`` goes to the encoder, if there is one. The decoder has written ``target`` so far."""

    source: tuple[int, ...]
    target: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.source) + len(self.target)


@dataclass(frozen=True, slots=True)
class RestrictedTarget:
    """A label for a restricted softmax: the logits that predict ``target[position]``, over ``allowed`` tokens only."""

    position: int
    token: str
    allowed: tuple[str, ...]
    weight: float = 1.0


@dataclass(slots=True)
class TokenizedExample:
    """A training sequence: the encoder's ``source``, the decoder's ``target``, and each target id's loss weight.

    ``restricted`` holds the labels that are learnt by a restricted softmax, and not over the whole vocabulary. The
    unlikelihood penalty is ``penalty`` times the joint probability of the tokens at the positions ``penalized``.
    """

    source: tuple[int, ...]
    target: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    restricted: list[RestrictedTarget] = field(default_factory=list)
    penalized: range = range(0)
    penalty: float = 0.0
    listing: Listing | None = None  # for the listwise loss
    text: range = range(0)  # the positions of its last segment's text
    support: str = ""  # that text's IsSup token

    def add(self, ids: Sequence[int], weight: float) -> None:
        self.target += ids
        self.weights += [weight] * len(ids)

    def add_text(self, ids: Sequence[int], weight: float, support: str | None) -> None:
        self.text, self.support = range(len(self.target), len(self.target) + len(ids)), support or ""
        self.add(ids, weight)

    def add_restricted(self, token: str, allowed: tuple[str, ...]) -> None:
        """Label the next position with ``token``, in a softmax over ``allowed``. No id is appended."""
        self.restricted.append(RestrictedTarget(len(self.target), token, allowed))


def shared_prefix(sequences: Iterable[Sequence[int]]) -> int:
    """How many tokens they all begin with."""
    return sum(1 for _ in takewhile(lambda ids: len(set(ids)) == 1, zip(*sequences, strict=False)))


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

    def text_prompt(self, request: Request) -> Prompt:
        """The prompt after which a segment's text comes, if its passage is relevant."""

    def tokenize(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        """The training sequences of an annotated answer. Empty if it overflows the context window."""

    def plain(self, text: str, system: str = "") -> Prompt:
        """An ordinary prompt for the base model."""


def prompt_format_for(config: Any, codec: Codec, max_tokens: int, max_new_tokens: int) -> PromptFormat:
    if config.is_encoder_decoder:
        return EncoderDecoder(codec, max_tokens, max_new_tokens, decoder_start(config))
    window = getattr(config.get_text_config(), "max_position_embeddings", None) or 4096
    return DecoderOnly(codec, max_tokens, max_new_tokens, window)


def decoder_start(config: Any) -> int:
    """The token that an encoder-decoder's output starts with. T5Gemma names none, and takes its decoder's BOS."""
    start = getattr(config, "decoder_start_token_id", None)
    start = getattr(config.get_text_config(decoder=True), "bos_token_id", None) if start is None else start
    if start is None:
        raise ModelError(f"This {config.model_type} model has no decoder_start_token_id. Set it in its config.json.")
    return start


def passage_ids(codec: Codec, passage: Passage, room: int) -> list[int]:
    """A passage's heading and text, truncated to ``room`` tokens. The question is never truncated."""
    heading = codec.encode(passage.heading + "\n")[:HEADING_TOKENS]
    return (heading + codec.encode(passage.text))[: max(room, MIN_PASSAGE_TOKENS)]


def _after_relevant(layout: PromptFormat, request: Request) -> Prompt:
    prompt = layout.prompt(request)
    return Prompt(prompt.source, (*prompt.target, layout.codec.token(tokens.RELEVANT))) if request.passage else prompt


def _joined(system: str, text: str) -> str:
    return f"{system}\n\n{text}" if system else text


def _add_text(example: TokenizedExample, codec: Codec, step: Step, limit: int, weight: float, negative: bool) -> None:
    """Append a segment's text and its IsSup token.

    An IsSup token that the wire format leaves unwritten is learnt by a restricted softmax. So is a negative answer's,
    which would otherwise teach the model to stop where that answer stops.
    """
    ids = codec.encode(step.text)[:limit]
    # A text of one token, such as "yes", is the whole answer, and must not count for less than its IsSup token.
    example.add_text(ids, 0.0 if negative else max(weight, 1.0) if len(ids) == 1 else 1.0, step.support)
    if step.support and (negative or not step.written_support):
        example.add_restricted(step.support, tokens.GROUPS["support"])
    if step.written_support:
        example.add([codec.token(step.written_support)], 0.0 if negative else weight)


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
        return self._checked(self._tokenize_steps(request.instruction, steps, 0.0, False).target)

    def text_prompt(self, request: Request) -> Prompt:
        return _after_relevant(self, request)

    def tokenize(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        example = self._tokenize_steps(row.instruction, row.steps, reflection_weight, row.decoy)
        if row.utility:
            closes = row.steps[-1].written_support or not row.decoy
            example.add([self.codec.token(row.utility)], reflection_weight if closes else 0.0)
            example.add([self.codec.tokenizer.eos_token_id], 1.0)
        return [example] if len(example.target) <= self.window else []

    def _tokenize_steps(
        self, instruction: str, steps: Sequence[Step], weight: float, negative: bool
    ) -> TokenizedExample:
        example = TokenizedExample(())
        example.add(self.opening(instruction).target, 0.0)
        spare = self.window - len(example.target) - (self.max_new_tokens + 6) * len(steps) - SPARE_TOKENS
        room = min(self.max_tokens - len(example.target), spare // len(steps))
        for step in steps:
            example.add([self.codec.token(step.mode)], weight)
            if step.passage and step.mode == tokens.RETRIEVAL:
                example.add([self.codec.token(tokens.PARAGRAPH_OPEN)], 1.0)
                example.add(passage_ids(self.codec, step.passage, room), 0.0)
                example.add([self.codec.token(tokens.PARAGRAPH_CLOSE)], 1.0)
            if step.relevance:
                example.add([self.codec.token(step.relevance)], 0.0 if negative else weight)
            _add_text(example, self.codec, step, self.max_new_tokens, weight, negative)
        return example

    def plain(self, text: str, system: str = "") -> Prompt:
        if self.codec.tokenizer.chat_template:
            return self._checked(self.codec.chat(text, system))
        return self.opening(_joined(system, text))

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

    def text_prompt(self, request: Request) -> Prompt:
        return _after_relevant(self, request)

    def tokenize(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        examples = []
        if (row.utility and not row.decoy) or row.is_gate:
            gate = TokenizedExample(self.opening(row.instruction).source, [self.start], [0.0])
            self._append_restricted(gate, row.steps[0].mode, tokens.GROUPS["retrieve"])
            examples.append(gate)
        if row.is_gate:
            return examples
        closings = [*(step.mode for step in row.steps[1:]), row.utility]
        for index, (step, closing) in enumerate(zip(row.steps, closings, strict=True)):
            prompt = self.prompt(Request(row.instruction, row.steps[:index], step.mode, step.passage))
            example = TokenizedExample(prompt.source)
            example.add(prompt.target, 0.0)
            if step.relevance:
                self._append_restricted(example, step.relevance, () if row.decoy else tokens.GROUPS["relevance"])
            _add_text(example, self.codec, step, self.max_new_tokens, reflection_weight, row.decoy)
            if closing and (step.written_support or row.decoy):
                self._append_restricted(
                    example, closing, tokens.UTILITY + (() if row.decoy else tokens.GROUPS["retrieve"])
                )
            elif closing:
                example.add([self.codec.token(closing)], reflection_weight)
            examples.append(example)
        return examples

    def _append_restricted(self, example: TokenizedExample, token: str, allowed: tuple[str, ...]) -> None:
        """Append a reflection token, learnt by a softmax over ``allowed`` only, as it is read in decoding.

        This is for positions where the format allows no word. With a full softmax, a small model must first unlearn
        answering at once, and forgets how to answer.
        """
        if allowed:
            example.add_restricted(token, allowed)
        example.add([self.codec.token(token)], 0.0)

    def plain(self, text: str, system: str = "") -> Prompt:
        return Prompt(self.codec.source(self.codec.encode(_joined(system, text))), (self.start,))

    def _source(self, instruction: str, prefix: Sequence[Step], passage: Passage | None) -> tuple[int, ...]:
        encode = self.codec.encode
        ids = encode(f"Question: {instruction}")
        if prefix:
            ids += encode("\nAnswer so far:") + encode(" ".join(step.text for step in prefix))[-PRECEDING_TOKENS:]
        if passage:
            ids += encode("\nContext:") + passage_ids(self.codec, passage, self.max_tokens - len(ids))
        return self.codec.source(ids)
