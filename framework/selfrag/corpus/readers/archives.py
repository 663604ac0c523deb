"""Compressed files, which are refused before any document is read if they expand past the size limit."""

import zipfile
from pathlib import Path
from typing import Any, BinaryIO

from selfrag.errors import DataError

MAX_MEMBERS = 100_000


def open_archive(file: Path | BinaryIO, name: str, limit: float) -> zipfile.ZipFile:
    """Open an archive that expands to at most ``limit`` bytes. ``zipfile`` never reads past a declared size."""
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise DataError(f"{name} is damaged, or not what its extension says. Save it again.") from error
    if expanded_size(archive) > limit or len(archive.infolist()) > MAX_MEMBERS:
        archive.close()
        raise DataError(
            f"{name} expands to {expanded_size(archive) / 1e6:,.1f} MB in {len(archive.infolist()):,} files, over the "
            f"limit of {limit / 1e6:,.1f} MB and {MAX_MEMBERS:,} files. Split it, or raise documents.max_expanded_mb."
        )
    return archive


def parse_xml(raw: bytes) -> Any:
    """A part of an archive, with no entity expanded and nothing fetched."""
    from lxml import etree

    return etree.fromstring(raw, etree.XMLParser(resolve_entities=False))


def expanded_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def member_name(member: zipfile.ZipInfo) -> str:
    """A relative name with forward slashes. It serves as an id, never as a path to write to."""
    name = member.filename
    if not member.flag_bits & 0x800:
        # Many tools write UTF-8 names without saying so.
        try:
            name = name.encode("cp437").decode("utf-8")
        except UnicodeError:
            name = member.filename
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))
