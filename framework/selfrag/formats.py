"""Versioned file formats. What an earlier release stored is migrated in memory as it is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfrag.errors import RunError, SelfRAGError

Json = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """``migrations[n]`` turns version n + 1 into version n + 2, so appending one is what raises the version."""

    name: str
    migrations: Sequence[Callable[[Json], Json]] = ()
    error: type[SelfRAGError] = RunError

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, stored: Any, source: Path | str) -> Json:
        """``stored`` in the present version. One with no ``format`` key is version 1."""
        version = stored.get("format", 1) if isinstance(stored, dict) else None
        if type(version) is not int or version < 1:
            raise self.error(f"{source} has no valid {self.name} format. It must be a whole number, as in: format = 1")
        if version > self.version:
            raise self.error(
                f"{source} has {self.name} format {version}, and this release reads up to {self.version}. "
                "Upgrade selfrag."
            )
        for migration in self.migrations[version - 1 :]:
            stored = migration(stored)
        return {**stored, "format": self.version}
