"""What a setting does to a run's answers, under the run's own preset and calibration.

python benchmarks/shortcuts.py RUN FILE --set engine.precision=float32 [--questions N]
"""

import argparse
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from selfrag.commands.question_file import read_question_file
from selfrag.evaluation.intervals import interval, resample
from selfrag.models.device import tune_process
from selfrag.reporting.tables import spread
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets
from selfrag.settings.layers import nest, parse_overrides

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("file", type=Path)
    parser.add_argument("--set", action="append", required=True)
    parser.add_argument("--questions", type=int)
    arguments = parser.parse_args()
    tune_process()
    own, changed = (open_run(locate_run(arguments.run), False, nest(parse_overrides(s))) for s in ([], arguments.set))
    questions, answers = read_question_file(arguments.file, own)[: arguments.questions], []
    decoding = nest(parse_overrides(arguments.set)).get("decoding", {})
    for run, preset in ((own, Presets(own)[None]), (changed, Presets(changed, decoding)[None])):
        with closing(Components.of(run)) as components:
            decoded = components.decoder().decode([q.query for q in questions], preset.weights, preset.calibration)
        answers.append([each.answer.answer for each in decoded])
    grader = Components.of(own).grader()
    before, after = (grader.grade(each, questions) for each in answers)
    print(f"the same answer: {sum(map(str.__eq__, *answers))} of {len(questions)}")
    print(f"the same grade: {sum(map(str.__eq__, before, after))}")
    for grade in ("right", "wrong"):
        gains = [(new == grade) - (old == grade) for old, new in zip(before, after, strict=True)]
        print(f"{grade}, with the setting:", spread(asdict(interval(gains, resample(questions, 2000, 0))), "+"))
