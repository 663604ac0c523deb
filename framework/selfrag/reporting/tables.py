"""The results as rows of text, for the terminal and the card alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

METRIC_NAMES = {"f1": "token F1", "rouge_l": "ROUGE-L", "accuracy": "accuracy", "plugin": "plugin's metric"}
FEW = 10
BASELINES = ("closed-book", "rag", "rag-finetuned", "top-passage", "majority")
_USUAL = ("closed-book", "rag", "top-passage", "majority", "self-rag", "self-rag-tuned")


def spread(interval: Mapping[str, float], sign: str = "", digits: int = 1) -> str:
    """A score with its confidence interval."""
    return "{} ({} to {})".format(*(f"{interval[key]:{sign}.{digits}f}" for key in ("score", "low", "high")))


def results_table(results: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row for each system, from the ``eval`` stage's metrics."""
    closed, open_ended = results["metric"] == "accuracy", bool(results["unanswerable"])
    extended = bool(set(results["systems"]) - set(_USUAL))
    rows = []
    for name, system in results["systems"].items():
        row = {"system": name, METRIC_NAMES[results["metric"]]: spread(system)}
        row["against rag"] = spread(system["versus_rag"], "+") if "versus_rag" in system else ""
        if extended:
            row["against self-rag-tuned"] = spread(system["versus_tuned"], "+") if "versus_tuned" in system else ""
        if "macro_f1" in system:
            row["macro-F1"] = f"{system['macro_f1']:.1f}"
        if not closed:
            row["exact match"] = spread(system["exact_match"])
        row["answered"] = f"{system['coverage']:.0f}%"
        if open_ended:
            row["never abstaining"] = f"{system['never_abstaining']:.1f}"
            row["unanswerable refused"] = f"{system['unanswerable_refused']:.0f}% of {results['unanswerable']}"
        rows.append(row)
    return with_header(rows)


def trust_table(results: Mapping[str, Any]) -> list[list[str]]:
    """Each system's retrieval rate, citation precision and recall, and calibration."""
    rows = []
    for name, system in results["systems"].items():
        row = {"system": name, "searched": f"{system['retrieval_rate']:.0f}%"}
        if any(name.startswith("preset ") for name in results["systems"]):
            row["tokens"] = f"{system['cost']:.0f}" if "cost" in system else ""
        for key in ("citation_precision", "citation_recall") if "judge" in results else ():
            row[key.replace("_", " ")] = spread(system[key]) if key in system else ""
        row["confident half"] = spread(system["confident_half"], "+")
        row["calibration error"] = f"{system['calibration_error']:.3f}" if "calibration_error" in system else ""
        rows.append(row)
    return with_header(rows)


def strategies_table(results: Mapping[str, Any]) -> list[list[str]]:
    """Costs are per question."""
    rows = []
    for name in results["strategies"]:
        system = results["systems"][name]
        row = {"strategy": name, METRIC_NAMES[results["metric"]]: spread(system)}
        row["against rag"] = spread(system["versus_rag"], "+") if "versus_rag" in system else ""
        if "judge" in results:
            row["citation support"] = spread(system["citation_recall"], digits=0) if "judged" in system else ""
        row["searches"] = spread(system["searches_interval"])
        row["tokens"] = spread(system["cost_interval"], digits=0)
        if "latency_ms" in system:
            row["latency, ms"] = spread(system["latency_ms"], digits=0)
        rows.append(row)
    return with_header(rows)


def strategy_notes(results: Mapping[str, Any]) -> list[str]:
    systems, notes = results["systems"], []
    for name in results["strategies"]:
        if chosen := systems[name].get("thresholds"):
            notes.append(f"{name}: {', '.join(f'{key} = {value:.3g}' for key, value in chosen.items())}")
    if "refrag" in systems:
        notes.append(f"refrag against its own drafts: {spread(systems['refrag']['versus_drafts'], '+')}")
    if "self-search" in systems:
        notes.append(f"self-search answered {systems['self-search']['from_memory']:.0f}% from memory")
    return notes


def trust_notes(results: Mapping[str, Any]) -> list[str]:
    tuned = results["systems"]["self-rag-tuned"]
    chance = tuned["calibration_error_by_chance"]
    notes = [
        '"Confident half" is how far the most confident half of the answers scores above all of them.',
        f"With so few questions, chance alone gives a calibration error of {chance:.3f}.",
    ]
    if "judged" in tuned:
        notes.append(f"Citations were judged by {results['judge']}, on {tuned['judged']} answers.")
    return notes


def reflection_table(results: Mapping[str, Any]) -> list[list[str]]:
    metrics = results.get("reflection", {}).items()
    return with_header(
        [{"own grade": name.replace("_", " "), "AUC": spread(row), "cases": str(row["n"])} for name, row in metrics]
    )


def weak_critics(agreements: Mapping[str, Any], groups: Iterable[str]) -> list[str]:
    return [
        f"The {group} critic is not clearly better than its commonest label, so do not rely on its predicted labels."
        for group in groups
        if agreements[group]["low"] <= agreements[group]["majority"]
    ]


def with_header(rows: Sequence[Mapping[str, str]]) -> list[list[str]]:
    return [list(rows[0]), *([row[column] for column in rows[0]] for row in rows)] if rows else []


def markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def caveats(results: Mapping[str, Any], overlaps: int, *, model_written: bool, older: bool) -> list[str]:
    """What a reader must know before trusting the table."""
    systems = results["systems"]
    against = {name: row["versus_tuned"] for name, row in systems.items() if "versus_tuned" in row}
    guesses = "majority" in against and against["majority"]["high"] >= 0
    ahead = [name for name, row in against.items() if name in BASELINES and row["low"] > 0]
    gain = systems.get("self-rag-tuned", {}).get("versus_rag")
    notes = {
        f"The difference from plain RAG, {gain and spread(gain, '+')}, is within noise.": gain
        and gain["low"] <= 0 <= gain["high"],
        f"It scores clearly below {' and '.join(ahead)}.": ahead,
        "It is not clearly better than always giving the commonest answer. Try a larger generator.model.": guesses,
        "Measured on synthetic questions, which a model wrote from the documents. Real ones are harder.": results[
            "synthetic"
        ],
        f"With fewer than {FEW} answerable questions, the intervals are too narrow to trust.": results["n"] < FEW,
        "Measured on model-written sample data: this shows that the stages work, and not how well.": model_written,
        "These metrics are older than the documents, which have changed since. Run again to measure anew.": older,
        f"{overlaps} questions or documents are in two splits, so these metrics may be too high.": overlaps,
    }
    return [text for text, applies in notes.items() if applies]
