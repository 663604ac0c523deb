"""The cell of a table that a question asks for, and values that a sentence takes from the wrong row or column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

from selfrag.text.clauses import clause_at
from selfrag.text.marks import Mark
from selfrag.text.sentences import spans_between
from selfrag.text.words import terms

# Each column's cell. A column with no name goes by its position.
Row = Mapping[str, str]
_RULE = re.compile(r"[\s|:-]+")
_BETWEEN_ROWS = re.compile(r"; |,? (?:and|but|while|whereas) |, (?=[^,]*\d)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def from_another_row(sentence: str, passage: str, question: str) -> Iterator[Mark]:
    """A stated cell is wrong if another row fits the rest of the sentence, or else the question, strictly better."""
    spans = spans_between(_BETWEEN_ROWS, sentence)
    for rows in _tables(passage):
        for start, end in spans:
            if clause_at(sentence, start, end).negation:
                continue
            stated = _cells_in(rows, sentence[start:end])
            asked = _cells_in(rows, question) if len(spans) == 1 else {}
            for (column, cell), (first, last) in sorted(
                stated.items(), key=lambda item: (item[0] in asked, -item[1][0])
            ):
                own = {key for key in stated if key[0] != column}
                keys = own | {key for key in asked if key[0] not in {column, *(name for name, _ in own)}}
                better = _better_row(rows, column, cell, keys)
                if better and (column, better[column]) not in stated:
                    reason = f'the table has "{better[column]}" in that row, not "{cell}"'
                    yield Mark(start + first, start + last, "row", reason)
                    break


def other_cells(sentence: str, passage: str) -> list[tuple[int, int, list[str]]]:
    """The span of each cell that the sentence states beside another, and what the other rows have in its column."""
    options = []
    for rows in _tables(passage):
        stated = _cells_in(rows, sentence)
        for (column, cell), span in stated.items() if len(stated) > 1 else ():
            others = sorted({_core(row[column]) for row in rows if column in row} - {_core(cell)})
            options += [(*span, others)] if others else []
    return options


def is_table_row(line: str) -> bool:
    return " | " in line


def asked_cell(line: str, question: str) -> tuple[str, str] | None:
    """The (column, cell) of the row whose column's name alone fits the question best. A cell that it names is a key."""
    asked = terms(question)
    cells = [(name, cell) for name, _, cell in (each.partition(": ") for each in line.split(" | ")) if cell]
    fits = {
        (name, cell): (len(shared), len(shared) / len(terms(name)))
        for name, cell in cells
        if (shared := terms(name) & asked) and not (terms(cell) and terms(cell) <= asked)
    }
    best = [key for key, fit in fits.items() if fit == max(fits.values())]
    return best[0] if is_table_row(line) and len(best) == 1 else None


def from_another_column(sentence: str, line: str, question: str) -> str:
    """Why the sentence is wrong, if it states some other cell of the row and not the one that was asked for."""
    if not (wanted := asked_cell(line, question)):
        return ""
    rows = [_row(line)]
    stated = _cells_in(rows, sentence).keys() - _cells_in(rows, question).keys()
    is_lacking = stated and not terms(_core(wanted[1])) <= terms(sentence)
    return f'the table has "{wanted[1]}" under "{wanted[0]}"' if is_lacking else ""


def _better_row(rows: Sequence[Row], column: str, cell: str, keys: set[tuple[str, str]]) -> Row | None:
    holding = [keys & row.items() for row in rows if row.get(column) == cell]
    best = max((row for row in rows if column in row), key=lambda row: len(keys & row.items()))
    return best if all(fit < keys & best.items() for fit in holding) else None


def _cells_in(rows: Sequence[Row], text: str) -> dict[tuple[str, str], tuple[int, int]]:
    """The (column, cell) pairs that a text states, with their spans. "Pro" is not stated by "Pro Max"."""
    folded = text.lower()
    held = {key for row in rows for key in row.items() if _core(key[1]).lower() in folded}
    spans = {
        key: match.span()
        for key in sorted(held)
        if (match := re.search(rf"(?<![\w.,]){re.escape(_core(key[1]))}(?!\w|[.,]\d)", text, re.IGNORECASE))
    }
    # Words that fit two different cells equally name neither.
    return {
        key: (start, end)
        for key, (start, end) in spans.items()
        if not any(other != key and first <= start and end <= last for other, (first, last) in spans.items())
    }


def _core(cell: str) -> str:
    """A quantity is known by its number, however its unit is written."""
    numbers = _NUMBER.findall(cell)
    return numbers[0] if len(numbers) == 1 and re.match(r"\W?\d", cell) and len(cell.split()) <= 4 else cell


@lru_cache(maxsize=16)
def _tables(passage: str) -> list[list[Row]]:
    """Markdown tables, and rows as the readers write them: "Plan: Basic | Price: 3"."""
    lines = [line.strip() for line in passage.splitlines() if line.strip()]
    tables = [list(group) for is_table, group in groupby(lines, key=lambda line: "|" in line) if is_table]
    return [
        [_row(line) for line, after in zip(table, [*table[1:], ""], strict=True) if _is_row(line, after)]
        for table in tables
    ]


def _is_row(line: str, after: str) -> bool:
    return not (_RULE.fullmatch(line) or _RULE.fullmatch(after))


def _row(line: str) -> Row:
    cells = [cell.strip(" *`").partition(": ") for cell in line.strip("|").split("|")]
    named = ((name, value) if value else (str(index), name) for index, (name, _, value) in enumerate(cells))
    return {column: cell for column, cell in named if terms(cell) - {"no", "yes"}}
