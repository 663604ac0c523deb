"""``selfrag eval``"""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from selfrag.cli import options


def evaluate(
    run: options.RunName,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score these in place of test, and list each answer.")
    ] = None,
    preset: options.Preset = None,
    baselines: Annotated[str, typer.Option(metavar="all", help="Also train and score rag-finetuned.")] = "untrained",
    strategies: Annotated[
        str | None, typer.Option(metavar="all|NAME,...", help="Compare these strategies on one table.")
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Weights at zero; always and never search; the best of k.")
    ] = False,
    reflection: Annotated[
        bool, typer.Option("--reflection", help="The AUC of IsRel and IsSup; the best of k; each signal's accuracy.")
    ] = False,
    on: Annotated[str | None, typer.Option(metavar="RUN", help="Use this other run's test set and index.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw risk against coverage.")] = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Score a run beside its baselines: answers, citations, confidence. The run's card is left as it is."""
    from selfrag.api import Run
    from selfrag.cli.output import say, say_json, say_table
    from selfrag.reporting import tables
    from selfrag.run.open import locate_run
    from selfrag.settings.layers import parse_overrides

    results = Run(locate_run(run).path).evaluate(
        questions=questions,
        preset=preset,
        baselines=cast(Any, baselines),
        strategies=strategies or (),
        ablations=ablations,
        reflection=reflection,
        on=on,
        plot=plot,
        settings=parse_overrides(changes or ()),
        trust_plugin_code=trust,
    )
    if as_json:
        say_json(results)
        return
    if warning := tables.loss_warning(results):
        say(f"{warning}\n")
    if questions:
        _list_answers(results)
    say(tables.questions_line(results))
    trained = "self-rag-tuned" in results["systems"]
    if strategies:
        say()
        say_table(tables.strategies_table(results))
        say("\n".join(["", *tables.strategy_notes(results), *results["caveats"]]))
        if (baselines == "untrained" and not (ablations or reflection)) or not trained:
            return
    if trained:
        say(f"self-rag-tuned is the {results['preset']} preset" + (f", with {' '.join(changes)}" if changes else ""))
    else:
        say("This run is not trained, so only the baselines are scored.")
    for table in (
        tables.results_table,
        tables.answerability_table,
        tables.metric_table,
        tables.trust_table,
        tables.reflection_table,
        tables.reranking_table,
        tables.selection_table,
        tables.pairwise_table,
    ):
        if rows := table(results):
            say()
            say_table(rows)
    say()
    for line in (
        *(tables.trust_notes(results) if trained else ()),
        *tables.selection_notes(results),
        *results["caveats"],
    ):
        say(line)


def _list_answers(results: dict[str, Any]) -> None:
    from selfrag.cli.output import say, say_wrapped

    main = ("rag", "rag-finetuned", "self-rag-tuned", *results.get("strategies", ()))
    for number, row in enumerate(results["answers"], 1):
        say_wrapped(f"{number}. {row['question']}")
        say_wrapped(f"gold: {' | '.join(row['gold']) or '(unanswerable)'}", "    ")
        for name, given in row["systems"].items():
            if name in main:
                say_wrapped(f"{name} [{given['grade']}] {given['answer']}", "    ")
        say()
