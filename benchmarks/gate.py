"""The retrieval gate, on a run's test questions and on model-written requests whose wordings training lacks.

python benchmarks/gate.py runs/biomedical [--show]
"""

import sys
from pathlib import Path

from selfrag import SelfRAG, tokens
from selfrag.decoding.scores import retrieve_token
from selfrag.metrics import wilson
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets

if __name__ == "__main__":
    run = open_run(locate_run(sys.argv[1]), False, {})
    generator, threshold = Components.of(run).decoder().generator, Presets(run)[None].weights.threshold
    requests, everyday = (
        Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
        for name in ("no_search.txt", "needs_search.txt")
    )
    test = [q.text for q in run.questions("test")]
    for name, texts in (("need no search", requests), ("everyday questions", everyday), ("test", test)):
        modes = [retrieve_token(gate, threshold, has_passage=False) for gate in generator.gates(texts)]
        skipped = modes.count(tokens.NO_RETRIEVAL)
        low, high = wilson(skipped, len(texts))
        print(f"{name}: {skipped} of {len(texts)} skip the search ({low:.0%} to {high:.0%})")
    if "--show" in sys.argv:
        for request, answer in zip(requests, SelfRAG(run).ask_many(requests), strict=True):
            print(f"{request}\n    {answer.answer or '(abstained)'}")
