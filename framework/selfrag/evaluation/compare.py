"""Every system's metrics on one split, with paired differences from ``rag`` and from ``self-rag-tuned``."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from selfrag.decoding.beam import Decoded
from selfrag.domain.scorer import Scorer
from selfrag.evaluation.intervals import clusters, interval, resample
from selfrag.evaluation.risk_coverage import calibration_error, confident_half, error_by_chance, risk_coverage
from selfrag.evaluation.scoring import CORRECT, Prediction
from selfrag.metrics import macro_f1
from selfrag.records import Question
from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class System:
    """``calibrated`` says that its confidences claim to be probabilities. ``costs`` have a value for each question.

    A system that ``refuses`` abstains in its own words, and not by a threshold.
    """

    predictions: Sequence[Prediction]
    threshold: float | None = None
    calibrated: bool = False
    costs: Mapping[str, Sequence[float]] = field(default_factory=dict)
    refuses: bool = False

    @classmethod
    def of(cls, decoded: Sequence[Decoded], threshold: float | None, *, calibrated: bool = False) -> "System":
        predictions = [Prediction.of(d.answer, searched=bool(d.searches)) for d in decoded]
        costs = {"cost": [d.tokens for d in decoded], "searches": [d.searches for d in decoded]}
        return cls(predictions, threshold, calibrated, costs)

    @property
    def texts(self) -> list[str]:
        return [prediction.given(self.threshold) for prediction in self.predictions]


def majority(train: Sequence[Question], test: Sequence[Question]) -> System:
    """The majority-class baseline: always the commonest training answer."""
    ((commonest, _),) = Counter(answer for question in train for answer in question.answers[:1]).most_common(1)
    return System([Prediction(commonest, 1.0)] * len(test))


def compare(
    systems: Mapping[str, System], questions: Sequence[Question], scorer: Scorer, settings: Settings
) -> dict[str, Any]:
    """The headline is the score on the answerable questions, on which abstaining scores 0."""
    indices = [index for index, question in enumerate(questions) if question.answers]
    answerable = [questions[index] for index in indices]
    draws = resample(answerable, settings.eval.resamples, settings.seed)
    all_draws = resample(questions, settings.eval.resamples, settings.seed)
    texts = {name: system.texts for name, system in systems.items()}
    scores = {
        name: np.array([scorer.score(answers[i], questions[i]) for i in indices]) for name, answers in texts.items()
    }
    metrics = {}
    for name, system in systems.items():
        answers = texts[name]
        exact = np.array([scorer.exact(answers[index], questions[index]) for index in indices])
        row: dict[str, Any] = {
            **asdict(interval(scores[name], draws)),
            "exact_match": asdict(interval(exact, draws)),
            "coverage": 100 * fmean(bool(answers[index]) for index in indices),
            "retrieval_rate": 100 * fmean(prediction.searched for prediction in system.predictions),
            **{cost: fmean(values) for cost, values in system.costs.items()},
            **{f"{cost}_interval": asdict(interval(np.divide(v, 100), all_draws)) for cost, v in system.costs.items()},
            **_confidence_metrics(system, questions, scorer, draws, settings.seed),
        }
        if name != "self-rag-tuned" and "self-rag-tuned" in scores:
            row["versus_tuned"] = asdict(interval(scores[name] - scores["self-rag-tuned"], draws))
        if name == "refrag":
            row["versus_drafts"] = asdict(interval(scores[name] - scores["refrag-drafts"], draws))
        if name != "rag":
            rag_exact = np.array([scorer.exact(texts["rag"][index], questions[index]) for index in indices])
            row["versus_rag"] = asdict(interval(scores[name] - scores["rag"], draws))
            row["exact_match_versus_rag"] = asdict(interval(exact - rag_exact, draws))
        if refusals := [not text for text, question in zip(answers, questions, strict=True) if not question.answers]:
            row["unanswerable_refused"] = 100 * fmean(refusals)
        if settings.answer.style == "closed":
            row["macro_f1"] = 100 * macro_f1([answers[i] for i in indices], [q.answers[0] for q in answerable])
        if any(prediction.cited for prediction in system.predictions) and any(q.gold for q in answerable):
            pairs = [(system.predictions[i], questions[i], answers[i]) for i in indices if questions[i].gold]
            row["cites_gold"] = 100 * fmean(bool(text and set(p.cited) & set(q.gold)) for p, q, text in pairs)
        metrics[name] = row
    return {
        "n": len(answerable),
        "unanswerable": len(questions) - len(answerable),
        "clusters": int(clusters(answerable).max()) + 1,
        "synthetic": any(question.synthetic for question in questions),
        "metric": scorer.name,
        "systems": metrics,
    }


def _confidence_metrics(
    system: System, questions: Sequence[Question], scorer: Scorer, draws: np.ndarray, seed: int
) -> dict[str, Any]:
    """Selective-prediction metrics, with abstention off. Any answer to an unanswerable question is wrong."""
    answerable = np.array([bool(question.answers) for question in questions])
    scores = answerable * [scorer.score(p.text, q) for p, q in zip(system.predictions, questions, strict=True)]
    confidences = np.array([prediction.confidence for prediction in system.predictions])
    row: dict[str, Any] = {
        "never_abstaining": 100 * float(scores[answerable].mean()),
        "confident_half": asdict(confident_half(confidences[answerable], scores[answerable], draws)),
        "risk_coverage": risk_coverage(confidences[answerable], scores[answerable]),
    }
    if system.calibrated:
        row["calibration_error"] = calibration_error(confidences, scores >= CORRECT)
        row["calibration_error_by_chance"] = error_by_chance(confidences, seed)
    return row
