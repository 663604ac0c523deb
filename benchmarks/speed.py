"""Our decoding and training beside the stock ways and plain RAG on llama.cpp, on a finished run's model and data.

python benchmarks/speed.py RUN [--json] [--questions N] [--from FILE] [--only PART ...]

docs/results.md has the method. It needs the packages of the "dev" extra. A speed-up is their seconds over ours.
"""

import argparse
import json
from pathlib import Path

from selfrag.models.device import tune_process
from speedup import answering, deployed, training

PARTS = ["answering", "deployed", "training"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--questions", type=int, default=24, help="asked one at a time, of every system")
    parser.add_argument("--file", type=int, default=200, help="asked at once, of ours")
    parser.add_argument("--rows", type=int, default=192, help="training rows")
    parser.add_argument("--grouped", action="store_true", help="let the stock trainer group its batches by length")
    parser.add_argument("--pack", action="store_true", help="also time LlamaIndex's pack, on a decoder-only model")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--from", type=Path, dest="source", help="a file of questions, in place of the run's own")
    parser.add_argument("--round", type=int, default=32, help="asked by 16 clients, in each of two rounds")
    options = parser.parse_args()
    tune_process()
    results: dict = {"speedup": {}}
    run, parts = options.run, options.only
    if "answering" in parts:
        results["answering"] = answering.measure(run, options.questions, options.file, options.pack, options.source)
    if "deployed" in parts and answering.has_peer(run):
        results["deployed"] = deployed.measure(run, options.questions, options.round, options.source)
    if "training" in parts:
        results["training"] = training.measure(run, options.rows, options.grouped)
    for part in list(results)[1:]:
        results["speedup"] |= results[part].pop("speedup")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        for part, metrics in results.items():
            print(part, *(f"  {name}: {json.dumps(value)}" for name, value in metrics.items()), sep="\n")
