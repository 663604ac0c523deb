"""The embedded index's vectors: one memory-mapped file of (passage key, vector) rows, searched exactly.

Windows cannot replace or shorten a mapped file, so a map lasts for one search, and a sync makes none.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from selfrag.files import replacing
from selfrag.progress import meter

_HEADER = np.dtype("<i8")  # the embedding dimension
_MAX_WIDTH = 1 << 16
_BATCH = 512


def _row_type(width: int) -> np.dtype:
    return np.dtype([("key", "<i8"), ("vector", "<f4", (width,))])


def _is_sound(rows: np.ndarray) -> np.ndarray:
    """Every vector was stored with a length of 1, which damage to its bytes changes."""
    with np.errstate(all="ignore"):
        return (rows["key"] != 0) & (abs(np.einsum("ij,ij->i", rows["vector"], rows["vector"]) - 1) < 1e-4)


class Vectors:
    """Rows are appended as they are made, so a killed sync loses one batch at most."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def keys(self) -> np.ndarray:
        """The key of each row that is whole and sound."""
        return np.concatenate([np.empty(0, np.int64), *(rows["key"][_is_sound(rows)] for rows in self._batches())])

    def sync(self, keys: Sequence[int], embed: Callable[[list[int]], np.ndarray]) -> None:
        """Hold a row for each key and no other. ``embed`` is asked only for those that are missing or damaged."""
        held, wanted = self.keys(), np.array(keys, np.int64)
        missing, kept = np.setdiff1d(wanted, held).tolist(), np.intersect1d(wanted, held)
        row, count = self._shape()
        if 0 < len(kept) < count:
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                file.write(np.array(row["vector"].shape[0], _HEADER).tobytes())
                for rows in self._batches():
                    nearest = kept[np.searchsorted(kept, rows["key"]) % len(kept)]
                    file.write(rows[(nearest == rows["key"]) & _is_sound(rows)].tobytes())
        with self._path.open("ab") as file, meter("embedding passages", len(missing)) as advance:
            # A kill may have left half a row.
            file.truncate(len(kept) and _HEADER.itemsize + len(kept) * row.itemsize)
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                vectors = embed(batch)
                if not start and not len(kept):
                    file.write(np.array(vectors.shape[1], _HEADER).tobytes())
                new_rows = np.empty(len(batch), _row_type(vectors.shape[1]))
                new_rows["key"], new_rows["vector"] = batch, vectors
                file.write(new_rows.tobytes())
                file.flush()
                advance(len(batch))
            os.fsync(file.fileno())

    def nearest(self, vector: np.ndarray, k: int, among: Sequence[int] | None) -> list[tuple[int, float]]:
        """Keys and cosines of the ``k`` nearest rows, and of any that may tie with the last."""
        row, count = self._shape()
        rows = np.memmap(self._path, row, "r", offset=_HEADER.itemsize, shape=count) if count else np.empty(0, row)
        if among is not None:
            rows = rows[np.isin(rows["key"], among)]
        if not len(rows):
            return []
        scores = rows["vector"] @ vector
        k = min(k, len(rows))
        near = np.flatnonzero(scores >= np.partition(scores, -k)[-k] - 1e-5)
        return list(zip(rows["key"][near].tolist(), scores[near].tolist(), strict=True))

    def _shape(self) -> tuple[np.dtype, int]:
        """The type of a row, and how many whole ones the file has."""
        size = self._path.stat().st_size - _HEADER.itemsize if self._path.exists() else 0
        width = int(np.fromfile(self._path, _HEADER, 1)[0]) if size > 0 else 0
        if not 0 < width <= _MAX_WIDTH:
            return _row_type(1), 0
        return _row_type(width), size // _row_type(width).itemsize

    def _batches(self) -> Iterator[np.ndarray]:
        row, count = self._shape()
        for start in range(0, count, 16 * _BATCH):
            offset = _HEADER.itemsize + start * row.itemsize
            yield np.fromfile(self._path, row, min(16 * _BATCH, count - start), offset=offset)
