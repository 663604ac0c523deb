"""The ``tune`` stage: a study on dev, its presets and its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from selfrag.domain.scorer import Scorer
from selfrag.files import fingerprint, write_json
from selfrag.models.loading import identity, pin
from selfrag.pipeline.context import STUDY, Context
from selfrag.pipeline.judging import stored_judge
from selfrag.reporting.study_report import write_report
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective, plugin_objectives
from selfrag.tuning.storage import Ledger, opened
from selfrag.tuning.study import Study
from selfrag.tuning.summary import conclude

STUDIES = "studies.sqlite3"


def tune(context: Context, out: Path) -> dict[str, Any]:
    """Bring the study up to ``tune.trials``. Trials beyond those stay, and have their part in the presets."""
    from selfrag.pipeline.comparing import Comparison

    baselines = Comparison(context, ()).baselines_on_dev()
    with studying(context, None) as (study, _):
        study.add(context.settings.tune.trials - len(study.ledger.trials()))
        return write_findings(context, study, baselines, out)


def objective_of(context: Context) -> Objective:
    own = context.settings.tune
    dev = context.questions("dev", own.questions)
    judged = {question.id for question in [q for q in dev if q.answers][: own.judged]}
    scorer, objectives = Scorer.of(context.task), plugin_objectives(context.task.hooks)
    return Objective(context.stored_decoder(), dev, scorer, stored_judge(context, own.judged), judged, objectives)


@contextmanager
def studying(context: Context, url: str | None) -> Iterator[tuple[Study, int]]:
    """The study of the present model and settings, and how many fixed settings had to be added to it."""
    own, objective = context.settings.tune, objective_of(context)
    criteria = Criteria.of(own.objectives, own.constraints, objective.figures)
    with opened(context.folder / STUDIES, url) as storage:
        # Workers take turns here, so the first fills the store for all.
        with FileLock(context.folder / ".study.lock"):
            ledger = Ledger(storage, _study_name(context, objective, criteria), criteria, objective.figures)
            study = Study(objective, ledger, criteria, context.settings)
            added = study.add_anchors()
        yield study, added


def write_findings(context: Context, study: Study, baselines: dict[str, float], out: Path) -> dict[str, Any]:
    summary, details = conclude(study)
    summary = {"study": study.ledger.name, **summary, "baselines": baselines}
    write_json(out / STUDY, details)
    write_report(context.task.domain.spec.card.title or context.task.domain.name, summary, details, out)
    return summary


def _study_name(context: Context, objective: Objective, criteria: Criteria) -> str:
    """It covers all that a trial's figures depend on. Constraints, the sampler and the count only steer the search."""
    settings = context.settings
    judge = objective.judge and (identity(pin(settings.eval.judge)), sorted(objective.judged))
    models = (
        context.search_version(),
        context.generator_version(),
        judge,
        context.facts_digest and context.facts_version(),
    )
    key = fingerprint(models, objective.questions, settings.answer, settings.decoding, settings.seed)
    return f"{context.task.domain.name}-{'-'.join(criteria.objectives)}-{key[:10]}"
