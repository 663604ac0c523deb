"""Plots of a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selfrag.reporting.tables import METRIC_NAMES

# Okabe and Ito's colours, and a shape for each, so that colour is never the only cue.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#B8B8B8"
_PRESETS = {"accurate": ("*", 620), "faithful": ("D", 130), "fast": (">", 240), "balanced": ("P", 240)}
_PRESET_COLOURS = dict(zip(_PRESETS, (ORANGE, GREEN, "#CC79A7", "#E69F00"), strict=True))
_BASELINES = {"paper": "s", "first-passage": "o", "pareto": "^", "geometric": "v"}
_LABELS = {
    "right": "right answers (%)",
    "wrong": "wrong answers (%)",
    "support": "citation support (%)",
    "precision": "citation precision (%)",
    "evidence": "answers that cite gold evidence (%)",
    "fluency": "fluency: mean token probability (%)",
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
        "importances": _effects(details["effects"]),
        **({"retrieval": _retrieval(swept, labels)} if swept else {}),
        "support": _trade_off(details["by_w_sup"], details["varied_from"]["w_sup"], labels),
    }


def _figure(panels: int, width: float, height: float, columns: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(panels, columns)
    rows = -(-panels // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    every = [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
    for axes in every:
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, every


def _front(summary: Mapping[str, Any], details: Mapping[str, Any], labels: Mapping[str, str]) -> Figure:
    """The first objective against each other one. Dots link to their rows in the report, so no mark lies over one."""
    up, *across = summary["objectives"]
    across = across or ["cost" if up == "quality" else "quality"]
    figure, panels = _figure(len(across), {1: 8, 2: 5.2}.get(len(across), 4.0), 4.8)
    numbers = set(details["front"])
    # Where dots coincide, the one on top is that of the first preset.
    places = {result["trial"]: -place for place, result in reversed(list(enumerate(summary["dev"].values())))}
    linked = [trial for trial in details["trials"] if trial["number"] in {*numbers, *places}]
    linked.sort(key=lambda trial: places.get(trial["number"], -np.inf))
    colours = [BLUE if trial["number"] in numbers else "black" for trial in linked]
    rest = [trial for trial in details["trials"] if trial["feasible"] and trial["number"] not in numbers]
    others = "other trials" + " that meet the constraints" * bool(summary["constraints"])
    for axes, name in zip(panels, across, strict=True):

        def at(trials: Sequence[Mapping[str, Any]], name: str = name) -> tuple[list[float], list[float]]:
            return [trial["figures"][name] for trial in trials], [trial["figures"][up] for trial in trials]

        # Thousands of trials share a few hundred points, and each point drawn makes the page longer.
        x, y = np.unique(np.round(at(rest), 1).reshape(2, -1), axis=1)
        axes.scatter(x, y, s=9, color=GREY, linewidths=0, label=others)
        axes.scatter([], [], s=30, color=BLUE, linewidths=0, label="the front")
        axes.scatter([], [], s=30, color="black", linewidths=0, label="a preset off the front")
        dots = axes.scatter(*at(linked), s=30, color=colours, edgecolors="white", linewidths=0.4, zorder=4)
        dots.set_urls([f"#trial-{trial['number']}" for trial in linked])
        for preset, (marker, size) in (_PRESETS | {name: (m, 150) for name, m in _BASELINES.items()}).items():
            colour, width = (_PRESET_COLOURS[preset], 1.8) if preset in _PRESETS else ("black", 0.7)
            style: dict[str, Any] = {"marker": marker, "s": size, "edgecolors": colour, "linewidths": width}
            mark = axes.scatter(*at([summary["dev"][preset]]), facecolors="none", label=preset, **style)
            mark.set_urls([f"#trial-{summary['dev'][preset]['trial']}"])
        axes.margins(0.08)
        if up == "quality" and "rag" in summary["baselines"]:
            axes.axhline(summary["baselines"]["rag"], color="black", linestyle=":", linewidth=1, label="plain RAG")
        axes.set(xlabel=labels.get(name, name), ylabel=labels.get(up, up))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, markerscale=0.7
    )
    return figure


def _effects(effects: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    settings = len(next(iter(effects.values())))
    figure, panels = _figure(len(effects), 2.9, 1.0 + 0.24 * settings, columns=4)
    for axes, (objective, ranges) in zip(panels, effects.items(), strict=True):
        lows, highs = np.array(list(ranges.values())).T
        axes.barh(list(ranges), highs - lows, left=lows, color=BLUE)
        axes.axvline(0, color="black", linewidth=0.8)
        reach = 1.08 * max(-lows.min(), highs.max(), 1.0)
        unit = {"cost": "tokens", "searches": "searches"}.get(objective, "points")
        axes.set(title=objective, xlabel=f"change, in {unit}", xlim=(-reach, reach))
        axes.invert_yaxis()
        axes.grid(False, axis="y")
    return figure


def _retrieval(rows: Sequence[Mapping[str, float]], labels: Mapping[str, str]) -> Figure:
    figure, (axes,) = _figure(1, 6.4, 3.6)
    axes.plot([row["retrieval_rate"] for row in rows], [row["quality"] for row in rows], "o-", color=BLUE)
    axes.set(xlabel=labels["retrieval_rate"], ylabel=labels["quality"], xlim=(-3, 103), ylim=(0, None))
    return figure


def _trade_off(rows: Sequence[Mapping[str, Any]], chosen: float, labels: Mapping[str, str]) -> Figure:
    """A band is the interval of the paired difference from the first row."""
    citations = [name for name in ("support", "evidence") if name in rows[0]][:1]
    figure, panels = _figure(len(citations) + 2, 4.0, 3.5)
    ticks = [f"{row['w_sup']:.3g}" for row in rows]
    for axes, name, colour in zip(
        panels[::-1], ("fluency", "quality", *citations), (GREEN, ORANGE, BLUE), strict=False
    ):
        values = [row[name] for row in rows]
        axes.plot(values, "o-", color=colour)
        if all(name in row["versus"] for row in rows):
            low, high = ([values[0] + row["versus"][name][end] for row in rows] for end in ("low", "high"))
            axes.fill_between(range(len(rows)), low, high, color=colour, alpha=0.15, linewidth=0)
            values = [*values, *low, *high]
        axes.axvline([row["w_sup"] for row in rows].index(chosen), color="black", linestyle=":", linewidth=1)
        axes.set_xticks(range(len(rows)), ticks)
        axes.set(xlabel="w_sup", ylabel=labels[name], ylim=(max(min(values) - 3, -1), min(max(values) + 3, 101)))
    return figure
