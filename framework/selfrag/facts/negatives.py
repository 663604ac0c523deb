"""Negative answers that contradict a verified fact, for the generator's unlikelihood loss."""

import random
import re
from collections.abc import Iterator, Sequence

from selfrag import tokens
from selfrag.decoding.facts import LIKELY, claim_of
from selfrag.decoding.protocols import Retriever
from selfrag.facts.verifier import Verifier
from selfrag.records import Passage, Query
from selfrag.segments import Annotated, Contradicting
from selfrag.text.perturb import perturbations

HARD_NEGATIVES = 3
CONTEXT_WORDS = 2


def contradicting_answers(
    rows: Sequence[Annotated], retriever: Retriever, verifier: Verifier, rng: random.Random
) -> list[Contradicting]:
    """Return the candidate answers that ``verifier`` finds likely to contradict a fact.

    The candidates are perturbations of each gold answer, and what a hard negative says in the gold answer's place.
    """
    answers = [
        (row.instruction, step.text, step.passage, claim_of(row.instruction, step.text, step.passage.text))
        for row in rows
        if row.utility and not row.decoy and (step := row.steps[0]).passage and step.mode == tokens.RETRIEVAL
    ]
    candidates: list[tuple[str, Passage, str, str, str]] = []
    results = retriever.retrieve([Query(question) for question, *_ in answers], HARD_NEGATIVES)
    for (question, true, passage, claim), hits in zip(answers, results, strict=True):
        hard_negatives = [hit.passage for hit in hits if hit.passage.id != passage.id]
        for wrong in perturbations(
            true, passage.text, " ".join(negative.text for negative in hard_negatives), rng
        ).values():
            wrong_claim = claim.replace(true, wrong) if true in claim else claim_of(question, wrong, "")
            candidates.append((question, passage, wrong, true, wrong_claim))
        for negative in hard_negatives:
            candidates += [
                (question, negative, w, true, claim_of(question, w, negative.text))
                for w in _in_place_of(true, passage, negative)
            ]
    conflicts = verifier([(row[0], row[-1]) for row in candidates])
    return [
        Contradicting(question, passage, wrong, true, conflict.chance)
        for (question, passage, wrong, true, _), conflict in zip(candidates, conflicts, strict=True)
        if conflict and conflict.chance >= LIKELY
    ]


def _in_place_of(answer: str, passage: Passage, negative: Passage) -> Iterator[str]:
    """The text of ``negative`` between the words that surround ``answer`` in ``passage``, as in an older version."""
    before, present, after = passage.text.partition(answer)
    if present and answer not in negative.text:
        left = re.search(rf"(\S+\s*){{0,{CONTEXT_WORDS}}}$", before[-60:])
        right = re.match(rf"(\s*\S+){{0,{CONTEXT_WORDS}}}", after[:60])
        start, end = re.escape(left[0] if left else "") or "^", re.escape(right[0] if right else "") or "$"
        if match := re.search(rf"{start}(.{{1,{len(answer) + 20}}}?){end}", negative.text, re.DOTALL):
            yield match[1]
