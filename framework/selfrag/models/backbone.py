"""A language model, encoder-decoder or decoder-only, with its tokenizer and prompt format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from selfrag import tokens
from selfrag.models.batching import map_batches, pad
from selfrag.models.chat_format import ChatPrompts, format_of
from selfrag.models.loading import Weights, load_config, load_model, load_tokenizer
from selfrag.models.prompt_format import PromptFormat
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
        auto_class = "AutoModelForSeq2SeqLM" if load_config(name).is_encoder_decoder else "AutoModelForCausalLM"
        model = load_model(name, auto_class, device, weights)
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
        """The input and output embedding matrices, which are one tensor where they are tied."""
        return self.model.get_input_embeddings().weight, self.model.get_output_embeddings().weight

    def add_reflection_tokens(self) -> None:
        """Add the tokens that the vocabulary lacks. Those that it has keep their rows."""
        tokenizer, known = self.codec.tokenizer, self.codec.tokenizer.get_vocab()
        missing = [token for token in tokens.ALL_TOKENS if token not in known]
        tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
        self.codec = Codec(tokenizer)
        if len(tokenizer) > len(self.tables()[0]):
            self.model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        with torch.no_grad():
            for table in self.tables():
                for token in missing:
                    table[self.codec.token(token)] = table[self.codec.encode(f" {_RELATED[token]}")].mean(0)
            if self.has_encoder:
                self._init_like_start_and_eos(missing)

    def _init_like_start_and_eos(self, new: list[str]) -> None:
        """Initialise tokens that precede a segment's text like the start token, and those that follow it like EOS.

        The untrained adapter then answers as the base model does, which a few dozen questions could not teach anew.
        """
        inputs, outputs = self.tables()
        start, end = inputs[self.model.config.decoder_start_token_id], outputs[self.codec.tokenizer.eos_token_id]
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
