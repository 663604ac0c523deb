"""How often the gold document is among the top 5 passages, over all of a domain's real questions.

python benchmarks/gold_documents.py DOMAIN [--set KEY=VALUE ...]
"""

import argparse

from selfrag import load_domain
from selfrag.commands.domain_index import indexed
from selfrag.metrics import wilson
from selfrag.records import SPLITS, Query
from selfrag.settings.layers import parse_overrides

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--split", action="append", choices=SPLITS)
    arguments = parser.parse_args()
    with indexed(load_domain(arguments.domain).task(None, "laptop", parse_overrides(arguments.set))) as components:
        questions = [q for q in components.run.corpus.questions() if q.doc and q.split in (arguments.split or SPLITS)]
        results = components.indexes.retriever().retrieve([Query(q.text, q.filter) for q in questions], 5)
    outcomes = [
        (q.split, any(hit.passage.doc == q.doc for hit in hits)) for q, hits in zip(questions, results, strict=True)
    ]
    for name in (*SPLITS, "all"):
        if rows := [is_hit for split, is_hit in outcomes if name in (split, "all")]:
            low, high = wilson(sum(rows), len(rows))
            print(f"{name}: {sum(rows)} of {len(rows)} ({100 * low:.0f}% to {100 * high:.0f}%)")
