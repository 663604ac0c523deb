"""A run's training questions as drafts, for the stages and for a preview."""

from collections.abc import Sequence

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.labeling.examples import AnswerExample, ExampleBuilder
from selfrag.labeling.gate_data.everyday import everyday_questions
from selfrag.pipeline.context import Context
from selfrag.records import Question

# Requests that need no search, for each domain question, and their least and greatest number.
EVIDENCE_FREE = {"label": 0.6, "annotate": 0.5}
MIN_EVIDENCE_FREE, MAX_EVIDENCE_FREE = {"label": 32, "annotate": 96}, 240


def drafts_of(context: Context, questions: Sequence[Question], purpose: str) -> list[AnswerExample]:
    wanted = {key for question in questions for key in question.gold}
    gold = {passage.id: passage for passage in context.corpus.passages() if passage.id in wanted}
    # Hard negatives come from the first-stage search; reranking them would cost more than the training.
    retriever, nlp = context.retriever(rerank=False), load_nlp(context.task.hooks)
    drafter = ExampleBuilder(retriever, gold, context.settings.answer, nlp, context.rng(purpose))
    if purpose not in EVIDENCE_FREE:
        return drafter.drafts(questions, 0)
    count = max(round(EVIDENCE_FREE[purpose] * len(questions)), MIN_EVIDENCE_FREE[purpose])
    return drafter.drafts(questions, min(count, max(MAX_EVIDENCE_FREE, len(questions) // 10)))


def everyday_drafts(context: Context, drafts: Sequence[AnswerExample]) -> list[AnswerExample]:
    """They teach the generator's gate alone: one for every four of ``drafts`` that need no search."""
    count = sum(not draft.needs_evidence for draft in drafts) // 4
    texts = everyday_questions(count, context.rng("everyday"))
    return [AnswerExample(Question(f"everyday-{index}", text, synthetic=True), ()) for index, text in enumerate(texts)]
