"""The ``rag-finetuned`` baseline: the same questions, answers, retriever and training budget, with no reflection."""

import random
from collections.abc import Sequence
from pathlib import Path

from selfrag.evaluation.baselines import Recipe
from selfrag.evaluation.plain_rag import Reader, Reading
from selfrag.labeling.examples import AnswerExample
from selfrag.settings.schema import Settings
from selfrag.training.plain import train_plain

# The gold passage is first about as often as in a search, so the model learns to prefer the top and to read on.
EVIDENCE_FIRST = 0.7


def finetune(
    reader: Reader, recipe: Recipe, examples: Sequence[AnswerExample], settings: Settings, folder: Path, tokens: int = 0
) -> None:
    """Train the base model on each k that dev may choose, and write its adapter into ``folder``.

    ``tokens`` is what the generator's training cost. This one reads at least as many.
    """
    rng = random.Random(settings.seed)
    pairs = []
    for example in examples:
        if example.segments:
            k = rng.choice(settings.eval.rag_k)
            evidence = list({segment.passages[0].id: segment.passages[0] for segment in example.segments}.values())[:k]
            passages = [*evidence, *example.hard_negatives][:k]
            if rng.random() > EVIDENCE_FIRST:
                rng.shuffle(passages)
            # Only the segments that the shown passages support, or it would learn to hallucinate.
            answer = " ".join(segment.text for segment in example.segments if segment.passages[0] in evidence)
            pairs.append((reader.prompt(Reading(recipe.template, example.question.text, tuple(passages))), answer))
    train_plain(pairs, settings, folder, recipe.system, tokens)
