"""``selfrag run``"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from selfrag.cli import options

if TYPE_CHECKING:
    from selfrag.api import Run


def run(
    domain: options.DomainName,
    data: options.Data = None,
    profile: options.Profile = None,
    out: Annotated[Path | None, typer.Option(metavar="RUN", help="The run folder. Default: runs/DOMAIN.")] = None,
    until: Annotated[str, typer.Option(metavar="STAGE", help="Stop after this stage.")] = "card",
    changes: options.Set = None,
    trust: options.Trust = False,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Retrain an older run with this release's recipe.")
    ] = False,
) -> None:
    """Adapt a model to a domain, or resume doing so.

    The stages are corpus, index, label, critic, annotate, generator, self_search (if enabled), tune, eval and card.
    """
    from selfrag.api import adapt, load_domain
    from selfrag.settings.layers import parse_overrides

    plugin = load_domain(domain, trust_plugin_code=trust)
    done = adapt(
        plugin,
        data=data,
        profile=profile,
        out=out,
        until=until,
        settings=parse_overrides(changes or ()),
        upgrade=upgrade,
    )
    if not done.helped:
        _summarise(done, until, plugin.spec.data[data or plugin.default_data].model_written)


def _summarise(done: "Run", until: str, model_written: bool) -> None:
    from selfrag.cli.output import say, say_table
    from selfrag.reporting.tables import answerability_table, caveats, loss_warning, questions_line, results_table
    from selfrag.run.folder import RunFolder
    from selfrag.stages.registry import STAGES, position

    records = RunFolder(done.path).records()
    reached = [name for name in list(STAGES)[: position(until) + 1] if name in records]
    rows = [["stage", "state", "time", "result"]]
    for name in reached:
        minutes, seconds = divmod(round(records[name].seconds), 60)
        state = "done" if name in done.ran else "up to date"
        rows.append([name, state, f"{minutes}:{seconds:02}", STAGES[name].summary(records[name].metrics)])
    results = records["eval"].metrics if "eval" in reached else None
    if results and (warning := loss_warning(results)):
        say(f"\n{warning}")
    say()
    say_table(rows)
    if results:
        say(f"\n{questions_line(results)}")
        for table in filter(None, (results_table(results), answerability_table(results))):
            say()
            say_table(table)
        for caveat in caveats(results, records["corpus"].metrics["overlap"], model_written=model_written, older=False):
            say(caveat)
        if results["synthetic"]:
            say(f"To measure it on real questions: selfrag eval {shlex.quote(str(done.path))} --questions FILE")
    say(f"\nThe run is in {done.path}" + (f", and its card is {done.path / 'README.md'}." if until == "card" else "."))
    if until != "card":
        say("Next: repeat the command without --until.")
    if until == "index":
        say(f'Or, with no training: selfrag ask {shlex.quote(str(done.path))} "Your question" --strategy crag')
    if "generator" in reached:
        say(f'Next: selfrag ask {shlex.quote(str(done.path))} "Your question"')
