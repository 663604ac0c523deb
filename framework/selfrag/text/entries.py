"""The entries of a reference manual: sections whose heading is the name of a setting, an option or a function."""

import re
from functools import lru_cache

from selfrag.text.words import words

# Such as "max_size (integer)", "--quiet" or "open(path)", but no capitalised word.
_IDENTIFIER = re.compile(r"(?![A-Z][a-z]+\b)(-*[A-Za-z_][\w.:<>-]*)(?:=\S*| ?\(.*\))?", re.ASCII)


@lru_cache(maxsize=65536)
def entry_name(section: str | None) -> str:
    found = _IDENTIFIER.fullmatch((section or "").rpartition(" > ")[2])
    return found[1] if found else ""


@lru_cache(maxsize=65536)
def names_entry(text: str, section: str | None) -> bool:
    """In any spelling: "the lock timeout" names ``lock_timeout``."""
    return bool(name := entry_name(section)) and f" {' '.join(words(name))} " in f" {' '.join(words(text))} "


def omits_entry(text: str, section: str | None) -> bool:
    return bool(entry_name(section)) and not names_entry(text, section)
