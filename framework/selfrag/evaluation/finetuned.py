"""The ``rag-finetuned`` baseline: the same questions, answers, retriever and LoRA budget, with no reflection tokens."""

import random
from collections.abc import Sequence
from pathlib import Path

from selfrag.evaluation.plain_rag import Reader, Reading
from selfrag.labeling.examples import AnswerExample
from selfrag.settings.schema import Settings
from selfrag.training.plain import train_plain

# The evidence leads about as often as it does in a search, so the model learns both to prefer the top and to read on.
EVIDENCE_FIRST = 0.7


def finetune(reader: Reader, template: str, drafts: Sequence[AnswerExample], settings: Settings, folder: Path) -> None:
    """Train the base model on each k that dev may choose, and write its adapter into ``folder``."""
    rng = random.Random(settings.seed)
    pairs = []
    for draft in drafts:
        if draft.segments and draft.needs_evidence:
            k = rng.choice(settings.eval.rag_k)
            evidence = list({piece.passages[0].id: piece.passages[0] for piece in draft.segments}.values())[:k]
            passages = [*evidence, *draft.hard_negatives][:k]
            if rng.random() > EVIDENCE_FIRST:
                rng.shuffle(passages)
            # Only what the shown passages back, or it would learn to invent.
            answer = " ".join(piece.text for piece in draft.segments if piece.passages[0] in evidence)
            pairs.append((reader.prompt(Reading(template, draft.question.text, tuple(passages))), answer))
    train_plain(pairs, settings, folder)
