"""A study's report: one page that needs no network, its plots as PNG, and its trials as CSV."""

import csv
import io
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from selfrag.files import write_text
from selfrag.reporting.study_advice import RECOMMENDED, definitions_table, recommendation
from selfrag.reporting.study_plots import study_plots
from selfrag.reporting.study_tables import (
    legend,
    metric_text,
    presets_table,
    selection_note,
    settings_row,
    settings_table,
    shown_metrics,
    trade_off_table,
)
from selfrag.reporting.tables import with_header

REPORT = "report.html"


def write_report(title: str, summary: Mapping[str, Any], details: Mapping[str, Any], folder: Path) -> None:
    plots = {}
    for name, figure in study_plots(summary, details).items():
        figure.savefig(folder / f"{name}.png", dpi=130)
        figure.set_layout_engine("none")
        plots[name] = _inline(name, figure)
    trials = {trial["number"]: trial for trial in details["trials"]}
    front = [
        {
            "trial": str(number),
            "preset": ", ".join(_presets_of(number, summary)),
            "on the front": "yes" if number in details["front"] else "no",
            **{name: metric_text(name, trials[number]["figures"][name]) for name in shown_metrics(summary)},
            **settings_row(trials[number]["params"], summary),
        }
        for number in dict.fromkeys([*(result["trial"] for result in summary["dev"].values()), *details["front"]])
    ]
    template = files(__package__).joinpath("study.html.jinja").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(template).render(
        title=title,
        study=summary,
        plots=plots,
        on_dev=presets_table(summary, summary["dev"]),
        settings=settings_table(summary["presets"], summary),
        recommended=RECOMMENDED,
        recommendation=recommendation(summary),
        definitions=definitions_table(summary),
        varied_from=details["varied_from"],
        trade_off=trade_off_table(details["by_w_sup"]),
        w_sup_changes=max(row["changed"] for row in details["by_w_sup"]),
        front=with_header(front),
        legend=legend(summary),
        selection_note=selection_note(summary),
        changes=details["changes"],
    )
    write_text(folder / REPORT, page)
    write_text(folder / "trials.csv", _csv(summary, details))


def _presets_of(number: int, summary: Mapping[str, Any]) -> list[str]:
    return [name for name, result in summary["dev"].items() if result["trial"] == number]


def _inline(name: str, figure: Figure) -> Markup:
    """The same figure gives the same text. Matplotlib escapes what it draws."""
    buffer = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue().replace(' target="_blank"', "")
    return Markup(re.sub(r'(<a xlink:href="#trial-(\d+)">)', r"\1<title>trial \2</title>", svg[svg.index("<svg") :]))


def _csv(summary: Mapping[str, Any], details: Mapping[str, Any]) -> str:
    """No cell holds a user's text, so none can be read as a formula."""
    front = set(details["front"])
    rows = [
        {
            "trial": trial["number"],
            "feasible": trial["feasible"],
            "on_front": trial["number"] in front,
            "presets": " ".join(_presets_of(trial["number"], summary)),
            **{name: round(value, 4) for name, value in trial["figures"].items()},
            **{name: " ".join(value) if name == "forbid" else value for name, value in trial["params"].items()},
        }
        for trial in details["trials"]
    ]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()
