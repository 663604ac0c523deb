"""Plots of a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selfrag.reporting.tables import METRIC_NAMES

# Okabe and Ito's colours, and a shape for each, so that colour is never the only cue.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#B8B8B8"
_PRESETS = {"accurate": ("*", 260), "faithful": ("D", 75), "fast": (">", 105), "balanced": ("P", 105)}
_PRESET_COLOURS = dict(zip(_PRESETS, (ORANGE, GREEN, "#CC79A7", "#E69F00"), strict=True))
_BASELINES = {"paper": "s", "first-passage": "o", "pareto": "^", "geometric": "v"}
_LABELS = {
    "right": "right answers (%)",
    "wrong": "wrong answers (%)",
    "support": "citation support (%)",
    "precision": "citation precision (%)",
    "coverage": "answered (%)",
    "cost": "cost: tokens per question",
    "searches": "searches per question",
    "retrieval_rate": "questions searched for (%)",
}


def study_plots(summary: Mapping[str, Any], details: Mapping[str, Any]) -> dict[str, Figure]:
    cost = summary.get("wrong_cost")
    quality = f"right 100, refused {100 * (1 - 1 / cost):.0f}, wrong 0" if cost else METRIC_NAMES[summary["metric"]]
    labels, swept = {**_LABELS, "quality": f"quality: {quality}"}, details["by_threshold"]
    return {
        "front": _front(summary, details, labels),
        "importances": _importances(details["importances"]),
        **({"retrieval": _retrieval(swept, labels)} if swept else {}),
        "support": _support(details["by_w_sup"]),
    }


def _figure(panels: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(panels, 3)
    rows = -(-panels // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    every = [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
    for axes in every:
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, every


def _front(summary: Mapping[str, Any], details: Mapping[str, Any], labels: Mapping[str, str]) -> Figure:
    """The first objective against each other one. A point of the front links to its row in the report."""
    up, *across = summary["objectives"]
    across = across or ["cost" if up == "quality" else "quality"]
    figure, panels = _figure(len(across), 5.2 if len(across) > 1 else 8, 4.8)
    numbers = set(details["front"])
    front = [trial for trial in details["trials"] if trial["number"] in numbers]
    rest = [trial for trial in details["trials"] if trial["feasible"] and trial["number"] not in numbers]
    for axes, name in zip(panels, across, strict=True):

        def at(trials: Sequence[Mapping[str, Any]], name: str = name) -> tuple[list[float], list[float]]:
            return [trial["figures"][name] for trial in trials], [trial["figures"][up] for trial in trials]

        # Thousands of trials share a few hundred points, and each point drawn makes the page longer.
        x, y = np.unique(np.round(at(rest), 1).reshape(2, -1), axis=1)
        axes.scatter(x, y, s=9, color=GREY, linewidths=0, label="other trials that meet the constraints")
        dots = axes.scatter(*at(front), s=30, color=BLUE, linewidths=0, label="the front")
        dots.set_urls([f"#trial-{trial['number']}" for trial in front])
        for preset, (marker, size) in _PRESETS.items():
            style: dict[str, Any] = {"marker": marker, "s": size, "color": _PRESET_COLOURS[preset], "linewidths": 0.6}
            axes.scatter(*at([summary["dev"][preset]]), edgecolors="white", label=preset, **style)
        for baseline, marker in _BASELINES.items():
            style = {"marker": marker, "s": 150, "facecolors": "none", "edgecolors": "black", "linewidths": 0.9}
            axes.scatter(*at([summary["dev"][baseline]]), label=baseline, **style)
        if up == "quality" and "rag" in summary["baselines"]:
            axes.axhline(summary["baselines"]["rag"], color="black", linestyle=":", linewidth=1, label="plain RAG")
        axes.set(xlabel=labels.get(name, name), ylabel=labels.get(up, up))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _importances(importances: Mapping[str, Mapping[str, float]]) -> Figure:
    figure, panels = _figure(len(importances), 3.5, 3.3)
    for axes, (objective, shares) in zip(panels, importances.items(), strict=True):
        axes.barh(list(shares)[::-1], [100 * share for share in shares.values()][::-1], color=BLUE)
        axes.set(title=objective, xlabel="importance (%)", xlim=(0, 100))
        axes.grid(False, axis="y")
    return figure


def _retrieval(rows: Sequence[Mapping[str, float]], labels: Mapping[str, str]) -> Figure:
    figure, (axes,) = _figure(1, 6.4, 3.6)
    axes.plot([row["retrieval_rate"] for row in rows], [row["quality"] for row in rows], "o-", color=BLUE)
    axes.set(xlabel=labels["retrieval_rate"], ylabel=labels["quality"], xlim=(-3, 103), ylim=(0, None))
    return figure


def _support(rows: Sequence[Mapping[str, float]]) -> Figure:
    shown = {"precision": (_LABELS["precision"], BLUE), "fluency": ("fluency: mean token probability (%)", ORANGE)}
    names = [name for name in shown if name in rows[0]]
    figure, panels = _figure(len(names), 5.2, 3.4)
    for axes, name in zip(panels, names, strict=True):
        values = [row[name] for row in rows]
        axes.plot([f"{row['w_sup']:g}" for row in rows], values, "o-", color=shown[name][1])
        axes.set(xlabel="w_sup", ylabel=shown[name][0], ylim=(max(min(values) - 5, -1), min(max(values) + 5, 101)))
    return figure
