"""First-stage recall with and without a plugin's analysis and query expansion.

python benchmarks/recall.py biomedical:covid-qa biomedical:pubmedqa legal:cuad support:e-manual
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from selfrag import load_domain
from selfrag.commands.domain_index import indexed
from selfrag.decoding.protocols import Retriever
from selfrag.evaluation.intervals import interval, resample
from selfrag.records import Query, Question
from selfrag.reporting.tables import markdown, spread

NO_EXPANSION = {"index.hooks": False, "index.synonyms": []}
VARIANTS = {
    "words alone": {**NO_EXPANSION, "index.stemmer": "none", "index.stopwords": [], "index.title_boost": 1.0},
    "with analysis": NO_EXPANSION,
    "and expansion": {},
}


def found(retriever: Retriever, questions: Sequence[Question], cutoffs: Sequence[int]) -> np.ndarray:
    """For each question, whether the search has its evidence within each cutoff."""
    results = retriever.retrieve([Query(q.text, q.filter) for q in questions], max(cutoffs))
    is_gold = [[hit.passage.id in q.gold for hit in hits] for q, hits in zip(questions, results, strict=True)]
    return np.array([[any(row[:k]) for k in cutoffs] for row in is_gold], dtype=float)


def measure(name: str, split: str) -> list[str]:
    domain, _, data = name.partition(":")
    recalls = {}
    for variant, settings in VARIANTS.items():
        with indexed(load_domain(domain).task(data, "laptop", settings)) as components:
            questions = [question for question in components.run.corpus.questions(split) if question.gold]
            recalls[variant] = found(components.indexes.retriever(rerank=False), questions, (1, 5))
    draws = resample(questions, 2000, 0)
    cells = [" / ".join(f"{share:.1f}" for share in 100 * rows.mean(0)) for rows in recalls.values()]
    bare, analysed, expanded = (rows[:, 1] for rows in recalls.values())
    gains = [spread(asdict(interval(gain, draws)), "+") for gain in (analysed - bare, expanded - analysed)]
    return [data or domain, str(len(questions)), *cells, *gains]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="DOMAIN:DATA")
    parser.add_argument("--split", default="test", choices=["train", "dev", "test"])
    arguments = parser.parse_args()
    header = ["data", "questions", *VARIANTS, "gain at 5: analysis", "gain at 5: expansion"]
    print(markdown([header, *(measure(name, arguments.split) for name in arguments.sets)]))
