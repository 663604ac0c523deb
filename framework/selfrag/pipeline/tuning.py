"""The ``tune`` stage: the study, its presets and their confidence, all on dev."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.evaluation.scoring import Scorer
from selfrag.files import fingerprint, write_json
from selfrag.pipeline.context import Context
from selfrag.tuning.abstention import fit_abstention
from selfrag.tuning.objectives import Bench
from selfrag.tuning.presets import choose_presets
from selfrag.tuning.store import storing
from selfrag.tuning.study import anchors, run_study

STUDIES = "studies.sqlite3"
PARTS = ("answerable", "correct")


def tune(context: Context, out: Path) -> dict[str, Any]:
    settings, own = context.settings, context.settings.tune
    dev = context.questions("dev", own.questions)
    bench = Bench(context.stored_decoder(), dev, Scorer.of(context.task))
    # The name leaves out the number of trials, so that asking for more continues the study.
    outputs = context.search_version(), context.folder.finished("generator").output
    inputs = dev, settings.answer, settings.decoding, own.objectives, settings.seed
    name = f"weights-{fingerprint(outputs, inputs)}"
    count = max(own.trials, len(anchors(settings.decoding)))
    with storing(context.folder / STUDIES):
        trials = run_study(
            context.folder / STUDIES, name, bench, settings.decoding, own.objectives, count, settings.seed
        )
    presets, choice = choose_presets(trials, bench, settings)
    calibrations = {}
    for preset, params in presets.items():
        calibration, threshold = fit_abstention(bench, settings.decoding.model_copy(update=params), settings)
        # The paper's decoder abstains only where dev shows that some questions have no answer.
        never = preset == "paper" and not settings.decoding.abstain_below and all(q.answers for q in dev)
        presets[preset] = {**params, "abstain_below": 0.0 if never else threshold}
        calibrations[preset] = calibration and {part: asdict(getattr(calibration, part)) for part in PARTS}
    front = [{"params": trial.params, "objectives": trial.objectives} for trial in trials if trial.on_front]
    write_json(out / "front.json", front)
    return {
        "study": name,
        "trials": len(trials),
        "questions": len(dev),
        "synthetic": dev[0].synthetic,
        "front": len(front),
        "presets": presets,
        "calibrations": calibrations,
        "dev": {"configured": bench.measure(settings.decoding).objectives, "accurate": trials[choice.trial].objectives},
        "out_of_bag": {"searched": choice.searched, "anchored": choice.anchored},
    }
