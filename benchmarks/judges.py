"""Whether a smaller NLI model could be the judge: how often it agrees with the run's own, on a run's real answers.

python benchmarks/judges.py RUN FILE MODEL... [--questions N]
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from selfrag.commands.question_file import read_question_file
from selfrag.evaluation.citations import ENTAILED, citation_scores
from selfrag.evaluation.scoring import Prediction
from selfrag.models.device import tune_process
from selfrag.models.pair_models import Entailment
from selfrag.reporting.tables import markdown
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets


def verdicts(chances: Sequence[float]) -> list[bool]:
    return [chance >= ENTAILED for chance in chances]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("file", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--questions", type=int)
    arguments = parser.parse_args()
    tune_process()
    components = Components.of(run := open_run(locate_run(arguments.run), False, {}))
    questions, preset = read_question_file(arguments.file, run)[: arguments.questions], Presets(run)[None]
    decoded = components.decoder().decode([q.query for q in questions], preset.weights, abstain=False)
    answers, own = [Prediction.of(each.answer) for each in decoded], components.judge()
    asked: dict[str, dict[tuple[str, str], float]] = {"answers in doubt": {}, "citations": {}}

    def recording(kind: str):
        return lambda pairs: (asked[kind].update(zip(pairs, chances := own(pairs), strict=True)), chances)[1]

    replace(components.grader(), judge=recording("answers in doubt")).grade([a.text for a in answers], questions)
    citation_scores(answers[:50], questions[:50], recording("citations"))
    rows = [["the same verdict", *(f"{len(pairs)} {kind}" for kind, pairs in asked.items())]]
    judged = [verdicts(list(pairs.values())) for pairs in asked.values()]
    rows.append(["the judge's commoner verdict, always", *(f"{max(fmean(v), 1 - fmean(v)):.0%}" for v in judged)])
    for name in arguments.models:
        model = Entailment(name, run.settings.device, precision=run.settings.engine.precision)
        theirs = [verdicts(model.probabilities(list(pairs))) for pairs in asked.values()]
        same = [fmean(map(bool.__eq__, *both)) for both in zip(theirs, judged, strict=True)]
        rows.append([f"`{name}`", *(f"{share:.0%}" for share in same)])
    print(markdown(rows))
