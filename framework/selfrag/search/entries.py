"""What an index keeps for a passage, and the state that it keeps for itself."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from selfrag.errors import FilterError, suggest
from selfrag.files import fingerprint
from selfrag.progress import track
from selfrag.records import Filter, Passage, Query
from selfrag.search import variants
from selfrag.search.analysis import Analysis
from selfrag.settings.schema import IndexSettings
from selfrag.text.analyzer import clean

FORMAT = 1
# Deleted passages linger in BM25's statistics. Past this share of the live ones, an index is rewritten.
MAX_DEAD_SHARE = 0.1
_FIELDS = tuple(field.name for field in fields(Passage))
_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode  # json.dumps would make one for each passage


@dataclass(frozen=True, slots=True)
class Entry:
    passage: Passage
    stored: str
    key: int  # 63 bits that change when any field of the passage does


@dataclass(frozen=True, slots=True)
class State:
    """``digest`` is None while a sync is changing the index."""

    layout: str
    digest: str | None = None
    total: int = 0
    filter_keys: Sequence[str] = ("doc",)
    format: int = FORMAT


class Scan:
    """One pass over the passages, which yields those that the index lacks and notes what it saw."""

    def __init__(self, passages: Iterable[Passage], held: set[int]) -> None:
        self._passages = passages
        self._held = held
        self._filter_keys = {"doc"}
        self.seen: set[int] = set()

    def __iter__(self) -> Iterator[Entry]:
        for passage in track(self._passages, "indexing passages"):
            stored = _encode({name: getattr(passage, name) for name in _FIELDS})
            key = _hash(stored)
            if key not in self.seen:
                self.seen.add(key)
                self._filter_keys.update(passage.meta)
                if key not in self._held:
                    yield Entry(passage, stored, key)

    def gone(self) -> list[int]:
        return sorted(self._held - self.seen)

    def state(self, layout: str, digest: str) -> State:
        return State(layout, digest, len(self.seen), sorted(self._filter_keys))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def restore(stored: str) -> Passage:
    return Passage(**json.loads(stored))


def searched_fields(passage: Passage, settings: IndexSettings, analysis: Analysis) -> dict[str, Any]:
    parts = passage.heading if settings.title_boost >= 1 else "", passage.text, passage.terms if settings.hooks else ""
    fields = {"heading": passage.heading, "body": "\n".join(parts)}
    # Variants share a field with the words as written, so that both count towards one document frequency.
    texts = {name: clean("\n".join([text, *analysis.variants(text)])) for name, text in fields.items()}
    return {**texts, "tags": tags({**passage.meta, "doc": passage.doc})}


def tags(conditions: Filter) -> list[str]:
    """A term of fixed length for each exact match, whatever its key and value hold."""
    return [f"{_hash(json.dumps(pair)):x}" for pair in conditions.items()]


def text_layout(settings: IndexSettings, analysis: Analysis) -> str:
    """Changes with whatever makes indexed terms useless."""
    later = [variants.VERSION] if settings.spellings else []
    return fingerprint(FORMAT, analysis.stemmer, analysis.stopwords, settings.hooks, settings.title_boost >= 1, *later)


def check_filters(queries: Iterable[Query], valid: Sequence[str]) -> None:
    for query in queries:
        for key in query.filter:
            if key not in valid:
                raise FilterError(f'No passage has the filter key "{key}". {suggest(key, valid)}')
