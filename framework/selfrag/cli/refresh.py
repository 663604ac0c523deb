"""``selfrag refresh``"""

from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def refresh(
    run: options.RunName,
    domain: Annotated[str | None, typer.Option(metavar="FOLDER", help="The run's plugin, if it has moved.")] = None,
    trust: options.Trust = False,
    allow_removal: Annotated[
        bool, typer.Option("--allow-removal", help="Go on even if much of the corpus, or every fact, would go.")
    ] = False,
) -> None:
    """Follow edited, added and deleted documents and facts, with no training."""
    from selfrag.api import Run
    from selfrag.cli.output import say

    done = Run(Path(run)).refresh(domain=domain, trust_plugin_code=trust, allow_removal=allow_removal)
    say(f"Documents of {done.plugin}: {done.documents_changed:,} added or edited, {done.documents_removed:,} removed.")
    say(f"Passages: {done.passages_added:,} added, {done.passages_removed:,} removed. Weights and presets are kept.")
    if done.facts_changed:
        say("The verified facts changed, and answers now follow them.")
    if done.figures_are_older:
        say("The card now marks its metrics as older than the documents. To train and measure anew, use selfrag run.")
