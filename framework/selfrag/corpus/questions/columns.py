"""Map the columns of a question file to the fields of a question."""

import re
from collections.abc import Mapping, Sequence

from selfrag.corpus.tables.cells import column_key
from selfrag.errors import DataError, suggest

_QUALIFIERS = ("true", "gold", "golden", "expected", "correct", "reference", "ideal", "groundtruth", "text")


def _qualified(*names: str) -> frozenset[str]:
    forms = (form for name in names for word in _QUALIFIERS for form in (word + name, name + word))
    return frozenset((*names, *forms))


# For each field, its names in order of preference. Two columns of the same rank are ambiguous.
_NAMES: dict[str, tuple[frozenset[str], ...]] = {
    "id": (frozenset({"id"}), frozenset({"qid", "questionid", "queryid", "uid"})),
    "question": (
        frozenset({"question"}),
        _qualified("question", "questions", "query", "q", "prompt", "userinput", "userquestion"),
        frozenset({"input", "instruction", "text"}),
    ),
    "answer": (
        frozenset({"answer", "answers"}),
        _qualified("answer", "answers", "a", "response", "output") | {"groundtruth", "groundtruths", "gold"},
        frozenset({"reference", "expected", "target", "label", "completion"}),
    ),
    "doc": (
        frozenset({"doc"}),
        _qualified("doc", "docid", "document", "documentid", "documentname", "sourcedoc", "sourcedocument"),
        _qualified("file", "filename", "filepath", "path", "source", "sourcefile"),
        frozenset({"url", "link"}),
        frozenset({"title"}),
    ),
    "evidence": (
        frozenset({"evidence"}),
        _qualified("evidence", "quote", "excerpt", "snippet", "passage", "supportingtext"),
        _qualified("context", "contexts"),
    ),
    "filter": (frozenset({"filter", "filters"}),),
    "history": (frozenset({"history"}), frozenset({"chathistory", "conversationhistory"})),
    "split": (frozenset({"split"}), frozenset({"datasplit", "datasetsplit", "partition"})),
}
KNOWN_NAMES = frozenset(name for ranks in _NAMES.values() for names in ranks for name in names)
_NUMBERED = ("answer", "evidence")


def find_columns(
    header: Sequence[str], chosen: Mapping[str, str], place: str, *, need_answers: bool
) -> dict[str, list[str]]:
    """Each field's columns: none, one, or several numbered ones. ``chosen`` is ``questions.columns``."""
    keys = {column: column_key(column) for column in header}
    free = {column: key for column, key in keys.items() if key not in set(map(column_key, chosen.values())) - {""}}
    columns = {}
    for field in _NAMES:
        if field in chosen:
            matches = [chosen[field]] if chosen[field] in keys else _named(keys, {column_key(chosen[field])} - {""})
            # A file of questions to ask need not look like the training file.
            if not matches and chosen[field] and not need_answers:
                matches = _recognised(field, keys)
            elif not matches and chosen[field]:
                raise DataError(
                    f'{place}: no column "{chosen[field]}", which questions.columns.{field} names. '
                    f"{suggest(chosen[field], header)}"
                )
        else:
            matches = _recognised(field, free)
        if len(matches) > 1 and not (field in _NUMBERED and _are_numbered(matches)):
            if need_answers or field in ("question", "filter"):
                listed = " and ".join(f'"{column}"' for column in matches)
                raise DataError(
                    f"{place}: the columns {listed} could each be the {field}. "
                    f'Rename or remove one, or set questions.columns.{field} = "{matches[0]}" in domain.toml.'
                )
            matches = []
        columns[field] = matches
    for field in ("question", "answer") if need_answers else ("question",):
        if not columns[field]:
            used = {column for matches in columns.values() for column in matches}
            spare = next((column for column in header if column not in used), "")
            fix = f'Rename it, or set questions.columns.{field} = "{spare[:40]}" in domain.toml.'
            raise DataError(
                f'{place}: no column "{field}" (found: {", ".join(column[:40] for column in header[:20])}). '
                + (fix if spare else "Add it." if field == "question" else "Add it, empty if there is no answer.")
            )
    return columns


def _named(keys: Mapping[str, str], names: set[str] | frozenset[str]) -> list[str]:
    return [column for column, key in keys.items() if key in names]


def _recognised(field: str, keys: Mapping[str, str]) -> list[str]:
    if field in _NUMBERED:
        stems = {column: key.rstrip("0123456789") for column, key in keys.items()}
    else:
        stems = {column: keys.get(_original(column), key) for column, key in keys.items()}
    best, *rest = [matches for names in _NAMES[field] if (matches := _named(stems, names))] or [[]]
    # Where "answer 2" has no first of its own name, a lesser name may be that first.
    if field in _NUMBERED and rest and all(keys[c].removeprefix(stems[c]).lstrip("0") not in ("", "1") for c in best):
        return list(dict.fromkeys([*next((matches for matches in rest if matches != best), []), *best]))
    return best


def _are_numbered(columns: list[str]) -> bool:
    """Whether they are "answer 1", "answer 2" and so on, rather than competing names or one name written twice."""
    keys = [column_key(_original(column) if _original(column) in columns else column) for column in columns]
    return len(set(keys)) == len(keys) and len({key.rstrip("0123456789") for key in keys}) == 1


def _original(column: str) -> str:
    """Undo the " (2)" that a repeated name gets."""
    return re.sub(r" \(\d+\)$", "", column)
