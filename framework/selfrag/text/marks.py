"""A span of a text that its passage does not support."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "date", "name", "unit", "negation", "row", "words", "sentence"]


@dataclass(frozen=True, slots=True)
class Mark:
    start: int
    end: int
    kind: Kind
    reason: str = ""
