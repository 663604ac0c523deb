"""The ``eval`` stage: the model and its baselines on test."""

from pathlib import Path
from typing import Any

from selfrag.files import write_rows
from selfrag.pipeline.comparing import Comparison
from selfrag.pipeline.context import Context
from selfrag.pipeline.presets import Presets
from selfrag.reporting.plots import plot_risk_coverage


def evaluate(context: Context, out: Path) -> dict[str, Any]:
    comparison, presets = Comparison(context, context.questions("test")), Presets(context)
    comparison.add_baselines()
    decoder = context.stored_decoder(comparison.retriever)
    comparison.add_self_rag("self-rag", decoder, presets["paper"])
    comparison.add_self_rag("self-rag-tuned", decoder, presets[None])
    texts = {name: system.texts for name, system in comparison.systems.items()}
    rows = (
        {
            "id": question.id,
            "question": question.text,
            "gold": question.answers,
            "answers": {name: said[index] for name, said in texts.items()},
            "confidence": comparison.systems["self-rag-tuned"].predictions[index].confidence,
        }
        for index, question in enumerate(comparison.questions)
    )
    write_rows(out / "predictions.jsonl", rows)
    results = {**comparison.figures(), "preset": presets.default, "params": presets.params[presets.default]}
    plot_risk_coverage(results, out / "risk-coverage.png")
    return results
