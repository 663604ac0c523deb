"""Keeping terminal escape codes in users' text from acting on the terminal that shows it."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """``text`` with U+FFFD for each control character but tabs and line feeds."""
    return _CONTROL.sub("\ufffd", text)


def printable_json(text: str) -> str:
    """The same JSON value, with the control characters escaped that JSON lets stand as they are."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
