"""``selfrag export``"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def export(
    run: options.RunName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    with_corpus: options.WithCorpus = False,
    merged: options.Merged = False,
    gguf: options.Gguf = False,
    trust: options.Trust = False,
) -> None:
    """Write a run as a folder that stands alone. The documents stay out unless you ask for them."""
    from selfrag.cli.output import say, size_text
    from selfrag.publishing import export as exporting

    done = exporting.export(run, folder, with_corpus=with_corpus, merged=merged, gguf=gguf, trust_plugin_code=trust)
    size, holding = size_text(sum(done.files.values())), "with" if with_corpus else "without"
    say(f"Wrote {len(done.files)} files, {size}, to {done.path}, {holding} the documents.")
    say(
        f'Next: selfrag ask {shlex.quote(str(done.path))} "Your question"'
        + " --index RUN_OR_DOMAIN" * (not with_corpus)
    )
