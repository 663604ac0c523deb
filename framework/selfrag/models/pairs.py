"""A pair of texts as a cross-encoder reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from selfrag.models.tokenizer import Codec

Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: list[int]
    types: list[int]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass
class PairFormat:
    codec: Codec
    max_tokens: int

    @cached_property
    def _template(self) -> list[tuple[int | None, int, int]]:
        """The tokenizer's template for a pair, as (which text or None for a special token, id, token type)."""
        encoding = self.codec.tokenizer("a", "a", return_token_type_ids=True)
        return list(zip(encoding.sequence_ids(), encoding["input_ids"], encoding["token_type_ids"], strict=True))

    def encode(self, pair: Pair) -> Encoded:
        """Tokenise a pair, truncating the longer text first."""
        texts = [self.codec.encode(text) for text in pair]
        room = self.max_tokens - sum(which is None for which, _, _ in self._template)
        texts[0] = texts[0][: max(room - len(texts[1]), room // 2)]
        texts[1] = texts[1][: room - len(texts[0])]
        ids: list[int] = []
        types: list[int] = []
        for which, index, kind in self._template:
            part, filled = ([index], None) if which is None else (texts[which], which)
            ids += part
            types += [kind] * len(part)
            if filled is not None:
                texts[filled] = []
        return Encoded(ids, types)


def nli_columns(labels: Sequence[str]) -> dict[str, int]:
    """The logit index of each of an NLI model's three classes; empty for any other model."""
    columns = {label.lower(): index for index, label in enumerate(labels)}
    return columns if set(columns) == {"entailment", "neutral", "contradiction"} else {}
