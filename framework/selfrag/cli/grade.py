"""``selfrag grade``"""

from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def grade(
    run: options.RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rows of question (optional), passage and answer.")],
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Label any system's answers with the critic."""
    from selfrag.api import Run
    from selfrag.cli.output import marked, say, say_json, say_wrapped
    from selfrag.run.open import locate_run
    from selfrag.tokens import FULLY

    grades = Run(locate_run(run).path).grade(file, trust_plugin_code=trust)
    if as_json:
        say_json(grades)
        return
    for number, graded in enumerate(grades, 1):
        say(
            f"{graded.get('id', number)}. "
            + ", ".join(f"{label} {graded[group]:.2f}" for group, label in graded["labels"].items())
        )
        for sentence in graded["sentences"]:
            rules = f" ({'; '.join(sentence['broken_rules'])})" if sentence["broken_rules"] else ""
            text = marked(sentence["text"], [(mark["start"], mark["end"]) for mark in sentence["marks"]])
            say_wrapped(f"{text} {sentence['label']}{rules}", "   | ")
    supported = sum(graded["labels"]["support"] == FULLY for graded in grades)
    say(f"\n{supported} of {len(grades)} answers are fully supported.")
