"""Fitting a run's confidence calibration, and choosing abstention thresholds on dev."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle

from selfrag.decoding.beam import Decoded
from selfrag.decoding.confidence import ECHO_FEATURES, Calibration, Features
from selfrag.evaluation.scoring import Prediction, choose_threshold
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.records import HIDDEN, Query, Question, user_filter
from selfrag.settings.schema import DecodingSettings
from selfrag.tuning.calibration import FLAT, POSITIVE, calibrate, fit_answerability
from selfrag.tuning.costs import ENOUGH_UNANSWERABLE
from selfrag.tuning.objective import Objective

# With no unanswerable questions on dev: abstain below this confidence, but on no more than this share.
MIN_CONFIDENCE, MAX_ABSTENTION_RATE = 0.05, 0.03
# A study tries thresholds up to the one that abstains this much more than the minimum coverage allows.
COVERAGE_MARGIN = 0.05
UNFILTERED = 64  # dev questions that are also asked without their filter
# Typed questions echo their passage less than synthetic ones. Their right answers fall this far behind, on average
# over the dev questions of four folders.
ECHO = {"search": 2.0, "evidence": 2.5, "lead": 1.0, "utility": 0.7, "fluency": 0.05, "alignment": 0.14}
DIGITS = 4  # so that workers on other machines find the same thresholds


def fit_confidence(objective: Objective, weights: DecodingSettings) -> Calibration | None:
    weights = weights.model_copy(update={"abstain_below": 0.0})
    questions = objective.questions
    left_out, priors = (ECHO_FEATURES, POSITIVE) if objective.costs and questions[0].synthetic else ((), FLAT)

    def usable(decoded: Decoded) -> Features:
        return {name: value for name, value in (decoded.features or {}).items() if name not in left_out}

    answers = zip(objective.decode(weights), questions, strict=True)
    cited = [(_as_if_typed(features, q), d.answer.answer, q) for d, q in answers if (features := usable(d))]
    correct = objective.are_correct([answer for _, answer, _ in cited], [q for _, _, q in cited])
    dev = [(features, bool(q.answers), right) for (features, _, q), right in zip(cited, correct, strict=True)]

    def features_for(queries: Iterable[Query]) -> list[Features]:
        """Decodes the first segment only: it is enough, and each further one would cost a search."""
        decoded = objective.decoder.decode(list(queries), weights.model_copy(update={"depth": 1}))
        return [features for d in decoded if (features := usable(d))]

    unanswerable, filters = [q for q in questions if not q.answers], [user_filter(q.filter) for q in questions]
    enough = objective.costs and len(unanswerable) >= ENOUGH_UNANSWERABLE
    # Their number sets the prior. A threshold that follows from costs needs one in which most questions have answers.
    count = max(len(questions) // 3, ENOUGH_UNANSWERABLE) if objective.costs else 2 * len(questions)
    out_of_domain = [] if enough else out_of_domain_questions(for_training=False)[:count]
    calibration = calibrate(dev, features_for(map(Query, out_of_domain, cycle(filters))), priors)
    if calibration and any(filters):
        positives = [_unfiltered(q) for q in questions if q.answers][:UNFILTERED]
        negatives = map(_unfiltered, unanswerable[:UNFILTERED]) if enough else map(Query, out_of_domain)
        return replace(calibration, unfiltered=fit_answerability(features_for(positives), features_for(negatives)))
    return calibration


def _as_if_typed(features: Features, question: Question) -> Features:
    """Only with ``evidence`` is the search's score known to be a reranker's logit."""
    if not (question.synthetic and "evidence" in features):
        return features
    return {name: value - ECHO.get(name, 0.0) for name, value in features.items()}


def _unfiltered(question: Question) -> Query:
    """Hidden passages stay hidden, or the question would have an answer."""
    return Query(question.text, {key: value for key, value in question.filter.items() if key == HIDDEN})


def threshold_range(objective: Objective, weights: DecodingSettings, min_coverage: float) -> tuple[float, float]:
    """The abstention thresholds that a study tries."""
    if objective.costs and not weights.abstain_below:
        return objective.costs.threshold_range(synthetic=objective.questions[0].synthetic)
    return thresholds(objective, weights, min_coverage)


def thresholds(objective: Objective, weights: DecodingSettings, min_coverage: float) -> tuple[float, float]:
    """The abstention threshold chosen for these weights, and the highest one that a study should try."""
    if weights.abstain_below:
        return weights.abstain_below, weights.abstain_below
    if objective.costs:
        return objective.costs.threshold, objective.costs.threshold
    predictions = [Prediction.of(d.answer) for d in objective.decode(weights)]
    pairs = zip(predictions, objective.questions, strict=True)
    confidences = sorted(p.confidence for p, q in pairs if p.text and q.answers) or [0.0]
    if all(question.answers for question in objective.questions):
        low = min(confidences[int(MAX_ABSTENTION_RATE * len(confidences))], MIN_CONFIDENCE)
    else:
        low = choose_threshold(predictions, objective.questions, objective.scorer, min_coverage)[0]
    high = confidences[min(int((1 - min_coverage + COVERAGE_MARGIN) * len(confidences)), len(confidences) - 1)]
    return _rounded_down(low), _rounded_down(min(max(high, low + 0.01), 1.0))


def _rounded_down(value: float) -> float:
    return int(value * 10**DIGITS) / 10**DIGITS
