"""Self-search against Self-RAG, on recurring questions and on unseen documents.

python benchmarks/memory.py RUN [KEY=VALUE ...]

RUN is one of the domain that recurring.py writes, with self_search.enabled=true.
"""

import sys
from pathlib import Path

from selfrag.commands.strategy_evaluation import StrategyEvaluation
from selfrag.reporting.tables import spread
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.presets import Presets
from selfrag.settings.layers import nest, parse_overrides


def main(run: Path, changes: list[str]) -> None:
    components = Components.of(open_run(RunFolder(run), False, nest(parse_overrides(changes))))
    strategies, test = StrategyEvaluation(components, None, ()), components.run.questions("test")
    for kind, again in (("recurring", True), ("unseen documents", False)):
        comparison = Comparison(
            components, [question for question in test if question.id.startswith("again-") == again]
        )
        comparison.add_self_rag("self-rag-tuned", components.decoder(), Presets(components.run)[None])
        comparison.systems["self-search"], more = strategies.system("self-search", comparison.questions)
        comparison.add_baselines()
        print(f"{kind}: {len(comparison.questions)} questions, {more['from_memory']:.0f}% answered from memory")
        for name, row in comparison.metrics()["systems"].items():
            against = spread(row["versus_tuned"], "+") if "versus_tuned" in row else ""
            costs = [
                spread(row[key], digits=d) if key in row else ""
                for key, d in (("searches_interval", 2), ("cost_interval", 0))
            ]
            print(f"| {name} | {spread(row)} | {against} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
