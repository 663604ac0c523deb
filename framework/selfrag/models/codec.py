"""Text to ids and back, such that users' text never becomes a control token."""

from collections.abc import Sequence
from typing import Any

_CONTEXT = 6


class Codec:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.unknown: int | None = tokenizer.unk_token_id if tokenizer.unk_token != tokenizer.eos_token else None
        special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.control = frozenset((special | set(tokenizer.all_special_ids)) - {self.unknown})

    def token(self, name: str) -> int:
        return self.tokenizer.convert_tokens_to_ids(name)

    def encode(self, text: str) -> list[int]:
        return [index for index, _ in self._pieces(text)]

    def _pieces(self, text: str) -> list[tuple[int, str]]:
        """Each id with the characters that it stands for."""
        found = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True)
        pieces: list[tuple[int, str]] = []
        for index, (start, end) in zip(found["input_ids"], found["offset_mapping"], strict=True):
            piece = text[start:end]
            if index not in self.control:
                pieces.append((index, piece))
            elif len(piece) > 1:
                # SentencePiece vocabularies hold "</s>" as a word too, which no tokenizer option turns off.
                pieces += self._pieces(piece[0]) + self._pieces(piece[1:])
        return pieces

    def decode(self, ids: Sequence[int], source: str = "") -> str:
        """The text of ``ids``. Characters that the vocabulary lacks, such as the "<" of "<5 µg", come from ``source``."""
        text: str = self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
        if self.unknown in ids:
            pieces = self._pieces(source)
            parts = text.split(self.tokenizer.unk_token)
            fills = [self._fill(ids, place, pieces) for place, index in enumerate(ids) if index == self.unknown]
            text = "".join(part + fill for part, fill in zip(parts, [*fills, ""], strict=False))
        return text.strip()

    def _fill(self, ids: Sequence[int], place: int, pieces: list[tuple[int, str]]) -> str:
        """The unknown piece of the source whose neighbours best match those of ``ids[place]``."""

        def matches(spot: int) -> int:
            shifts = range(-min(place, spot, _CONTEXT), min(len(ids) - place, len(pieces) - spot, _CONTEXT))
            return sum(ids[place + shift] == pieces[spot + shift][0] for shift in shifts)

        spots = [spot for spot, (index, _) in enumerate(pieces) if index == self.unknown]
        return pieces[max(spots, key=matches)][1].strip() if spots else ""
