"""Sentence vectors for dense retrieval."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from selfrag.errors import ModelError
from selfrag.files import read_json
from selfrag.models.loading import fetch, identity, load_model, load_tokenizer
from selfrag.settings.schema import IndexSettings

MAX_TOKENS = 512
BATCH_SIZE = 32
# By their names in Sentence Transformers. The second "mean" differs only in length, which is normalised away.
_POOLINGS = {"mean": "mean", "mean_sqrt_len_tokens": "mean", "cls": "cls", "max": "max", "lasttoken": "last"}
_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}  # as its older files name them
# Well-known families that state their prefixes only in their model cards.
_CARD_PREFIXES = {
    r"intfloat/(multilingual-)?e5-(small|base|large)(?!-instruct)": ("query: ", "passage: "),
    r"BAAI/bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
}


@dataclass(frozen=True, slots=True)
class Recipe:
    """How a model was trained to embed a text."""

    pooling: str = "mean"
    query_prefix: str = ""
    passage_prefix: str = ""
    pools_prefix: bool = True
    max_tokens: int = MAX_TOKENS


class Embedder:
    """Pooled, L2-normalised hidden states. The model is loaded on first use.

    What is "auto" or None comes from the model's Sentence Transformers files.
    """

    def __init__(
        self,
        name: str,
        device: str,
        pooling: str = "auto",
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        self.name = name
        self._device = device
        self._pooling, self._query_prefix, self._passage_prefix = pooling, query_prefix, passage_prefix

    @classmethod
    def of(cls, settings: IndexSettings, device: str) -> Self:
        return cls(settings.embedder, device, settings.pooling, settings.query_prefix, settings.passage_prefix)

    @property
    def identity(self) -> Any:
        """Changes with what the passages' vectors depend on. The first release knew only the mean, with no prefix."""
        choices = self._pooling, self._passage_prefix
        return identity(self.name) if choices == ("mean", "") else (identity(self.name), choices)

    @cached_property
    def recipe(self) -> Recipe:
        folder = fetch(self.name)
        recipe = _stated_pooling(self.name, folder) if self._pooling == "auto" else Recipe(self._pooling)
        query, passage = _stated_prefixes(self.name, folder)
        return replace(
            recipe,
            query_prefix=query if self._query_prefix is None else self._query_prefix,
            passage_prefix=passage if self._passage_prefix is None else self._passage_prefix,
        )

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        tokenizer, model = load_tokenizer(self.name), load_model(self.name, "AutoModel", self._device)
        if model.config.is_encoder_decoder or tokenizer.pad_token is None:
            raise ModelError(f'"{self.name}" is not a text encoder. Set index.embedder to a sentence-embedding model.')
        tokenizer.padding_side = "right"  # so that a text's positions do not depend on its batch
        return tokenizer, model

    @property
    def width(self) -> int:
        return int(self._loaded[1].config.hidden_size)

    def embed(self, texts: Sequence[str], *, queries: bool = False) -> np.ndarray:
        """A float32 row for each passage, or for each query. What lies past the model's window is not read."""
        import torch

        recipe, (tokenizer, model) = self.recipe, self._loaded
        window = min(
            recipe.max_tokens, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512)
        )
        prefix, skipped = recipe.query_prefix if queries else recipe.passage_prefix, 0
        if prefix and not recipe.pools_prefix:
            ids = tokenizer(prefix)["input_ids"]
            skipped = len(ids) - (ids[-1] in tokenizer.all_special_ids)
        vectors = np.empty((len(texts), self.width), np.float32)
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))  # texts of one length need little padding
        for start in range(0, len(order), BATCH_SIZE):
            indices = order[start : start + BATCH_SIZE]
            batch = [(prefix + texts[i]).encode(errors="replace").decode() for i in indices]
            inputs = tokenizer(batch, padding=True, truncation=True, max_length=window, return_tensors="pt")
            with torch.inference_mode():
                states = model(**inputs.to(model.device)).last_hidden_state
                pooled = _pool(recipe.pooling, states, inputs["attention_mask"], skipped)
                vectors[indices] = torch.nn.functional.normalize(pooled, dim=-1).cpu().numpy()
        return vectors


def _pool(pooling: str, states: Any, mask: Any, skipped: int) -> Any:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "last":
        return states[range(len(states)), mask.sum(dim=1) - 1]
    states, mask = states[:, skipped:], mask[:, skipped:, None]
    return states.masked_fill(mask == 0, -1e9).amax(dim=1) if pooling == "max" else (states * mask).sum(dim=1)


def _config(path: Path) -> Any:
    try:
        return read_json(path) if path.is_file() else {}
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Mend it, or fetch the model again.") from error


def _stated_prefixes(name: str, folder: Path) -> tuple[str, str]:
    """Those of a query and of a passage."""
    config = _config(folder / "config_sentence_transformers.json")
    prompts = {kind: prompt for kind, prompt in (config.get("prompts") or {}).items() if prompt}
    if not prompts:
        return next((prefixes for family, prefixes in _CARD_PREFIXES.items() if re.match(family, name)), ("", ""))
    default = prompts.get(config.get("default_prompt_name"), "")
    passage = next((prompts[kind] for kind in ("document", "passage", "corpus") if kind in prompts), default)
    return prompts.get("query", default), passage


def _stated_pooling(name: str, folder: Path) -> Recipe:
    """A plain encoder states none, and gets the mean, as in Sentence Transformers."""
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in _config(folder / "modules.json")}
    config = _config(folder / modules["Pooling"] / "config.json") if "Pooling" in modules else {}
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    stated = config.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags]
    mode = stated if isinstance(stated, str) else " and ".join(stated) or "mean"
    lacking = [f"a {kind} layer" for kind in sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})]
    if lacking := lacking + [f'"{mode}" pooling'] * (mode not in _POOLINGS):
        raise ModelError(
            f'The embedder "{name}" needs {" and ".join(lacking)}, which selfrag lacks. Choose another index.embedder, '
            'or set index.pooling = "mean" to use it without, which gives worse vectors.'
        )
    length = _config(folder / "sentence_bert_config.json").get("max_seq_length") or MAX_TOKENS
    return Recipe(_POOLINGS[mode], pools_prefix=config.get("include_prompt", True), max_tokens=min(length, MAX_TOKENS))
