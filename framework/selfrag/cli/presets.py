"""``selfrag presets``"""

import re
import shlex
from typing import Annotated

import typer

from selfrag.cli import options
from selfrag.errors import SettingsError


def presets(
    run: options.RunName,
    add: Annotated[list[str] | None, typer.Option(metavar="NAME=TRIAL", help="Name a trial. Repeatable.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Forget one that you named.")] = None,
    default: Annotated[str | None, typer.Option(metavar="NAME", help="The preset that ask and the card use.")] = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """List a run's presets, name a trial as one, or choose the default."""
    from selfrag.api import Run
    from selfrag.cli.output import say, say_json, say_table, say_wrapped
    from selfrag.reporting.study_tables import legend, presets_table, settings_table
    from selfrag.run.open import locate_run

    named = {}
    for pair in add or ():
        if not (match := re.fullmatch(r"(.+?) *= *([0-9]{1,9})", pair.strip())):
            raise SettingsError(f'Cannot read --add "{pair}". Write a name and a trial\'s number, as in --add mine=42.')
        named[match[1]] = int(match[2])
    opened = Run(locate_run(run).path)
    listing = opened.presets(add=named, remove=remove or (), default=default, trust_plugin_code=trust)
    if as_json:
        say_json(listing)
        return
    summary = opened.metrics["tune"]
    say_table(presets_table(summary, listing["dev"], listing["default"]))
    say()
    say_table(settings_table(listing["presets"], summary))
    say()
    say_wrapped(legend(summary))
    if default:
        say(f"Next, to measure it on test for the card: selfrag card {shlex.quote(str(opened.path))}")
