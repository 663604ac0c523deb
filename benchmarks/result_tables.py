"""The tables of docs/results.md by name. Each is made from the runs and the outputs in ``results.py``'s folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import choice
from selfrag.files import read_json
from selfrag.reporting.tables import markdown, spread
from selfrag.run.folder import STUDY_DETAILS, RunFolder

CARDS = {"biomedical": "covid-qa", "legal": "cuad", "support": "e-manual"}  # each bundled domain's run
SEEDS = (1, 2)
BUNDLED = dict(zip(("COVID-QA", "CUAD", "E-Manual"), CARDS.values(), strict=True))
LABELLED = BUNDLED | {"SleepQA": "sleepqa-labelled"}
SEEDED = {"seed 0": LABELLED["SleepQA"]} | {f"seed {seed}": f"sleepqa-seed-{seed}" for seed in SEEDS}
CRITICS = {"retrieve": "Retrieve", "relevance": "IsRel", "support": "IsSup", "utility": "IsUse"}
SIDES = {
    "peer": "plain RAG on llama.cpp",
    "loop": "one `generate` call for each passage",
    "batch": "one `generate` call for all three",
    "rag": "plain RAG with `generate`",
    "file": "one call for each passage, against our answering a file",
}


def printed(name: str, out: Path) -> str:
    text = (out / "outputs" / name).read_text("utf-8").strip()
    return text if text.startswith("|") else "\n".join(f"- {line}" for line in text.splitlines())


def stage(out: Path, run: str, name: str) -> dict[str, Any]:
    return RunFolder(out / "runs" / run).finished(name).metrics


def compared(runs: dict[str, str], out: Path, *, seeds: bool = False) -> str:
    return markdown(choice.table({title: read_json(out / "outputs" / run) for title, run in runs.items()}, seeds))


def setups(out: Path) -> str:
    rows = [["", "generator", "questions", "with lists", "dev MRR: the search, the critic", "minutes to train"]]
    for title, run in LABELLED.items():
        folder, reranking = RunFolder(out / "runs" / run), stage(out, run, "critic")["relevance"].get("reranking")
        rows.append(
            [
                title,
                folder.finished("generator").parsed_settings().generator.model.partition("@")[0],
                f"{stage(out, run, 'annotate')['questions']:,}",
                str(stage(out, run, "generator").get("listwise", {}).get("questions", 0)),
                f"{reranking['before']:.1f} and {reranking['critic']:.1f}" if reranking else "not adapted",
                f"{folder.finished('generator').seconds / 60:.0f}",
            ]
        )
    return markdown(rows)


def critics(out: Path) -> str:
    def cell(run: str, group: str) -> str:
        uses = stage(out, run, "annotate"), stage(out, run, "generator").get("listwise", {})
        found = [each["critics"][group] for each in uses if group in each.get("critics", ())]
        labelled, checked = (sum(use[key] for use in found) for key in ("labelled", "checked"))
        agreed, commonest = (sum(u[key] * u["checked"] for u in found) / checked for key in ("agreement", "majority"))
        return f"{labelled}; {agreed:.0f}% ({commonest:.0f}%)"

    rows = [[name, *(cell(run, group) for run in LABELLED.values())] for group, name in CRITICS.items()]
    return markdown([["labels given; agreement (the commonest label's)", *LABELLED], *rows])


def trade_off(out: Path) -> str:
    rows = [["`w_sup` from 0 to 32, on dev", "answers that change", "citation support", "the answer metric"]]
    for title, run in BUNDLED.items():
        last = read_json(out / "runs" / run / "tune" / STUDY_DETAILS)["by_w_sup"][-1]
        changed = f"{last['changed']} of {stage(out, run, 'tune')['questions']}"
        rows.append([title, changed, *(spread(last["versus"][name], "+") for name in ("support", "quality"))])
    return markdown(rows)


def speed(name: str, out: Path) -> str:
    results, rows = read_json(out / "outputs" / name), [["against", "its seconds a question", "ours", "speed-up"]]
    seconds, intervals = (results["answering"][key] for key in ("seconds_a_question", "interval"))
    for side in filter(seconds.__contains__, SIDES):
        theirs, ours = (seconds["loop"], seconds[side]) if side == "file" else (seconds[side], seconds["ours"])
        ratio = "{:.2f} ({:.2f} to {:.2f})".format(results["speedup"][side], *intervals[side])
        rows.append([SIDES[side], f"{theirs:.2f}", f"{ours:.2f}", ratio])
    return markdown(rows)


TABLES: dict[str, Callable[[Path], str]] = {
    "setups": setups,
    "labelled": partial(compared, LABELLED),
    "seeds": partial(compared, SEEDED, seeds=True),
    "critics": critics,
    "trade-off": trade_off,
    **{name: partial(speed, name) for name in ("speed", "speed-t5")},
    **{n: partial(printed, n) for n in ("folder", "float32", "write-above", "judges", "gate", "ragtruth", "study")},
}
