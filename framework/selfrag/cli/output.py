"""Results on standard output. Users' text is never read as markup or as terminal codes."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from selfrag.files import to_json
from selfrag.records import Passage
from selfrag.text.control import printable, printable_json


def say(text: str = "") -> None:
    print(printable(text))


def say_json(value: Any) -> None:
    print(printable_json(to_json(value, indent=2)))


def say_json_list(values: Iterable[Any]) -> None:
    """As ``say_json`` of a list, with each value written as it comes. If they stop early, the list is still closed."""
    separator = "["
    try:
        for value in values:
            print(separator, "  " + printable_json(to_json(value, indent=2)).replace("\n", "\n  "), sep="\n", end="")
            separator = ","
            sys.stdout.flush()
    except BaseException:
        print("\n]\n" if separator == "," else "", end="")
        raise
    print("\n]" if separator == "," else "[]")


def say_wrapped(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else 110
    say(
        textwrap.fill(
            " ".join(text.split()),
            max(width, 40),
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def say_passage(number: int, passage: Passage, detail: str, marks: Sequence[tuple[int, int]] = ()) -> None:
    say_wrapped(f"[{number}] {passage.heading}")
    say(f"    {passage.place} ({detail})")
    for line in filter(str.strip, marked(passage.text, marks).split("\n")):
        say_wrapped(line, "    | " + " " * (len(line) - len(line.lstrip(" "))))


def marked(text: str, spans: Sequence[tuple[int, int]]) -> str:
    for start, end in reversed(spans):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    return text


def size_text(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.1f} kB"
