"""``selfrag compare``"""

from pathlib import Path
from typing import Annotated, Any

import typer

from selfrag.cli import options

SHOWN = 20


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A run folder, an export or a Hub id.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another.")],
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: test questions and held-out feedback.")
    ] = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Ask two runs the same questions, and show the paired difference and the answers that changed."""
    from selfrag.api import Run
    from selfrag.cli.output import say, say_json, say_table, say_wrapped
    from selfrag.reporting.tables import METRIC_NAMES
    from selfrag.run.open import locate_run

    results = Run(locate_run(old).path).compare(new, questions=questions, trust_plugin_code=trust)
    if as_json:
        say_json(results)
        return
    say(f"{results['questions']:,} questions, from {results['old']} to {results['new']}:\n")
    names = {"score": METRIC_NAMES[results["metric"]]}
    rows = [_row(names.get(name, f"{name} %"), row) for name, row in results["differences"].items()]
    say_table([["", "old", "new", "difference", "95% interval"], *rows])
    if results["synthetic"]:
        say("\nSynthetic questions are among them, and are easier than real ones. Give real ones with --questions.")
    changed = results["changed"]
    counts = (f"{sum(row['change'] == kind for row in changed)} {kind}" for kind in ("worse", "better", "same"))
    say(f"\nAnswers that changed: {len(changed):,}" + (f" ({', '.join(counts)})" if changed else ""))
    for row in changed[:SHOWN]:
        say()
        say_wrapped(f"[{row['change']}] {row['question']}")
        say_wrapped(f"gold: {' | '.join(row['gold']) or '(no answer)'}", "    ")
        for side in ("old", "new"):
            say_wrapped(f"{side} ({row[side]['grade']}): {row[side]['answer'] or '(abstained)'}", "    ")
    if len(changed) > SHOWN:
        say(f"\n--json lists the other {len(changed) - SHOWN:,}.")


def _row(name: str, row: dict[str, Any]) -> list[str]:
    gap = row["difference"]
    return [
        name,
        f"{row['old']:.1f}",
        f"{row['new']:.1f}",
        f"{gap['score']:+.1f}",
        "{low:+.1f} to {high:+.1f}".format(**gap),
    ]
