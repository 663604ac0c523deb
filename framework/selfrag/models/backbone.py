"""A language model of either family, with its tokenizer and layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from selfrag import tokens
from selfrag.models.batching import map_batches, pad
from selfrag.models.codec import Codec
from selfrag.models.layouts import DecoderOnly, EncoderDecoder, Layout, Prompt
from selfrag.models.loading import load_config, load_model, load_tokenizer

ENCODER_BATCH = 8
OWN_SHARE = 0.1

# A new token's rows start from the mean of these words' rows.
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
    model: Any
    codec: Codec
    max_tokens: int
    max_new_tokens: int

    @classmethod
    def load(cls, name: str, device: str, max_tokens: int, max_new_tokens: int) -> Self:
        auto_class = "AutoModelForSeq2SeqLM" if load_config(name).is_encoder_decoder else "AutoModelForCausalLM"
        return cls(load_model(name, auto_class, device), Codec(load_tokenizer(name)), max_tokens, max_new_tokens)

    @property
    def has_encoder(self) -> bool:
        return bool(self.model.config.is_encoder_decoder)

    @property
    def layout(self) -> Layout:
        config = self.model.config
        if self.has_encoder:
            return EncoderDecoder(self.codec, self.max_tokens, self.max_new_tokens, config.decoder_start_token_id)
        window = getattr(config, "max_position_embeddings", None) or 4096
        return DecoderOnly(self.codec, self.max_tokens, self.max_new_tokens, window)

    @property
    def token_ids(self) -> list[int]:
        return [self.codec.token(token) for token in tokens.ALL_TOKENS]

    def tables(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The input and output embedding matrices, which are one tensor where they are tied."""
        return self.model.get_input_embeddings().weight, self.model.get_output_embeddings().weight

    def add_reflection_tokens(self) -> None:
        """Add the tokens that the vocabulary lacks. Those that it has keep their rows."""
        tokenizer = self.codec.tokenizer
        missing = [token for token in tokens.ALL_TOKENS if token not in tokenizer.get_vocab()]
        tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
        self.codec = Codec(tokenizer)
        inputs, outputs = self.tables()
        # Resizing ties the matrices if the config says so, and flan-t5's says so wrongly.
        self.model.config.tie_word_embeddings = inputs is outputs
        if len(tokenizer) > len(inputs):
            self.model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        with torch.no_grad():
            for table in self.tables():
                for token in missing:
                    table[self.codec.token(token)] = table[self.codec.encode(f" {_RELATED[token]}")].mean(0)
            if self.has_encoder:
                self._start_as_the_base_model(missing)

    def _start_as_the_base_model(self, new: list[str]) -> None:
        """Tokens before a segment's text read like the start token, and those after it score like the end token.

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
                inputs[row] = start + OWN_SHARE * inputs[row]
            elif token in closing:
                outputs[row] = end + OWN_SHARE * outputs[row]

    def encode(self, sources: Sequence[Sequence[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The encoder's states and their mask."""

        def run(batch: list[Sequence[int]]) -> list[torch.Tensor]:
            ids, mask = pad(batch, self.model.device)
            states = self.model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
            return [row[: len(source)] for row, source in zip(states, batch, strict=True)]

        states = map_batches(run, sources, len, ENCODER_BATCH)
        return torch.nn.utils.rnn.pad_sequence(states, batch_first=True), pad(sources, self.model.device)[1]


class Rollout:
    """A batch of prompts, continued token by token over a key-value cache. Prompts are read once."""

    def __init__(self, backbone: Backbone, prompts: Sequence[Prompt]) -> None:
        self._model = backbone.model
        self._cache: Any = None
        self._states = None
        ids, self._mask = pad([prompt.target for prompt in prompts], self._model.device, left=True)
        if backbone.has_encoder:
            # Every target of a batch is equally long here, so the one mask is the encoder's.
            self._states, self._mask = backbone.encode([prompt.source for prompt in prompts])
        self.log_probs = self._forward(ids)

    def advance(self, ids: Sequence[int]) -> None:
        """Append one token to each row. ``log_probs`` is then that of the next."""
        column = torch.tensor(ids, device=self._model.device)[:, None]
        if self._states is None:
            self._mask = torch.cat([self._mask, torch.ones_like(column)], dim=1)
        self.log_probs = self._forward(column)

    def keep(self, rows: Sequence[int]) -> None:
        index = torch.tensor(rows, device=self._model.device)
        self._cache.batch_select_indices(index)
        self._mask = self._mask[index]
        if self._states is not None:
            self._states = self._states[index]

    def _forward(self, ids: torch.Tensor) -> torch.Tensor:
        if self._states is None:
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids, "position_ids": positions, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": (self._states,)}
        output = self._model(**inputs, attention_mask=self._mask, cache=self._cache, use_cache=True)
        self._cache = output.cache
        return output.logits[:, -1].float().log_softmax(-1)
