"""Our decoding and training beside the stock ways, on a finished run's model and data.

python benchmarks/speed.py RUN [--json] [--questions N] [--file N] [--rows N] [--pack] [--grouped] [--only PART]

docs/results.md has the method. Training needs the packages of the "dev" extra.
"""

import argparse
import json
from pathlib import Path

from selfrag.models.device import tune_process
from speedup import answering, training

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--questions", type=int, default=24, help="asked one at a time, of every system")
    parser.add_argument("--file", type=int, default=200, help="asked at once, of ours")
    parser.add_argument("--rows", type=int, default=192, help="training rows")
    parser.add_argument("--grouped", action="store_true", help="let the stock trainer group its batches by length")
    parser.add_argument("--pack", action="store_true", help="also time LlamaIndex's pack, on a decoder-only model")
    parser.add_argument("--only", choices=["answering", "training"])
    options = parser.parse_args()
    tune_process()
    results: dict = {"speedup": {}}
    if options.only != "training":
        results["answering"] = answering.measure(options.run, options.questions, options.file, options.pack)
        results["speedup"] |= results["answering"].pop("speedup")
    if options.only != "answering":
        results["training"] = training.measure(options.run, options.rows, options.grouped)
        results["speedup"] |= results["training"].pop("speedup")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        for part, metrics in results.items():
            print(part, *(f"  {name}: {json.dumps(value)}" for name, value in metrics.items()), sep="\n")
