"""The Hub's metadata at the head of a card."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from selfrag.domain.plugin import Task
from selfrag.reporting.licences import hub_licence, slug
from selfrag.reporting.tables import METRIC_NAMES

_HUB_DATA = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)")


def with_metadata(body: str, task: Task, results: Mapping[str, Any] | None) -> str:
    """``results`` are those on real test questions, if there are any."""
    card, generator = task.domain.spec.card, task.settings.generator
    language = re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)?", card.language.lower())
    datasets = list(dict.fromkeys(_HUB_DATA.findall(f"{task.data.questions} {task.data.documents}")))
    datasets = datasets or [slug(task.data_name).replace("+", "") or "own"]
    adapted = generator.train and not task.settings.llm.writes
    has_hub_base = not (task.settings.llm.writes or Path(generator.model).is_absolute())
    data = ModelCardData(
        model_name=f"selfrag-{task.domain.name}",
        language=language[1] if language else None,
        base_model=generator.model.partition("@")[0] if has_hub_base else None,
        library_name="peft" if adapted else None,
        pipeline_tag="question-answering",
        datasets=datasets,
        tags=["self-rag", "retrieval-augmented-generation", *["lora"] * adapted, task.domain.name],
        eval_results=_eval_results(results, datasets[0], task.data_name) if results else None,
        **hub_licence(card.licence),  # type: ignore[arg-type]
    )
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{body}").content


def _eval_results(results: Mapping[str, Any], dataset: str, data_name: str) -> list[EvalResult]:
    tuned, metric = results["systems"]["self-rag-tuned"], results["metric"]
    metrics = [
        ("rouge" if metric == "rouge_l" else metric, METRIC_NAMES[metric], tuned["score"]),
        ("exact_match", "exact match", tuned["exact_match"]["score"]),
        *((grade, f"{grade} (%)", tuned[grade]) for grade in ("right", "wrong", "refused") if grade in tuned),
    ]
    own = results.get("users_questions")
    return [
        EvalResult(
            task_type="question-answering",
            dataset_type="own" if own else dataset,
            dataset_name=f"the owner's questions on {data_name}" if own else data_name,
            dataset_split="test",
            metric_type=kind,
            metric_name=name,
            metric_value=round(value, 1),
        )
        for kind, name, value in metrics
    ]
