"""Pretrained cross-encoders that score a pair of texts: rerankers and NLI models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from selfrag.errors import ModelError
from selfrag.models.device import has_bfloat16, uses_int8
from selfrag.models.loading import identity, pin
from selfrag.models.openvino.cross_encoder import QuantisedCrossEncoder, is_convertible
from selfrag.models.pairs import Pair, nli_columns
from selfrag.settings.schema import EnginePrecision

if TYPE_CHECKING:
    from selfrag.models.cross_encoder import CrossEncoder

MAX_TOKENS = 256


def _open(
    name: str, device: str, precision: EnginePrecision, *, packed: bool = False, quick: bool = False
) -> "CrossEncoder | QuantisedCrossEncoder":
    def load() -> "CrossEncoder":
        from selfrag.models.cross_encoder import CrossEncoder

        return CrossEncoder.load(name, device, MAX_TOKENS)

    if uses_int8(precision, device) and is_convertible(name):
        return QuantisedCrossEncoder(identity(pin(name)), load)
    from selfrag.patches.packed_weights import pack_weights

    encoder = load()
    if quick and has_bfloat16(encoder.model.device):
        encoder.model.bfloat16()
    if packed:
        pack_weights(encoder.model)
    return encoder


class Reranker:
    _in_use: ClassVar[WeakValueDictionary[tuple[str, str, str], "Reranker"]] = WeakValueDictionary()

    def __init__(self, name: str, device: str, precision: EnginePrecision = "float32") -> None:
        self._encoder = _open(name, device, precision, packed=True)

    @classmethod
    def shared(cls, name: str, device: str, precision: EnginePrecision = "float32") -> "Reranker":
        """The one that is already in use, if any: the search, the quotes and the facts all ask for it."""
        key = name, device, precision
        return cls._in_use.get(key) or cls._in_use.setdefault(key, cls(*key))

    def scores(self, pairs: Sequence[Pair]) -> list[float]:
        """A relevance logit for each (query, passage)."""
        return [float(row[-1] - row[:-1].sum()) for row in self._encoder.logits(pairs)]


class Entailment:
    """An NLI model. ``quick`` uses bfloat16 where the device has it, which moves a probability by some hundredths."""

    def __init__(
        self,
        name: str,
        device: str,
        setting: str = "teacher.nli",
        *,
        quick: bool = False,
        precision: EnginePrecision = "float32",
    ) -> None:
        self._encoder = _open(name, device, precision, quick=quick)
        self._columns = nli_columns(self._encoder.labels)
        if not self._columns:
            raise ModelError(f'"{name}" is no NLI model. Set {setting} to one with an "entailment" class.')

    def probabilities(self, pairs: Sequence[Pair], label: str = "", of: str = "entailment") -> list[float]:
        """The probability of the class ``of`` for each (premise, claim)."""
        rows = self._encoder.logits(pairs, label)
        return [float(np.exp(row[self._columns[of]] - np.logaddexp.reduce(row))) for row in rows]
