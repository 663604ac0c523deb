"""Text to ids and back, such that users' text never becomes a control token."""

import re
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from selfrag.tokens import PROMPT_CLOSE, PROMPT_OPEN

_CONTEXT = 6
_SLOT = "selfrag-prompt-slot"
# A tokenizer keeps the options of a call in itself, and a server's threads share it.
_ONE_AT_A_TIME = threading.Lock()


class Codec:
    """A tokenizer whose ``encode`` never yields one of the ``control`` ids: special tokens and reflection tokens.

    SentencePiece puts a space before a text, but in most models not before one that follows a control token. With
    ``continuing``, ``encode`` gives the second form, so that pieces which are encoded apart join as the whole would.
    """

    def __init__(self, tokenizer: Any, *, continuing: bool = False) -> None:
        self.tokenizer, self.continuing = tokenizer, continuing
        self.unknown: int | None = tokenizer.unk_token_id if tokenizer.unk_token != tokenizer.eos_token else None
        # Some tokenizers have markers, such as "<think>", that they do not flag as special.
        self._markers = {
            index: token.content
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"<.+>|\[.+\]", token.content)
        }
        self.control = frozenset({*self._markers, *tokenizer.all_special_ids} - {self.unknown})

    def _tokenize(self, text: str, **options: Any) -> Any:
        with _ONE_AT_A_TIME:
            return self.tokenizer(text, **options)

    def token(self, name: str) -> int:
        return self.tokenizer.convert_tokens_to_ids(name)

    def encode(self, text: str) -> list[int]:
        return self._encode(text, after_control=self.continuing)

    def _encode(self, text: str, *, after_control: bool) -> list[int]:
        # A line break takes the added space in the text's place, and is then dropped.
        lead = self._line_break if after_control else []
        ids = [index for index, _ in self._pieces("\n" * bool(lead) + text)]
        return ids[len(lead) :] if ids[: len(lead)] == lead else self._encode(text, after_control=False)

    @cached_property
    def _line_break(self) -> list[int]:
        """A line break's ids, if this tokenizer reads a text's start otherwise after a control token. Else empty."""
        plain = {"add_special_tokens": False, "split_special_tokens": False}
        following = self._tokenize(f"{self.tokenizer.eos_token or ''}a", **plain)["input_ids"]
        differs = following[-1:] != self._encode("a", after_control=False)[-1:]
        return self._encode("\n", after_control=False) if differs else []

    def chat(self, text: str, system: str = "", examples: Sequence[tuple[str, str]] = ()) -> list[int]:
        """``text`` as a user's turn in the chat template. Only the template's own markers become control tokens.

        ``system`` and the ``examples``, earlier turns with their replies, are our own text.
        """
        turn = [{"role": "system", "content": system}] * bool(system)
        for request, reply in examples:
            turn += [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
        turn.append({"role": "user", "content": _SLOT})
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        try:
            head, _, tail = self.tokenizer.apply_chat_template(turn, **options).partition(_SLOT)
        except TemplateError:
            if not system:
                raise
            return self.chat(f"{system}\n\n{text}", "", examples)  # some templates have no system role
        # The words between the nearest markers and the text are encoded with it, as they were in training.
        start = max((head.rfind(mark) + len(mark) for mark in self._markers.values() if mark in head), default=0)
        end = min((tail.find(mark) for mark in self._markers.values() if mark in tail), default=len(tail))
        before, after = (
            self._tokenize(part, add_special_tokens=False, split_special_tokens=False)["input_ids"]
            for part in (head[:start], tail[end:])
        )
        return [*before, *self._encode(head[start:] + text + tail[:end], after_control=bool(before)), *after]

    def opening(self, instruction: str) -> list[int]:
        """``instruction`` in the released Self-RAG prompt template, for a decoder-only model."""
        bos = [index for index in self._tokenize("a")["input_ids"][:1] if index in self.control]
        return [*bos, *self._encode(PROMPT_OPEN + instruction + PROMPT_CLOSE, after_control=False)]

    def source(self, ids: Sequence[int]) -> tuple[int, ...]:
        """``ids`` between the tokens that this model's encoder expects around a text."""
        frame = self._tokenize("a")["input_ids"]
        return (*(i for i in frame[:1] if i in self.control), *ids, *(i for i in frame[-1:] if i in self.control))

    def _pieces(self, text: str) -> list[tuple[int, str]]:
        """Each id with the characters that it stands for."""
        encoding = self._tokenize(
            text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True
        )
        pieces: list[tuple[int, str]] = []
        for index, (start, end) in zip(encoding["input_ids"], encoding["offset_mapping"], strict=True):
            piece = text[start:end]
            if index not in self.control:
                pieces.append((index, piece))
            elif len(piece) > 1:
                # SentencePiece vocabularies hold "</s>" as a word too, which no tokenizer option turns off.
                pieces += self._pieces(piece[0]) + self._pieces(piece[1:])
        return pieces

    def decode(self, ids: Sequence[int], source: str = "") -> str:
        """The text of ``ids``. Characters that the vocabulary lacks, as in "<5 µg", come from ``source``."""
        text: str = self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
        if self.unknown in ids:
            pieces = self._pieces(source)
            parts = text.split(self.tokenizer.unk_token)
            fills = [self._fill(ids, position, pieces) for position, index in enumerate(ids) if index == self.unknown]
            text = "".join(part + fill for part, fill in zip(parts, [*fills, ""], strict=False))
        return text.strip()

    def _fill(self, ids: Sequence[int], position: int, pieces: list[tuple[int, str]]) -> str:
        """The text of the unknown token in the source whose neighbours best match those of ``ids[position]``."""

        def matches(spot: int) -> int:
            shifts = range(-min(position, spot, _CONTEXT), min(len(ids) - position, len(pieces) - spot, _CONTEXT))
            return sum(ids[position + shift] == pieces[spot + shift][0] for shift in shifts)

        spots = [spot for spot, (index, _) in enumerate(pieces) if index == self.unknown]
        return pieces[max(spots, key=matches)][1].strip() if spots else ""
