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


def with_metadata(body: str, task: Task, results: Mapping[str, Any]) -> str:
    card, generator = task.domain.spec.card, task.settings.generator
    language = re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)?", card.language.lower())
    datasets = list(dict.fromkeys(_HUB_DATA.findall(f"{task.data.questions} {task.data.documents}")))
    datasets = datasets or [slug(task.data_name).replace("+", "") or "own"]
    tuned = results["systems"]["self-rag-tuned"]
    metrics = {("rouge" if results["metric"] == "rouge_l" else results["metric"]): tuned["score"]}
    metrics["exact_match"] = tuned["exact_match"]["score"]
    data = ModelCardData(
        model_name=f"selfrag-{task.domain.name}",
        language=language[1] if language else None,
        base_model=None if Path(generator.model).is_absolute() else generator.model.partition("@")[0],
        library_name="peft" if generator.train else None,
        pipeline_tag="question-answering",
        datasets=datasets,
        tags=["self-rag", "retrieval-augmented-generation", *["lora"] * generator.train, task.domain.name],
        eval_results=[
            EvalResult(
                task_type="question-answering",
                dataset_type=datasets[0],
                dataset_name=task.data_name + " (synthetic questions)" * results["synthetic"],
                dataset_split="test",
                metric_type=kind,
                metric_name="exact match" if kind == "exact_match" else METRIC_NAMES[results["metric"]],
                metric_value=round(value, 1),
            )
            for kind, value in metrics.items()
        ],
        **hub_licence(card.licence),  # type: ignore[arg-type]
    )
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{body}").content
