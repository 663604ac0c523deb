"""``selfrag merge``"""

from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def merge(
    run: options.RunName,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    gguf: Annotated[bool, typer.Option("--gguf", help="Write DIR/model.gguf, for llama.cpp.")] = False,
) -> None:
    """Write a run's generator as ordinary weights, for a completions server to load."""
    from selfrag.api import Run
    from selfrag.cli.output import say
    from selfrag.run.open import locate_run

    say(str(Run(locate_run(run).path).merge(folder, gguf=gguf)))
