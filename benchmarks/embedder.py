"""Whether hybrid search with an embedder adapted to the training questions finds more than BM25 does, on dev.

    python benchmarks/embedder.py support:e-manual biomedical:covid-qa

The default embedder is trained whole, with each batch's other passages and BM25's hardest ones as negatives.
"""

import argparse
import random
from dataclasses import asdict
from tempfile import TemporaryDirectory

import torch

from recall import found
from selfrag import load_domain
from selfrag.commands.domain_index import indexed
from selfrag.evaluation.intervals import interval, resample
from selfrag.models.device import tune_process
from selfrag.models.loading import load_model, load_tokenizer
from selfrag.records import Query
from selfrag.reporting.tables import markdown, spread
from selfrag.run.components import Components

QUESTIONS, BATCH, EPOCHS, LEARNING_RATE, SHARPNESS, MAX_TOKENS = 448, 16, 2, 4e-5, 20, 192
CUTOFFS = (1, 3)


def triples(components: Components) -> list[tuple[str, str, str]]:
    """A question, its evidence, and the best hit that is not."""
    corpus = components.run.corpus
    passages = {passage.id: passage.content for passage in corpus.passages()}
    questions = [question for question in corpus.questions("train") if question.gold]
    questions = random.Random(0).sample(questions, min(len(questions), QUESTIONS))
    results = components.indexes.retriever(rerank=False).retrieve([Query(q.text, q.filter) for q in questions], 8)
    wrong = [
        [hit.passage.content for hit in hits if hit.passage.id not in q.gold]
        for q, hits in zip(questions, results, strict=True)
    ]
    return [(q.text, passages[q.gold[0]], others[0]) for q, others in zip(questions, wrong, strict=True) if others]


def adapt(name: str, rows: list[tuple[str, str, str]], folder: str) -> None:
    tokenizer, model = load_tokenizer(name), load_model(name, "AutoModel", "cpu").requires_grad_(True)
    optimiser, rng = torch.optim.AdamW(model.parameters(), LEARNING_RATE), random.Random(0)

    def embed(texts: list[str]) -> torch.Tensor:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return torch.nn.functional.normalize(
            (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        )

    for _ in range(EPOCHS):
        rng.shuffle(rows)
        for start in range(0, len(rows), BATCH):
            questions, right, wrong = zip(*rows[start : start + BATCH], strict=True)
            passages = list(dict.fromkeys([*right, *wrong]))
            scores = SHARPNESS * embed(list(questions)) @ embed(passages).T
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(scores, torch.tensor(list(map(passages.index, right)))).backward()
            optimiser.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def measure(name: str) -> list[str]:
    domain, _, data = name.partition(":")
    with indexed(load_domain(domain).task(data, "laptop", {})) as components:
        dev = [question for question in components.run.corpus.questions("dev") if question.gold]
        lexical = found(components.indexes.retriever(), dev, CUTOFFS)
        rows, embedder = triples(components), components.run.settings.index.embedder
    with TemporaryDirectory() as folder:
        adapt(embedder, rows, folder)
        with indexed(
            load_domain(domain).task(data, "laptop", {"index.mode": "hybrid", "index.embedder": folder})
        ) as components:
            hybrid = found(components.indexes.retriever(), dev, CUTOFFS)
    draws = resample(dev, 2000, 0)
    cells = [" / ".join(f"{share:.1f}" for share in 100 * each.mean(0)) for each in (lexical, hybrid)]
    return [
        data,
        str(len(lexical)),
        *cells,
        *(spread(asdict(interval(gain, draws)), "+") for gain in (hybrid - lexical).T),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="DOMAIN:DATA")
    tune_process()
    header = ["recall at 1 / 3, reranked", "questions", "BM25", "hybrid, adapted", "gain at 1", "gain at 3"]
    print(markdown([header, *map(measure, parser.parse_args().sets)]))
