"""A run's training questions as examples to label, for the stages and for a preview."""

from collections.abc import Sequence

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.labeling.examples import AnswerExample, ExampleBuilder
from selfrag.labeling.gate_data.everyday import everyday_questions
from selfrag.records import Question
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun

# Requests that need no search, for each domain question, and their least and greatest number.
EVIDENCE_FREE = {"label": 0.6, "annotate": 0.5}
MIN_EVIDENCE_FREE, MAX_EVIDENCE_FREE = {"label": 32, "annotate": 96}, 240


def answer_examples(components: Components, questions: Sequence[Question], purpose: str) -> list[AnswerExample]:
    run = components.run
    gold_ids = {key for question in questions for key in question.gold}
    gold = {passage.id: passage for passage in run.corpus.passages() if passage.id in gold_ids}
    # Hard negatives come from the first-stage search; reranking them would cost more than the training.
    retriever, nlp = components.indexes.retriever(rerank=False), load_nlp(run.task.hooks)
    builder = ExampleBuilder(retriever, gold, run.settings.answer, nlp, run.rng(purpose))
    if purpose not in EVIDENCE_FREE:
        return builder.build(questions, 0)
    count = max(round(EVIDENCE_FREE[purpose] * len(questions)), MIN_EVIDENCE_FREE[purpose])
    return builder.build(questions, min(count, max(MAX_EVIDENCE_FREE, len(questions) // 10)))


def everyday_examples(run: StoredRun, examples: Sequence[AnswerExample]) -> list[AnswerExample]:
    """They teach the generator's gate alone: one for every four of ``examples`` that need no search."""
    count = sum(not example.needs_evidence for example in examples) // 4
    texts = everyday_questions(count, run.rng("everyday"))
    return [AnswerExample(Question(f"everyday-{index}", text, synthetic=True), ()) for index, text in enumerate(texts)]
