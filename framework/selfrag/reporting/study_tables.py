"""A study's results as rows of text, for the terminal, the report and the card alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from selfrag.decoding.signals import with_default_weights
from selfrag.reporting.tables import METRIC_NAMES, spread, with_header
from selfrag.tokens import GROUPS
from selfrag.tuning.conditions import inactive

_ALWAYS = ("quality", "right", "wrong", "support", "coverage", "refusals", "cost", "searches")
_DIGITS = {"cost": 0, "searches": 2}
_FORBIDDEN = dict(
    zip(
        GROUPS["relevance"] + GROUPS["support"],
        ("irrelevant", "relevant", "full", "partial", "unsupported"),
        strict=True,
    )
)


def metric_text(name: str, value: float) -> str:
    return f"{value:.{_DIGITS.get(name, 1)}f}"


def shown_metrics(summary: Mapping[str, Any]) -> list[str]:
    """The usual metrics, and any other that an objective or a constraint names."""
    shown = {*_ALWAYS, *summary["objectives"], *(bound.split()[0] for bound in summary["constraints"])}
    return [name for name in summary["dev"]["accurate"]["figures"] if name in shown]


def presets_table(summary: Mapping[str, Any], dev: Mapping[str, Any], default: str = "") -> list[list[str]]:
    rows = []
    for name, result in dev.items():
        row = {"preset": name + " (default)" * (name == default), "trial": str(result["trial"])}
        for metric in shown_metrics(summary):
            row[metric] = metric_text(metric, result["figures"][metric]) if result["figures"] else ""
            if metric in ("quality", "support"):
                row[f"{metric}, held out"] = (
                    metric_text(metric, held[metric]) if (held := result.get("held_out")) else ""
                )
        rows.append(row if result["figures"] else row | {"trial": "of another study"})
    return with_header(rows)


def settings_row(params: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, str]:
    """A trial's parameters as text. One with no effect is blank, or left out if it has none in the whole study."""
    row, ignored = {}, inactive(params)
    for name, value in with_default_weights(params).items():
        if name == "forbid":
            row[name] = ", ".join(_FORBIDDEN.get(token, token) for token in value)
        elif name in ignored:
            row[name] = ""
        else:
            row[name] = f"{value:.{3 if name == 'abstain_below' else 2}f}" if isinstance(value, float) else str(value)
    return {name: text for name, text in row.items() if name not in summary.get("no_effect", ())}


def settings_table(presets: Mapping[str, Mapping[str, Any]], summary: Mapping[str, Any]) -> list[list[str]]:
    """A preset that was named in another study may have other parameters than the rest."""
    rows = [{"preset": name} | settings_row(params, summary) for name, params in presets.items()]
    columns = dict.fromkeys((name for row in rows for name in row), "")
    return with_header([columns | row for row in rows])


def trade_off_table(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """The metrics at each ``w_sup``, with their differences from the first."""
    table = []
    for row in rows:
        cells = {"w_sup": f"{row['w_sup']:.3g}", "answers changed": str(row["changed"])}
        for name in filter(row.__contains__, ("support", "quality", "wrong", "coverage", "fluency")):
            cells[name] = metric_text(name, row[name])
            if name in ("support", "quality"):
                interval = row is not rows[0] and row["versus"].get(name)
                cells[f"{name}, change"] = spread(interval, "+") if interval else ""
        table.append(cells)
    return with_header(table)


def cost_note(summary: Mapping[str, Any]) -> str:
    """What a wrong answer was set to cost; empty if the study had no such cost."""
    if not (cost := summary.get("wrong_cost")):
        return ""
    times = {1: "as much as", 2: "twice as much as"}.get(cost, f"{cost:g} times as much as")
    return f"A wrong answer was set to cost {times} a refusal."


def legend(summary: Mapping[str, Any]) -> str:
    support = f" Support is the judge's, on {summary['judged']} questions." if summary["judged"] else ""
    quality = f"Quality is {METRIC_NAMES[summary['metric']]}, and cost is tokens per question."
    if cost := summary.get("wrong_cost"):
        quality = (
            f"{cost_note(summary)} So quality, over all questions, is 100 for a right answer, "
            f"{100 * (1 - 1 / cost):.0f} for a refusal and 0 for a wrong answer. Right and wrong are shares of all "
            "questions, coverage is the share of answerable ones that get an answer, and cost is tokens per question."
        )
    return (
        f"On dev. {quality}{support} "
        '"Held out" is what choosing a preset in this way earns on documents that had no part in the choice.'
        f"{_saving(summary['dev'])}"
    )


def _saving(dev: Mapping[str, Any]) -> str:
    same = dev["fast"]["trial"] == dev["accurate"]["trial"]
    return " Nothing cheaper than accurate was good enough, so fast is the same trial." if same else ""


def selection_note(summary: Mapping[str, Any]) -> str:
    """Why the accurate preset is the best trial, or a default."""
    gain, dev = summary["gain"], summary["dev"]
    best = max(dev, key=lambda name: round(dev[name]["figures"]["quality"], 1))
    if summary["synthetic"] and summary["kept_default"]:
        note = (
            "Synthetic questions echo their passages and flatter the model's own grades, so weights fitted to them "
            "would not carry over. The accurate preset keeps a default setting."
        )
        ahead = f" The {best} preset scores higher here, but only real questions can show that it is better."
        return note + ahead * (best != "accurate")
    if gain is None:
        return "Dev is too small to cross-validate." if summary["kept_default"] else "No default meets the constraints."
    lead = (
        f"Cross-validated by document, the best trial differs in quality from the best default by {spread(gain, '+')}"
    )
    if summary.get("undercut"):
        return (
            f"{lead}. That is no clear gain, but a cheaper trial beats the default on dev, so the accurate preset "
            "takes the best trial."
        )
    if not summary["kept_default"]:
        return f"{lead}, so the accurate preset takes it."
    ahead = f" The lead of the {best} preset on dev may be luck."
    return f"{lead}. That is no clear gain, so the accurate preset keeps the default.{ahead * (best != 'accurate')}"
