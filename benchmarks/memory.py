"""Self-search against Self-RAG, on recurring questions and on unseen documents.

python benchmarks/memory.py RUN [KEY=VALUE ...]

RUN is one of the domain that recurring.py writes, with self_search.enabled=true.
"""

import sys
from pathlib import Path

from selfrag.pipeline.comparing import Comparison
from selfrag.pipeline.contest import Contest
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.opening import open_run
from selfrag.pipeline.presets import Presets
from selfrag.reporting.tables import spread
from selfrag.settings.layers import nest, parse_overrides


def main(run: Path, changes: list[str]) -> None:
    context = open_run(RunFolder(run), False, nest(parse_overrides(changes)))
    contest, test = Contest(context, None, ()), context.questions("test")
    for kind, again in (("recurring", True), ("unseen documents", False)):
        comparison = Comparison(context, [question for question in test if question.id.startswith("again-") == again])
        comparison.add_self_rag("self-rag-tuned", context.stored_decoder(), Presets(context)[None])
        comparison.systems["self-search"], more = contest.system("self-search", comparison.questions)
        comparison.add_baselines()
        print(f"{kind}: {len(comparison.questions)} questions, {more['from_memory']:.0f}% answered from memory")
        for name, row in comparison.figures()["systems"].items():
            against = spread(row["versus_tuned"], "+") if "versus_tuned" in row else ""
            costs = [
                spread(row[key], digits=d) if key in row else ""
                for key, d in (("searches_interval", 2), ("cost_interval", 0))
            ]
            print(f"| {name} | {spread(row)} | {against} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
