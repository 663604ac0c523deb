"""The results table as rows of text, for the terminal and the card alike."""

from collections.abc import Mapping, Sequence
from typing import Any

METRIC_NAMES = {"f1": "token F1", "rouge_l": "ROUGE-L", "accuracy": "accuracy", "plugin": "plugin's metric"}


def spread(figure: Mapping[str, float], sign: str = "") -> str:
    return f"{figure['score']:{sign}.1f} ({figure['low']:{sign}.1f} to {figure['high']:{sign}.1f})"


def results_table(results: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row for each system, from the ``eval`` stage's metrics."""
    closed, open_ended = results["metric"] == "accuracy", bool(results["unanswerable"])
    rows = []
    for name, system in results["systems"].items():
        row = {"system": name, METRIC_NAMES[results["metric"]]: spread(system)}
        row["against rag"] = spread(system["versus_rag"], "+") if "versus_rag" in system else ""
        if "macro_f1" in system:
            row["macro-F1"] = f"{system['macro_f1']:.1f}"
        if not closed:
            row["exact match"] = spread(system["exact_match"])
        row["answered"] = f"{system['coverage']:.0f}%"
        if open_ended:
            row["never abstaining"] = f"{system['never_abstaining']:.1f}"
            row["unanswerable refused"] = f"{system['unanswerable_refused']:.0f}%"
        rows.append(row)
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def caveats(results: Mapping[str, Any], overlaps: int, *, model_written: bool, older: bool) -> list[str]:
    """What a reader must know before trusting the table."""
    notes = {
        "Measured on synthetic questions, which a model wrote from the documents. Real ones are harder.": results[
            "synthetic"
        ],
        "Measured on model-written sample data: this shows that the stages work, and not how well.": model_written,
        "These figures are older than the documents, which have changed since. Run again to measure anew.": older,
        f"{overlaps} questions or documents are in two splits, so these figures may be too high.": overlaps,
    }
    return [text for text, applies in notes.items() if applies]
