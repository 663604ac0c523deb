"""The row formats of the released Self-RAG data, for critic and generator."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from selfrag import tokens
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.records import Case, Passage
from selfrag.segments import Annotated, Step
from selfrag.tokens import GROUPS, Group

_FIELDS = {
    "Task instruction": "instruction",
    "Preceding sentences": "preceding",
    "Output": "sentence",
    "Evidence": "passage",
}
_FIELD = re.compile(rf"(?:^|\n)({'|'.join(_FIELDS)}): ?")
_INSTRUCTIONS: dict[Group, str] = {
    "retrieve": "Say whether what comes next needs a new search, no evidence, or the evidence in hand.",
    "relevance": "Say whether the evidence helps with the task.",
    "support": "Say how much of the output the evidence backs.",
    "utility": "Grade how useful the output is for the task.",
}
# "groudness" is how the released rows spell it.
_TASKS: dict[Group, str] = {"retrieve": "retrieval", "relevance": "relevance", "support": "groudness"}
_TOKEN = re.compile(f"({'|'.join(map(re.escape, (*tokens.ALL_TOKENS, '</s>', '<s>', '<pad>')))})")


def critic_prompt(case: Case) -> tuple[str, str]:
    """A critic row's ``instruction`` and ``input``."""
    order = ["Task instruction", "Preceding sentences", "Output", "Evidence"]
    if case.group == "retrieve":
        order[2:] = ["Evidence", "Output"]
    values = {name: _FIELD.sub(r" \1: ", getattr(case, _FIELDS[name])).strip() for name in order}
    lines = [f"{name}: {value}" for name, value in values.items() if value or name == order[0]]
    return f"{_INSTRUCTIONS[case.group]} Reply with one of {', '.join(GROUPS[case.group])}.", "\n".join(lines)


def critic_row(case: Case, label: str) -> dict[str, str]:
    """A labelled case as a row of the released critic training data."""
    instruction, text = critic_prompt(case)
    task = "multi_retrieval" if case.group == "retrieve" and case.sentence else _TASKS.get(case.group, case.group)
    return {"instruction": instruction, "input": _escape_tokens(text), "output": label, "task": task}


def case_from_input(group: Group, text: str, place: str) -> Case:
    """Parse the ``input`` of a released critic row. ``place`` names the row in an error."""
    _, *parts = _FIELD.split(text)
    fields: dict[str, Any] = {}
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        key = _FIELDS[name]
        fields[key] = f"{fields[key]}\n{name}: {value}" if key in fields else value
    if "instruction" not in fields:
        raise DataError(f'{place}: the input has no line that starts with "Task instruction:". Add it.')
    return Case(group, **{key: value.strip() for key, value in fields.items()})


def generator_row(row: Annotated, data_name: str) -> dict[str, str]:
    """An annotated example as a row of the released generator training data.

    Other tools read a reflection token's string as that token wherever it occurs, so in users' text it gets round
    brackets.
    """
    steps = [
        replace(s, text=_escape_tokens(s.text), passage=s.passage and _escape_passage(s.passage)) for s in row.steps
    ]
    instruction, _, given = _escape_tokens(row.instruction).partition(tokens.PROMPT_INPUT)
    output = replace(row, steps=tuple(steps)).wire()
    return {"instruction": instruction, "input": given, "output": output, "id": row.id, "dataset_name": data_name}


def annotated_from_released(row: Mapping[str, Any], place: str) -> Annotated:
    """Parse a released generator row into segments. ``place`` names the row in an error."""
    if not all(isinstance(row.get(key), str) and row[key].strip() for key in ("instruction", "output")):
        raise DataError(f'{place}: a generator row needs the texts "instruction" and "output". Add them.')
    steps: list[Step] = []
    utility, in_passage = None, False
    for part in _TOKEN.split(row["output"]):
        if part in (tokens.PARAGRAPH_OPEN, tokens.PARAGRAPH_CLOSE):
            in_passage = part == tokens.PARAGRAPH_OPEN
        elif part in GROUPS["retrieve"]:
            steps.append(Step(part, "", steps[-1].passage if steps and part == tokens.CONTINUE else None))
        elif part in tokens.UTILITY:
            utility = part
        elif part.strip() and part not in ("</s>", "<s>", "<pad>"):
            if not steps and (in_passage or part in tokens.ALL_TOKENS or part == row["output"]):
                raise DataError(f"{place}: the output must start with one of {', '.join(GROUPS['retrieve'])}.")
            # The authors' rows leave the token out before an opening that needs no evidence, as in "Sure![Retrieval]".
            steps = steps or [Step(tokens.NO_RETRIEVAL, "")]
            steps[-1] = _with(steps[-1], part, in_passage)
    if in_passage or not steps or any(s.mode == tokens.RETRIEVAL and not (s.passage and s.relevance) for s in steps):
        raise DataError(f"{place}: each [Retrieval] needs <paragraph>, a passage, </paragraph> and an IsRel token.")
    instruction = row["instruction"] + (f"{tokens.PROMPT_INPUT}{row['input']}" if row.get("input") else "")
    return Annotated(str(row.get("id") or place), instruction, tuple(steps), utility)


def _with(step: Step, part: str, in_passage: bool) -> Step:
    if in_passage:
        title, _, text = part.partition("\n") if "\n" in part else ("", "", part)
        return replace(step, passage=Passage(fingerprint(part), "", title, text))
    if part in GROUPS["relevance"]:
        return replace(step, relevance=part)
    if part in GROUPS["support"]:
        return replace(step, support=part)
    return replace(step, text=f"{step.text} {part.strip()}".strip())


def _escape_tokens(text: str) -> str:
    return _TOKEN.sub(lambda match: f"({match[0][1:-1]})", text)


def _escape_passage(passage: Passage) -> Passage:
    return replace(passage, title=_escape_tokens(passage.heading), section=None, text=_escape_tokens(passage.text))
