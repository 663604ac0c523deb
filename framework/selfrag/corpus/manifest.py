"""A manifest: the files of a data set, each pinned by size and sha256."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from pydantic import Field, NonNegativeInt, model_validator

from selfrag.domain.schema import read_toml, validate
from selfrag.errors import SettingsError
from selfrag.formats import Format
from selfrag.settings.schema import Table

FORMAT = Format("download manifest", error=SettingsError)
# File names hold "#" and "?" more often than download addresses hold fragments, so only "?key=" ends the path.
_URL = re.compile(r"(?P<scheme>https?)://(?P<host>[\w.:\[\]-]+)/(?P<path>.+?)(?P<query>\?[\w.-]+=.*)?")


class ManifestFile(Table):
    url: str
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    bytes: NonNegativeInt
    name: str = ""

    @model_validator(mode="after")
    def _stays_in_its_folder(self) -> Self:
        if not _URL.fullmatch(self.url):
            raise ValueError("url must be http(s)://host/path, with no password")
        for path in (self.mirror_path, self.local_name):
            if {"", ".", ".."} & set(path.split("/")) or re.search(r"[\\\x00-\x1f]|^[A-Za-z]:/", path):
                raise ValueError(f'"{path}" must be a relative path with "/" between its parts and no ".."')
        return self

    @property
    def _parts(self) -> dict[str, str]:
        match = _URL.fullmatch(self.url)
        assert match
        return match.groupdict("")

    @property
    def mirror_path(self) -> str:
        """``<host>/<path>``, decoded."""
        return f"{self._parts['host']}/{unquote(self._parts['path'])}"

    @property
    def local_name(self) -> str:
        return self.name or self.mirror_path.rpartition("/")[2]

    @property
    def address(self) -> str:
        """The URL, percent-encoded once."""
        parts = self._parts
        path = quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", parts["path"]), safe="/%:@+,=")
        return f"{parts['scheme']}://{parts['host']}/{path}{parts['query']}"


class Manifest(Table):
    format: int = FORMAT.version
    licence: str = ""
    credit: str = ""
    files: tuple[ManifestFile, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [file.local_name for file in self.files]
        taken = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
        for name in names:
            if name in taken:
                raise ValueError(f'the name "{name}" is used twice; give each file its own "name"')
            taken.add(name)
        return self


def read_manifest(path: Path) -> Manifest:
    return validate(Manifest, FORMAT.migrate(read_toml(path), path), str(path))
