"""Whether verified facts answer their questions and leave others alone, for a run of the sample handbook.

    python benchmarks/fact_answers.py RUN [--split dev] [--answer-score 0 6]

``fact_cases.jsonl`` is model-written. Each fact has a question that it answers, a neighbouring one that the handbook
answers, and the words that a right answer to each must have.
"""

import argparse
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from selfrag.files import read_rows, write_rows
from selfrag.records import Query
from selfrag.run.answerer import Answerer
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--answer-score", type=float, nargs="+", default=[0.0, 6.0])
    options = parser.parse_args()
    cases = list(read_rows(Path(__file__).with_name("fact_cases.jsonl")))
    asked = [case for case in cases if case["split"] == options.split]
    with tempfile.TemporaryDirectory() as scratch:
        run = shutil.copytree(options.run, Path(scratch, "run"))
        write_rows(run / "plugin" / "facts.jsonl", ({"text": case["fact"], "source": "Notice"} for case in cases))
        for score in options.answer_score:
            with closing(Components.of(open_run(RunFolder(run), False, {"facts": {"answer_score": score}}))) as parts:
                parts.indexes.require_current()
                parts.indexes.sync_facts(run / "plugin")
                for kind, wanted in (("question", "says"), ("neighbour", "neighbour_says")):
                    answers = [d.answer.answer for d in Answerer(parts).answer([Query(case[kind]) for case in asked])]
                    pairs = zip(asked, answers, strict=True)
                    missed = [(case[kind], text) for case, text in pairs if case[wanted].lower() not in text.lower()]
                    print(f"facts.answer_score {score}, {kind}: {len(asked) - len(missed)} of {len(asked)} right")
                    print(
                        *(f"  {question} -> {text or '(abstained)'}" for question, text in missed), sep="\n", flush=True
                    )
