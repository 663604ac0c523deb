"""A language model, encoder-decoder or decoder-only, with its tokenizer and prompt format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from selfrag import tokens
from selfrag.models.batching import map_batches, pad
from selfrag.models.chat_format import ChatPrompts, format_of
from selfrag.models.loading import Weights, load_language_model, load_tokenizer
from selfrag.models.prompt_format import PromptFormat, decoder_start
from selfrag.models.tokenizer import Codec

ENCODER_BATCH = 8
RELATED_WORDS_SHARE = 0.1

# A new token's embedding is initialised to the mean of these words' embeddings.
_RELATED = {
    tokens.NO_RETRIEVAL: "none skip",
    tokens.RETRIEVAL: "search find",
    tokens.CONTINUE: "continue also",
    tokens.IRRELEVANT: "no unknown",
    tokens.RELEVANT: "yes answer",
    tokens.PARAGRAPH_OPEN: "context paragraph",
    tokens.PARAGRAPH_CLOSE: "end paragraph",
    tokens.FULLY: "true supported",
    tokens.PARTIALLY: "partly supported",
    tokens.NO_SUPPORT: "false wrong",
    **dict(zip(tokens.UTILITY, ("useless 1", "poor 2", "fair 3", "good 4", "excellent 5"), strict=True)),
}


@dataclass
class Backbone:
    """``max_tokens`` limits a prompt, by cutting its passage, and ``max_new_tokens`` limits a segment's text."""

    model: Any
    codec: Codec
    max_tokens: int
    max_new_tokens: int
    chat: ChatPrompts | None = None  # set where it answers in the chat format

    @classmethod
    def load(
        cls, name: str, device: str, max_tokens: int, max_new_tokens: int, *, weights: Weights = "float32"
    ) -> Self:
        model = load_language_model(name, device, weights)
        backbone = cls(model, Codec(load_tokenizer(name)), max_tokens, max_new_tokens)
        inputs, outputs = backbone.tables()
        # Resizing ties the matrices if the config says so, and flan-t5's says so wrongly.
        backbone.model.config.tie_word_embeddings = inputs is outputs
        return backbone

    @property
    def has_encoder(self) -> bool:
        return bool(self.model.config.is_encoder_decoder)

    @property
    def layout(self) -> PromptFormat:
        return format_of(self.model.config, self.codec, self.max_tokens, self.max_new_tokens, self.chat)

    @property
    def token_ids(self) -> list[int]:
        return [self.codec.token(token) for token in tokens.ALL_TOKENS]

    def tables(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoder's input and output embedding matrices, which are one tensor where they are tied."""
        reader = self.model.get_decoder() if self.has_encoder else self.model
        return reader.get_input_embeddings().weight, self.model.get_output_embeddings().weight

    def add_reflection_tokens(self) -> None:
        """Add the tokens that the vocabulary lacks. Those that it has keep their rows."""
        tokenizer, known = self.codec.tokenizer, self.codec.tokenizer.get_vocab()
        missing = [token for token in tokens.ALL_TOKENS if token not in known]
        tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
        self.codec = Codec(tokenizer)
        grown = self._grow(len(tokenizer))
        with torch.no_grad():
            for table in {*self.tables(), *grown}:
                for token in missing:
                    table[self.codec.token(token)] = table[self.codec.encode(f" {_RELATED[token]}")].mean(0)
            if self.has_encoder:
                self._init_like_start_and_eos(missing)
        # In the wire format, every text but the prompt follows a reflection token or a line break.
        self.codec.continuing = not (self.chat or self.has_encoder)

    def _grow(self, size: int) -> list[torch.Tensor]:
        """Give every token a row, and return the matrices that grew: Gemma 4 has one more, with a row for each layer.

        New rows are the mean of the old ones. Random rows would differ at each load, and no adapter stores them all.
        """
        if size <= (known := len(self.tables()[0])):
            return []
        self.model.resize_token_embeddings(size, mean_resizing=False)
        embeddings = (module.weight for module in self.model.modules() if isinstance(module, torch.nn.Embedding))
        grown = [table for table in {*self.tables(), *embeddings} if len(table) == size]
        for table in grown:
            table.data[known:] = table.data[:known].mean(0)
        return grown

    def _init_like_start_and_eos(self, new: list[str]) -> None:
        """Initialise tokens that precede a segment's text like the start token, and those that follow it like EOS.

        The untrained adapter then answers as the base model does, which a few dozen questions could not teach anew.
        """
        inputs, outputs = self.tables()
        start, end = inputs[decoder_start(self.model.config)], outputs[self.codec.tokenizer.eos_token_id]
        leading, closing = (
            tokens.GROUPS["retrieve"] + tokens.GROUPS["relevance"],
            tokens.GROUPS["support"] + tokens.UTILITY,
        )
        for token in new:
            row = self.codec.token(token)
            if token in leading:
                inputs[row] = start + RELATED_WORDS_SHARE * inputs[row]
            elif token in closing:
                outputs[row] = end + RELATED_WORDS_SHARE * outputs[row]

    def encode(self, sources: Sequence[Sequence[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The encoder's padded hidden states, and their attention mask."""

        def run(batch: list[Sequence[int]]) -> list[torch.Tensor]:
            ids, mask = pad(batch, self.model.device)
            states = self.model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
            return [row[: len(source)] for row, source in zip(states, batch, strict=True)]

        states = map_batches(run, sources, len, ENCODER_BATCH)
        return torch.nn.utils.rnn.pad_sequence(states, batch_first=True), pad(sources, self.model.device)[1]
