"""Answers to training questions that contradict a verified fact. The generator learns to give them no probability."""

import random
import re
from collections.abc import Iterator, Sequence

from selfrag import tokens
from selfrag.decoding.facts import LIKELY, claim_of
from selfrag.decoding.protocols import Retriever
from selfrag.facts.verifier import Verifier
from selfrag.records import Passage, Query
from selfrag.segments import Annotated, Contradicting
from selfrag.text.perturb import alterations

RIVALS = 3
CONTEXT_WORDS = 2


def contradicting_answers(
    rows: Sequence[Annotated], retriever: Retriever, verifier: Verifier, rng: random.Random
) -> list[Contradicting]:
    """Those tried are each true answer with a value changed, and what rival passages have in its place."""
    answers = [
        (row.instruction, step.text, step.passage, claim_of(row.instruction, step.text, step.passage.text))
        for row in rows
        if row.utility and not row.decoy and (step := row.steps[0]).passage and step.mode == tokens.RETRIEVAL
    ]
    tried: list[tuple[str, Passage, str, str, str]] = []
    found = retriever.retrieve([Query(question) for question, *_ in answers], RIVALS)
    for (question, true, passage, claim), hits in zip(answers, found, strict=True):
        rivals = [hit.passage for hit in hits if hit.passage.id != passage.id]
        for wrong in alterations(true, passage.text, " ".join(rival.text for rival in rivals), rng).values():
            said = claim.replace(true, wrong) if true in claim else claim_of(question, wrong, "")
            tried.append((question, passage, wrong, true, said))
        for rival in rivals:
            tried += [
                (question, rival, w, true, claim_of(question, w, rival.text))
                for w in _in_place_of(true, passage, rival)
            ]
    conflicts = verifier([(row[0], row[-1]) for row in tried])
    return [
        Contradicting(question, passage, wrong, true, conflict.chance)
        for (question, passage, wrong, true, _), conflict in zip(tried, conflicts, strict=True)
        if conflict and conflict.chance >= LIKELY
    ]


def _in_place_of(answer: str, passage: Passage, rival: Passage) -> Iterator[str]:
    """What stands between the same words in another version of the passage."""
    before, held, after = passage.text.partition(answer)
    if held and answer not in rival.text:
        left = re.search(rf"(\S+\s*){{0,{CONTEXT_WORDS}}}$", before[-60:])
        right = re.match(rf"(\s*\S+){{0,{CONTEXT_WORDS}}}", after[:60])
        start, end = re.escape(left[0] if left else "") or "^", re.escape(right[0] if right else "") or "$"
        if found := re.search(rf"{start}(.{{1,{len(answer) + 20}}}?){end}", rival.text, re.DOTALL):
            yield found[1]
