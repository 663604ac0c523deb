"""The AUC of the generator's IsRel and IsSup, and the critic's IsSup, against labels that no critic predicted."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from selfrag import tokens
from selfrag.decoding.protocols import Retriever
from selfrag.decoding.scores import s_rel, s_sup
from selfrag.evaluation.intervals import auc_interval, resample
from selfrag.labeling.cases import Cases
from selfrag.labeling.examples import AnswerExample
from selfrag.records import Case, Passage, Query, Question
from selfrag.segments import Probs, Request
from selfrag.text.perturb import perturbations

SEARCHED, NEGATIVES, RESAMPLES = 5, 2, 300

Grade = Callable[[Sequence[Request], Sequence[str]], list[tuple[Probs, Probs]]]
# Each metric's score, and the kinds of probe that it should rank below the gold one.
_METRICS = {
    "relevance": ("relevance", ("retrieved",)),
    "support": ("support", ("retrieved", "altered")),
    "support_of_another_passage": ("support", ("retrieved",)),
    "support_of_an_altered_answer": ("support", ("altered",)),
    "critics_support_of_an_altered_answer": ("critic", ("altered",)),
}


@dataclass(frozen=True)
class _Probe:
    question: Question
    kind: str
    passage: Passage
    text: str


def reflection_metrics(
    examples: Sequence[AnswerExample],
    retriever: Retriever,
    grade: Grade,
    closed: bool,
    seed: int,
    critic: Callable[[Sequence[Case]], list[Probs]] | None = None,
) -> dict[str, Any]:
    """Each AUC, from 0 to 100, for which there are both positive and negative examples."""
    examples = [example for example in examples if example.segments and example.question.gold]
    results = retriever.retrieve(
        [Query(example.question.text, example.question.filter) for example in examples], SEARCHED
    )
    rng = random.Random(seed)
    probes = [
        probe
        for example, hits in zip(examples, results, strict=True)
        for probe in _probes(Cases(example, closed), [hit.passage for hit in hits], rng)
    ]
    requests = [Request(probe.question.text, (), tokens.RETRIEVAL, probe.passage) for probe in probes]
    graded = grade(requests, [probe.text for probe in probes])
    scores = {"relevance": [s_rel(p) for p, _ in graded], "support": [s_sup(p) for _, p in graded]}
    if critic:
        cases = {i: Case("support", p.question.text, p.passage.content, sentence=p.text) for i, p in enumerate(probes)}
        cases = {index: case for index, case in cases.items() if probes[index].kind != "retrieved"}
        judged = dict(zip(cases, map(s_sup, critic(list(cases.values()))), strict=True))
        scores["critic"] = [judged.get(index, 0.0) for index in range(len(probes))]
    metrics = {}
    for name, (group, negatives) in _METRICS.items():
        indices = [index for index, probe in enumerate(probes) if probe.kind in ("gold", *negatives)]
        labels = np.array([probes[index].kind == "gold" for index in indices])
        if group in scores and len(set(labels)) == 2:
            draws = resample([probes[index].question for index in indices], RESAMPLES, seed)
            metrics[name] = {**asdict(auc_interval(np.array(scores[group])[indices], labels, draws)), "n": len(indices)}
    return metrics


def _probes(cases: Cases, retrieved: Sequence[Passage], rng: random.Random) -> Iterator[_Probe]:
    question, segment = cases.example.question, cases.example.segments[0]
    yield _Probe(question, "gold", segment.passages[0], segment.text)
    negatives = [passage for passage in retrieved if cases.relevance(passage).gold == tokens.IRRELEVANT]
    yield from (_Probe(question, "retrieved", passage, segment.text) for passage in negatives[:NEGATIVES])
    if perturbed := perturbations(segment.text, segment.passages[0].text, " ".join(p.text for p in negatives), rng):
        yield _Probe(question, "altered", segment.passages[0], rng.choice(list(perturbed.values())))
