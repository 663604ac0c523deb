"""How well the generator's own IsRel and IsSup tell right from wrong, by labels that no critic made."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from selfrag import tokens
from selfrag.decoding.protocols import Retriever
from selfrag.decoding.scores import s_rel, s_sup
from selfrag.evaluation.intervals import Interval, resample
from selfrag.labeling.cases import Cases
from selfrag.labeling.examples import AnswerExample
from selfrag.metrics import auc
from selfrag.records import Passage, Query, Question
from selfrag.segments import Probs, Request
from selfrag.text.perturb import perturbations

SEARCHED, NEGATIVES, RESAMPLES = 5, 2, 300

Grade = Callable[[Sequence[Request], Sequence[str]], list[tuple[Probs, Probs]]]
# Each figure's score, and the kinds of probe that it should rank below the gold one.
_FIGURES = {
    "relevance": ("relevance", ("retrieved",)),
    "support": ("support", ("retrieved", "altered")),
    "support_of_another_passage": ("support", ("retrieved",)),
    "support_of_an_altered_answer": ("support", ("altered",)),
}


@dataclass(frozen=True)
class _Probe:
    question: Question
    kind: str
    passage: Passage
    text: str


def reflection_figures(
    drafts: Sequence[AnswerExample], retriever: Retriever, grade: Grade, closed: bool, seed: int
) -> dict[str, Any]:
    """The AUC of each figure for which both kinds of case exist, from 0 to 100."""
    drafts = [draft for draft in drafts if draft.segments and draft.question.gold]
    found = retriever.retrieve([Query(draft.question.text, draft.question.filter) for draft in drafts], SEARCHED)
    rng = random.Random(seed)
    probes = [
        probe
        for draft, hits in zip(drafts, found, strict=True)
        for probe in _probes(Cases(draft, closed), [hit.passage for hit in hits], rng)
    ]
    requests = [Request(probe.question.text, (), tokens.RETRIEVAL, probe.passage) for probe in probes]
    graded = grade(requests, [probe.text for probe in probes])
    scores = {"relevance": [s_rel(p) for p, _ in graded], "support": [s_sup(p) for _, p in graded]}
    figures = {}
    for name, (group, negatives) in _FIGURES.items():
        places = [index for index, probe in enumerate(probes) if probe.kind in ("gold", *negatives)]
        labels = np.array([probes[index].kind == "gold" for index in places])
        if len(set(labels)) == 2:
            draws = resample([probes[index].question for index in places], RESAMPLES, seed)
            figures[name] = {**asdict(_auc(np.array(scores[group])[places], labels, draws)), "n": len(places)}
    return figures


def _probes(cases: Cases, found: Sequence[Passage], rng: random.Random) -> Iterator[_Probe]:
    question, piece = cases.example.question, cases.example.segments[0]
    yield _Probe(question, "gold", piece.passages[0], piece.text)
    wrong = [passage for passage in found if cases.relevance(passage).gold == tokens.IRRELEVANT]
    yield from (_Probe(question, "retrieved", passage, piece.text) for passage in wrong[:NEGATIVES])
    if changed := perturbations(piece.text, piece.passages[0].text, " ".join(p.text for p in wrong), rng):
        yield _Probe(question, "altered", piece.passages[0], rng.choice(list(changed.values())))


def _auc(scores: np.ndarray, labels: np.ndarray, draws: np.ndarray) -> Interval:
    samples = [(scores, labels), *((scores.repeat(row), labels.repeat(row)) for row in draws)]
    found = [100 * auc(x.tolist(), y.tolist()) for x, y in samples if y.any() and not y.all()]
    return Interval.around(found[0], found)
