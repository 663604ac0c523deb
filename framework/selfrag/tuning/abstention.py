"""A preset's calibrated confidence, and the level below which it abstains."""

from selfrag.decoding.confidence import Calibration
from selfrag.domain.settings import DecodingSettings, Settings
from selfrag.evaluation.scoring import CORRECT, Prediction, choose_threshold
from selfrag.labeling.outside import outside_questions
from selfrag.records import Query
from selfrag.tuning.calibration import calibrate
from selfrag.tuning.objectives import Bench

# With no unanswerable questions on dev: abstain below this chance of being right, but on no more than this share.
HOPELESS, MOST_WITHHELD = 0.05, 0.03


def fit_abstention(bench: Bench, weights: DecodingSettings, settings: Settings) -> tuple[Calibration | None, float]:
    weights = weights.model_copy(update={"abstain_below": 0.0})
    queries = [Query(question.text, question.filter) for question in bench.questions]
    dev = [
        (signals, bool(q.answers), bool(q.answers) and bench.scorer.score(d.answer.answer, q) >= CORRECT)
        for d, q in zip(bench.decoder.decode(queries, weights), bench.questions, strict=True)
        if (signals := d.signals)
    ]
    # Their first segment tells enough, and further ones would each cost a search.
    probes = [Query(text) for text in outside_questions(for_training=False)[: 2 * len(queries)]]
    outside = bench.decoder.decode(probes, weights.model_copy(update={"depth": 1}))
    calibration = calibrate(dev, [signals for d in outside if (signals := d.signals)])
    if settings.decoding.abstain_below:
        return calibration, settings.decoding.abstain_below
    predictions = [Prediction.of(d.answer) for d in bench.decoder.decode(queries, weights, calibration)]
    if not all(question.answers for question in bench.questions):
        return calibration, choose_threshold(predictions, bench.questions, bench.scorer, settings.tune.min_coverage)[0]
    confidences = sorted(prediction.confidence for prediction in predictions if prediction.text) or [0.0]
    return calibration, min(confidences[int(MOST_WITHHELD * len(confidences))], HOPELESS)
