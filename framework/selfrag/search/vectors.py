"""The embedded index's vectors: one memory-mapped file of (passage key, vector) rows, searched exactly."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from selfrag.files import replacing
from selfrag.progress import meter

_HEADER = np.dtype("<i8")  # the embedding dimension
_BATCH = 512


def _row_type(width: int) -> np.dtype:
    return np.dtype([("key", "<i8"), ("vector", "<f4", (width,))])


class Vectors:
    """Rows are appended as they are made, so a killed sync loses one batch at most."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _rows(self) -> np.ndarray:
        size = self._path.stat().st_size - _HEADER.itemsize if self._path.exists() else 0
        row = _row_type(int(np.fromfile(self._path, _HEADER, 1)[0]) if size > 0 else 1)
        if size < row.itemsize:
            return np.empty(0, row)
        return np.memmap(self._path, row, "r", offset=_HEADER.itemsize, shape=size // row.itemsize)

    def sync(self, keys: Sequence[int], embed: Callable[[list[int]], np.ndarray]) -> None:
        """Hold a row for each key and no other. ``embed`` is asked only for those that are missing."""
        rows = self._rows()
        missing = np.setdiff1d(np.array(keys, np.int64), rows["key"]).tolist()
        kept = np.flatnonzero(np.isin(rows["key"], keys))
        if len(kept) < len(rows):
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                file.write(np.array(rows["vector"].shape[1], _HEADER).tobytes())
                for start in range(0, len(kept), _BATCH):
                    file.write(rows[kept[start : start + _BATCH]].tobytes())
        with self._path.open("ab") as file, meter("embedding passages", len(missing)) as advance:
            # A kill may have left half a row.
            file.truncate(len(kept) and _HEADER.itemsize + len(kept) * rows.dtype.itemsize)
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
        rows = self._rows()
        if among is not None:
            rows = rows[np.isin(rows["key"], among)]
        if not len(rows):
            return []
        scores = rows["vector"] @ vector
        k = min(k, len(rows))
        near = np.flatnonzero(scores >= np.partition(scores, -k)[-k] - 1e-5)
        return list(zip(rows["key"][near].tolist(), scores[near].tolist(), strict=True))
