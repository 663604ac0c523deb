"""The ``critic`` stage: an adapter for each group of reflection tokens, trained on the teacher's labels."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.files import read_json, read_rows, write_json
from selfrag.labeling.cases import Labelled, labelled_from_row
from selfrag.labeling.rankings import for_training
from selfrag.models.loading import identity
from selfrag.run.components import Components
from selfrag.run.folder import LABELS
from selfrag.run.reranking import RERANKING, adapts_search, choose_reranker, rankings
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs, training_inputs
from selfrag.training.distributed import DistributedState

AGREEMENT = "agreement.json"


def _inputs(components: Components) -> Any:
    run, settings, config = components.run, components.run.settings, components.run.settings.critic
    inputs = (
        stable(settings, "critic"),
        identity(config.model),
        identity(config.support_model),
        training_inputs(settings),
    )
    if not adapts_search(run):
        return inputs
    search = run.folder.finished("index").output, stable(settings, "search"), identity(settings.search.reranker)
    return inputs, search, question_inputs(run), settings.listwise.questions


def _train(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.training.critic import train_critic

    run = components.run
    if not run.settings.generator.train:
        return {}
    rows = [labelled_from_row(row) for row in read_rows(run.folder / "label" / LABELS)]
    for group in tokens.GROUPS:
        if not (out / group / AGREEMENT).exists():
            group_rows = [row for row in rows if row.case.group == group]
            if group == "relevance" and adapts_search(run):
                metrics = _train_to_rerank(components, group_rows, out, distributed)
            else:
                metrics = asdict(distributed.run_on_all(train_critic, group, group_rows, run.settings, out))
            write_json(out / group / AGREEMENT, metrics)
    return {group: read_json(out / group / AGREEMENT) for group in tokens.GROUPS}


def _train_to_rerank(components: Components, rows: list[Labelled], out: Path, distributed: DistributedState) -> Metrics:
    """Train the IsRel critic on what the first-stage search returns, and let dev say whether it reranks."""
    from selfrag.training.annotate import shared_critic
    from selfrag.training.critic import train_critic

    run, settings, rng = components.run, components.run.settings, components.run.rng("rankings")
    first_stage = components.indexes.retriever(rerank=False)
    questions = run.questions("train", settings.listwise.questions)
    lists = [for_training(ranking, rng) for ranking in rankings(run, first_stage, questions)]
    agreement = distributed.run_on_all(partial(train_critic, rankings=lists), "relevance", rows, settings, out)
    dev = rankings(run, first_stage, run.domain_questions("dev", settings.tune.questions))
    critic = shared_critic(out, settings, distributed).critic.probabilities
    choice = choose_reranker(dev, len(lists), critic, components.models.rerank if settings.search.reranker else None)
    return {**asdict(agreement), RERANKING: asdict(choice)}


def _summary(metrics: Metrics) -> str:
    agreements = ", ".join(f"{group} {result['agreement']:.0f}%" for group, result in metrics.items())
    if choice := metrics.get("relevance", {}).get(RERANKING):
        verdict = "reranks" if choice["reranks"] else "does not rerank"
        agreements += f"; it {verdict}: dev MRR {choice['critic']:.0f} against {choice['before']:.0f}"
    return f"agreement: {agreements}" if metrics else "nothing to train"


_RECIPE = ("training.critic", "training.trainer", "training.listwise", "labeling.rankings", "run.reranking")
STAGE = Stage("critic", _train, _inputs, _summary, after=("label",), salt=2, recipe=_RECIPE)
