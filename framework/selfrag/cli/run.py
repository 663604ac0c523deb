"""``selfrag run``"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
) -> None:
    """Adapt a model to a domain, or resume doing so.

    The stages are corpus, index, label, critic, annotate, generator, self_search (if enabled), tune, eval and card.
    """
    from selfrag.api import adapt, load_domain
    from selfrag.settings.layers import parse_overrides

    plugin = load_domain(domain, trust_plugin_code=trust)
    done = adapt(plugin, data=data, profile=profile, out=out, until=until, settings=parse_overrides(changes or ()))
    if not done.helped:
        _summarise(done, until, plugin.spec.data[data or plugin.default_data].model_written)


def _summarise(done: "Run", until: str, model_written: bool) -> None:
    from selfrag.cli.output import say, say_table
    from selfrag.pipeline.folder import STAGES, RunFolder
    from selfrag.reporting.tables import caveats, results_table

    records = RunFolder(done.path).records()
    reached = [name for name in STAGES[: STAGES.index(until) + 1] if name in records]
    rows = [["stage", "state", "time", "result"]]
    for name in reached:
        minutes, seconds = divmod(round(records[name].seconds), 60)
        state = "done" if name in done.ran else "up to date"
        rows.append([name, state, f"{minutes}:{seconds:02}", _result(name, records[name].metrics)])
    say()
    say_table(rows)
    if "eval" in reached:
        say()
        say_table(results_table(records["eval"].metrics))
        for caveat in caveats(
            records["eval"].metrics, records["corpus"].metrics["overlap"], model_written=model_written, older=False
        ):
            say(caveat)
    say(f"\nThe run is in {done.path}" + (f", and its card is {done.path / 'README.md'}." if until == "card" else "."))
    if until != "card":
        say("Next: repeat the command without --until.")
    if until == "index":
        say(f'Or, with no training: selfrag ask {shlex.quote(str(done.path))} "Your question" --strategy crag')
    if "generator" in reached:
        say(f'Next: selfrag ask {shlex.quote(str(done.path))} "Your question"')


def _result(stage: str, m: dict[str, Any]) -> str:
    match stage:
        case "label" | "critic" | "annotate" | "generator" if not m.keys() - {"written_questions", "family"}:
            return "nothing to train"
        case "corpus":
            splits = ", ".join(f"{count} {split}" for split, count in m["questions"].items())
            skipped = f"; {m['skipped']} unreadable" if m["skipped"] else ""
            return f"{m['documents']:,} documents, {m['passages']:,} passages; questions: {splits}{skipped}"
        case "index":
            return f"{m['added']:,} passages added, {m['removed']:,} removed"
        case "label":
            written = sum(m["written_questions"].values())
            return f"{m['labels']:,} labels" + (f"; {written} questions written" if written else "")
        case "critic":
            return "agreement: " + ", ".join(f"{group} {found['agreement']:.0f}%" for group, found in m.items())
        case "annotate":
            return f"{m['texts']:,} texts from {m['questions']:,} questions"
        case "generator":
            return f"{m['steps']} steps, loss {m['first_loss']:.2f} to {m['last_loss']:.2f}"
        case "self_search":
            before, after = (m["dev"]["reward"][side]["score"] for side in ("warm_start", "grpo"))
            return f"dev reward {before:.0f} to {after:.0f}; {m['right']} of {m['dev_questions']} right from memory"
        case "tune":
            return f"{m['trials']} trials, {m['front']} on the Pareto front"
        case "eval":
            return f"{m['n'] + m['unanswerable']} test questions; 95% intervals below"
    return "README.md"
