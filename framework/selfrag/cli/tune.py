"""``selfrag tune``"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options


def tune(
    run: options.RunName,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real questions to tune and calibrate on. The run keeps them.")
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Trials to add. Default: tune.trials.")] = None,
    objective: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="quality, right, wrong, support, cost and more. Repeatable."),
    ] = None,
    constraint: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help='Such as "support>=90", in quotes. Repeatable.')
    ] = None,
    storage: Annotated[
        str | None, typer.Option(metavar="URL", envvar="SELFRAG_STORAGE", help="Default: SQLite in the run.")
    ] = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Search the trade-off between quality, support and cost on dev, and choose the run's presets."""
    from selfrag.api import Run
    from selfrag.cli.output import say, say_json, say_table, say_wrapped
    from selfrag.reporting.study_tables import legend, presets_table, selection_note
    from selfrag.run.open import locate_run
    from selfrag.settings.layers import parse_overrides

    path = locate_run(run).path
    results = Run(path).tune(
        questions=questions,
        trials=trials,
        objectives=objective or (),
        constraints=constraint or (),
        storage=storage,
        settings=parse_overrides(changes or ()),
        trust_plugin_code=trust,
    )
    if as_json:
        say_json(results)
        return
    dev = f"{results['questions']} {'synthetic ' * results['synthetic']}dev questions"
    say(
        f"{results['trials']:,} trials on {dev}; {results['added']:,} added in "
        f"{results['seconds']:.0f} s, of which {results['model_seconds']:.0f} s was model time."
    )
    bounds = f", with {' and '.join(results['constraints'])}" if results["constraints"] else ""
    say(f"{len(results['front'])} on the Pareto front of {', '.join(results['objectives'])}{bounds}.\n")
    say_table(presets_table(results, results["dev"], results["default"]))
    say()
    say_wrapped(f"{legend(results)} {selection_note(results)}")
    name = shlex.quote(str(path))
    say(f"\nThe report is {results['report']}")
    if questions:
        say(f"Next: selfrag card {name}, to measure the default preset and write the card anew")
    else:
        say(f"Next: selfrag presets {name} --add NAME=TRIAL, or selfrag eval {name} --preset all")
