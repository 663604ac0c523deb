"""Checking a tantivy index's files before they are mapped: on damage it may panic, crash, or just find less."""

import json
import mmap
import struct
import zlib
from pathlib import Path

from selfrag.files import read_json

_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")
# tantivy ends each file with JSON that holds the CRC-32 of all before it, that JSON's length, and a magic number.
_TRAILER = struct.Struct("<II")

Stamp = tuple[int, int, int]


def stamp(path: Path) -> Stamp | None:
    """Changes when the file does; None if it is missing."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def committed_files(folder: Path) -> list[Path]:
    """The files of the last commit's segments."""
    paths = []
    for segment in read_json(folder / "meta.json")["segments"]:
        deletions = [f"{segment['deletes']['opstamp']}.del"] if segment.get("deletes") else []
        paths += [folder / f"{segment['segment_id'].replace('-', '')}.{part}" for part in (*_PARTS, *deletions)]
    return paths


class Verifier:
    """Reads a file again only when it has changed."""

    def __init__(self) -> None:
        self._sound: dict[Path, Stamp | None] = {}

    def verify(self, folder: Path) -> None:
        """Raise ValueError or OSError unless every file of the last commit matches its checksum."""
        stamps = {path: stamp(path) for path in committed_files(folder)}
        for path, now in stamps.items():
            if now is None or not (self._sound.get(path) == now or _matches_checksum(path)):
                raise ValueError(f"{path} does not match its checksum")
        self._sound = stamps

    def is_current(self) -> bool:
        """Whether the files that were last verified are as they were then."""
        return all(stamp(path) == then for path, then in self._sound.items())


def _matches_checksum(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            length, _ = _TRAILER.unpack(data[-_TRAILER.size :])
            left = len(data) - _TRAILER.size - length
            expected = json.loads(data[left : -_TRAILER.size])["crc"]
        except (struct.error, ValueError, KeyError, TypeError):
            return False
        checksum = 0
        while left > 0 and (block := file.read(min(left, 1 << 20))):  # read, so that the pages are not kept
            checksum, left = zlib.crc32(block, checksum), left - len(block)
    return checksum == expected
