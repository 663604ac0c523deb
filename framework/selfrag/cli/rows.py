"""``selfrag rows``"""

from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def rows(run: options.RunName, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a run's critic and generator rows in the released Self-RAG formats."""
    from selfrag.api import Run
    from selfrag.cli.output import say
    from selfrag.run.open import locate_run

    for path in Run(locate_run(run).path).export_rows(folder):
        say(str(path))
