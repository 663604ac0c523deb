"""The ``tune`` stage: a study on dev, its presets and its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from selfrag.domain.scorer import Scorer
from selfrag.feedback.questions import ID_PREFIX
from selfrag.files import fingerprint, write_json
from selfrag.models.loading import identity, pin
from selfrag.progress import warn
from selfrag.run import versions
from selfrag.run.components import Components
from selfrag.run.folder import STUDIES, STUDY_DETAILS
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs
from selfrag.training.distributed import DistributedState
from selfrag.training.tracking import report_study
from selfrag.tuning.alternatives import Alternatives
from selfrag.tuning.costs import Costs
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective, plugin_objectives

if TYPE_CHECKING:
    from selfrag.tuning.study import Study


def tune_inputs(components: Components) -> Any:
    run, settings = components.run, components.run.settings
    judge = (settings.tune.wrong_cost or settings.tune.judged) and identity(settings.eval.judge)
    engine = stable(settings, "engine", exclude=("rows", "cache_mb", "requests"))
    engine |= {"llm": versions.generator(run)} if settings.llm.writes else {}
    search = stable(settings, "search"), identity(settings.search.reranker), _facts_version(components)
    tune = stable(settings, "tune", exclude=("preset",))
    if settings.tune.rerankers:
        tune["rerankers"] = list(map(identity, settings.tune.rerankers))
    inputs: tuple[Any, ...] = question_inputs(run), tune, judge, engine, stable(settings, "decoding"), search
    inputs += tuple(run.feedback.digests("dev", "test"))
    return (*inputs, given.digest) if (given := run.tuning_questions) else inputs


def _tune(components: Components, out: Path, _: DistributedState) -> Metrics:
    """Bring the study up to ``tune.trials``. Trials beyond those stay, and have their part in the presets."""
    from selfrag.run.comparison import Comparison

    # A baseline's score is on the answer metric, which is a study's quality only without a cost.
    baselines = {} if components.run.settings.tune.wrong_cost else Comparison(components, ()).baselines_on_dev()
    with open_study(components, None) as (study, _added):
        study.add(components.run.settings.tune.trials - len(study.storage.trials()))
        return write_study(components, study, baselines, out)


def objective_of(components: Components) -> Objective:
    run, config = components.run, components.run.settings.tune
    dev = run.questions("dev", config.questions)
    judged = {question.id for question in [q for q in dev if q.answers][: config.judged]}
    costs = Costs(config.wrong_cost, components.grader().grade) if config.wrong_cost else None
    scorer, objectives = Scorer.of(run.task), plugin_objectives(run.task.hooks, graded=bool(costs))
    judge = components.citation_judge(config.judged)
    return Objective(components.decoder(), dev, scorer, judge, judged, objectives, costs=costs)


@contextmanager
def open_study(components: Components, url: str | None) -> Iterator[tuple["Study", int]]:
    """The study of the present model and settings, and how many trials had to be added to it.

    Those are its anchors and, if it differs from the last study only in the cost of a wrong answer, that one's points.
    """
    from selfrag.tuning.storage import TrialStorage, opened
    from selfrag.tuning.study import Study

    run, objective = components.run, objective_of(components)
    criteria = Criteria.of(run.settings.tune.objectives, run.settings.tune.constraints, objective.metric_names)
    alternatives = Alternatives.of(run.settings)
    if alternatives and objective.questions[0].synthetic:
        warn(
            "Synthetic questions echo their passages, so this study tries no other search and no more passages. "
            "To try them, give real questions to: selfrag tune RUN --questions FILE"
        )
        alternatives = Alternatives()
    name_of = partial(_study_name, components, criteria, alternatives)
    with opened(run.folder / STUDIES, url) as storage:
        # Workers take turns here, so the first fills the cache for all.
        with FileLock(run.folder / ".study.lock"):
            trial_storage = TrialStorage(storage, name_of(objective), criteria, objective.metric_names)
            decoder_for = partial(components.with_search, objective.decoder)
            study = Study(objective, trial_storage, criteria, run.settings, alternatives, decoder_for)
            is_new = not trial_storage.trials()
            added = study.add_anchors()
            if is_new and objective.costs and (last := _at_last_cost(components, objective, name_of)):
                name, costs = last
                points = [t.point for t in TrialStorage(storage, name, criteria, objective.metric_names).trials()]
                added += study.repeat(points, objective.costs.threshold - costs.threshold)
        yield study, added


def write_study(components: Components, study: "Study", baselines: dict[str, float], out: Path) -> Metrics:
    """Choose the presets, and write the study's details and its report."""
    from selfrag.reporting.study_report import write_report
    from selfrag.tuning.summary import summarise

    domain, (summary, details) = components.run.task.domain, summarise(study)
    summary = {"study": study.storage.name, **summary, "baselines": baselines}
    if given := components.run.tuning_questions:
        summary["tuned_on"] = given.digest
    if from_feedback := sum(question.id.startswith(ID_PREFIX) for question in study.objective.questions):
        summary["feedback"] = from_feedback
    report_study(components.run.settings, summary, details["trials"])
    write_json(out / STUDY_DETAILS, details)
    write_report(domain.spec.card.title or domain.name, summary, details, out)
    return summary


def _at_last_cost(
    components: Components, objective: Objective, name_of: Callable[[Objective], str]
) -> tuple[str, Costs] | None:
    """The name and costs of the study that gave the presets, if nothing else sets it apart from this one."""
    last = components.run.folder.record("tune")
    if not (last and objective.costs and "wrong_cost" in last.metrics):
        return None
    costs = replace(objective.costs, wrong=last.metrics["wrong_cost"])
    name = name_of(replace(objective, costs=costs))
    return (name, costs) if name == last.metrics["study"] else None


def _study_name(components: Components, criteria: Criteria, alternatives: Alternatives, objective: Objective) -> str:
    """It covers all that a trial's metrics depend on. Constraints, the sampler and the count only steer the search."""
    run, settings = components.run, components.run.settings
    judge = objective.judge and (identity(pin(settings.eval.judge)), sorted(objective.judged))
    models = versions.search(run), versions.generator(run), judge, _facts_version(components)
    tables = stable(settings, "answer"), stable(settings, "decoding")
    grading = [objective.costs.wrong, identity(pin(settings.eval.judge))] if objective.costs else []
    others = [alternatives, list(map(identity, alternatives.rerankers.values()))] if alternatives else []
    key = fingerprint(models, objective.questions, *tables, settings.seed, *grading, *others)
    return f"{run.task.domain.name}-{'-'.join(criteria.objectives)}-{key[:10]}"


def _facts_version(components: Components) -> str:
    digest = components.indexes.facts_digest
    return digest and versions.fact_checks(components.run, digest)


def _summary(metrics: Metrics) -> str:
    return f"{metrics['trials']} trials, {metrics['front']} on the Pareto front"


_RECIPE = ("tuning.abstention", "tuning.calibration", "tuning.preset_selection")
STAGE = Stage(
    "tune", _tune, tune_inputs, _summary, after=("index", "label", "generator"), salt=4, revision=2, recipe=_RECIPE
)
