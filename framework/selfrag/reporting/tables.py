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


def is_graded(results: Mapping[str, Any]) -> bool:
    """Metrics that an earlier release stored have no right, wrong and refused."""
    return all("right" in system for system in results["systems"].values())


def questions_line(results: Mapping[str, Any]) -> str:
    """What the tables below it were measured on."""
    counts = f"{results['n']} answerable and {results['unanswerable']} unanswerable"
    if results["synthetic"]:
        return f"{counts} SYNTHETIC questions, which say little about real ones; 95% intervals"
    return f"{counts} questions; 95% intervals"


def results_table(results: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row for each system, from the ``eval`` stage's metrics. Shares are of all questions."""
    if not is_graded(results):
        return metric_table(results)
    systems, rows = results["systems"], []
    for name, system in systems.items():
        row = {"system": name, **_grade_columns(system)}
        if "self-rag-tuned" in systems and set(systems) - set(_USUAL):
            row["right against self-rag-tuned"] = _difference(system, "right_versus_tuned")
        row["median words"] = f"{system['median_words']:.0f}"
        rows.append(row | {METRIC_NAMES[results["metric"]]: spread(system)})
    return with_header(rows)


def answerability_table(results: Mapping[str, Any]) -> list[list[str]]:
    """The answerable and the unanswerable questions apart. Empty unless there are both."""
    return with_header(
        [
            {
                "system": name,
                "answerable: right": f"{system['answerable']['right']:.1f}",
                "wrong": f"{system['answerable']['wrong']:.1f}",
                "refused": spread(system["answerable"]["refused_interval"]),
                "unanswerable: refused": spread(system["unanswerable"]["refused_interval"]),
            }
            for name, system in results["systems"].items()
            if "unanswerable" in system
        ]
    )


def _grade_columns(system: Mapping[str, Any]) -> dict[str, str]:
    return {
        "right": spread(system["right_interval"]),
        "wrong": spread(system["wrong_interval"]),
        "refused": f"{system['refused']:.1f}",
        "right against rag": _difference(system, "right_versus_rag"),
    }


def _difference(system: Mapping[str, Any], key: str) -> str:
    return spread(system[key], "+") if key in system else ""


def metric_table(results: Mapping[str, Any]) -> list[list[str]]:
    """The metrics of published work, on the answerable questions."""
    closed, open_ended = results["metric"] == "accuracy", bool(results["unanswerable"])
    extended = bool(set(results["systems"]) - set(_USUAL))
    rows = []
    for name, system in results["systems"].items():
        row = {"system": name, METRIC_NAMES[results["metric"]]: spread(system)}
        row["against rag"] = _difference(system, "versus_rag")
        if extended:
            row["against self-rag-tuned"] = _difference(system, "versus_tuned")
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
        if is_graded(results):
            row["confidence AUC"] = spread(system["confidence_auc"]) if "confidence_auc" in system else ""
        row["confident half"] = spread(system["confident_half"], "+")
        row["calibration error"] = f"{system['calibration_error']:.3f}" if "calibration_error" in system else ""
        rows.append(row)
    return with_header(rows)


def strategies_table(results: Mapping[str, Any]) -> list[list[str]]:
    """Costs are per question."""
    rows = []
    for name in results["strategies"]:
        system = results["systems"][name]
        row = {"strategy": name, **{grade: f"{system[grade]:.1f}" for grade in ("right", "wrong", "refused")}}
        row[METRIC_NAMES[results["metric"]]] = spread(system)
        row["against rag"] = _difference(system, "versus_rag")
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
    if "confidence_auc" in tuned:
        notes.append(
            '"Confidence AUC" is how often a right answer is more confident than a wrong one, never abstaining.'
        )
    if "judged" in tuned:
        notes.append(f"Citations were judged by {results['judge']}, on {tuned['judged']} answers.")
    return notes


def reflection_table(results: Mapping[str, Any]) -> list[list[str]]:
    metrics = results.get("reflection", {}).items()
    return with_header(
        [
            {
                "own grade": name.replace("_", " ").replace("critics", "the critic's"),
                "AUC": spread(row),
                "cases": str(row["n"]),
            }
            for name, row in metrics
        ]
    )


def reranking_table(results: Mapping[str, Any]) -> list[list[str]]:
    return with_header(
        [
            {
                "gold passage in the top": str(row["k"]),
                "reranked by the critic": spread(row["critic"]),
                "without it": spread(row["before"]),
                "gain": spread(row["gain"], "+"),
            }
            for row in results.get("reranking", ())
        ]
    )


def selection_table(results: Mapping[str, Any]) -> list[list[str]]:
    """The chosen answer, between the first passage's and the best of a question's candidates."""
    if not (selection := results.get("selection")):
        return []
    names = {"first_passage": "first passage", "chosen": "chosen", "best_of_k": f"best of {selection['k']}"}
    metric = METRIC_NAMES[results["metric"]]
    return with_header(
        [
            {
                "candidate": names[name],
                "right": spread(row["right"]),
                "right against the first": _difference(row, "right_versus_first"),
                metric: spread(row["score"]),
                "against the first": _difference(row, "score_versus_first"),
            }
            for name, row in selection["answers"].items()
        ]
    )


def pairwise_table(results: Mapping[str, Any]) -> list[list[str]]:
    """Each selection signal's pairwise accuracy."""
    selection = results.get("selection", {})
    titles = {"right": "right over wrong", "score": f"higher {METRIC_NAMES[results['metric']]} over lower"}
    return with_header(
        [
            {"signal": name} | {title: spread(row[key]) if key in row else "" for key, title in titles.items()}
            for name, row in selection.get("pairwise_accuracy", {}).items()
        ]
    )


def selection_notes(results: Mapping[str, Any]) -> list[str]:
    if not (selection := results.get("selection")):
        return []
    scope = f"Candidates are compared on the {selection['n']} answerable questions, never abstaining."
    if not selection["pairwise_accuracy"]:
        return [f"{scope} No question has a better and a worse one, so no signal can be measured."]
    counts = ("{pairs} pairs in {questions} questions".format_map(each) for each in selection["compared"].values())
    return [
        scope,
        "A signal's figure is how often it ranks the better of two candidates of one question higher; 50 is chance.",
        "It rests on {} by grade, and on {} by score.".format(*counts),
    ]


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


def loss_warning(results: Mapping[str, Any]) -> str:
    """Empty unless real questions show the adapted model behind its untrained base model."""
    systems = results["systems"]
    if results["synthetic"] or "self-rag-tuned" not in systems:
        return ""
    tuned, rag = systems["self-rag-tuned"], systems["rag"]
    if cost := results.get("wrong_cost"):
        behind = cost * (tuned["wrong"] - rag["wrong"]) + tuned["refused"] - rag["refused"] > 1e-9
        ours, theirs = (
            "{right:.1f}% right, {wrong:.1f}% wrong, {refused:.1f}% refused".format_map(s) for s in (tuned, rag)
        )
        figures = f"{ours}, against {theirs}, where a wrong answer costs {cost:g} refusals"
    else:
        behind = tuned["score"] < rag["score"]
        figures = f"{METRIC_NAMES[results['metric']]} {tuned['score']:.1f} against {rag['score']:.1f}"
    if not behind:
        return ""
    return (
        f"On {results['n'] + results['unanswerable']} real questions, the adapted model is behind its untrained base "
        f"model (rag): {figures}. Tune it on other real questions with `selfrag tune RUN --questions FILE`, or answer "
        "with `--strategy one-step` on a run that stops at `--until index`."
    )


def caveats(results: Mapping[str, Any], overlaps: int, *, model_written: bool, older: bool) -> list[str]:
    """What a reader must know before trusting the table."""
    systems = results["systems"]
    prefix, unit = ("right_", " in right answers") if is_graded(results) else ("", "")
    against = {name: row[key] for name, row in systems.items() if (key := f"{prefix}versus_tuned") in row}
    guesses = "majority" in against and against["majority"]["high"] >= 0
    ahead = [name for name, row in against.items() if name in BASELINES and row["low"] > 0]
    gain = systems.get("self-rag-tuned", {}).get(f"{prefix}versus_rag")
    no_dev = results.get("baselines_on_dev", {}).get("rag") == {}
    model_written = model_written and not results.get("users_questions")
    notes = {
        "With no dev questions to choose on, rag has the default prompt and the largest k of eval.rag_k.": no_dev,
        f"The difference from plain RAG{unit}, {gain and spread(gain, '+')}, is within noise.": gain
        and gain["low"] <= 0 <= gain["high"],
        f"It scores clearly below {' and '.join(ahead)}.": ahead,
        "It is not clearly better than always giving the commonest answer. Try a larger generator.model.": guesses,
        "Measured on synthetic questions, which a model wrote from the documents. Real ones are harder.": results[
            "synthetic"
        ],
        "These are in-sample dev figures: it was tuned on these very questions. Expect less on new ones.": results.get(
            "in_sample"
        ),
        f"With fewer than {FEW} answerable questions, the intervals are too narrow to trust.": results["n"] < FEW,
        "Measured on model-written sample data: this shows that the stages work, and not how well.": model_written,
        "These metrics are older than the documents, which have changed since. Run again to measure anew.": older,
        f"{overlaps} questions or documents are in two splits, so these metrics may be too high.": overlaps,
    }
    return [text for text, applies in notes.items() if applies]
