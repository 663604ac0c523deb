"""What a generator must choose among: its own segment on each passage that the run's own search returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from selfrag import tokens
from selfrag.labeling.own_answers import OwnAnswer
from selfrag.records import Query, Question
from selfrag.run.cached import SEGMENT, CallKind
from selfrag.run.components import Components
from selfrag.segments import Annotated, Request, Step

LATER_SHARE = 0.4  # at most this share of the lists' questions also get a list for their second segment
_OWN_ANSWER = CallKind[Request, str]("own answer", str, 96, "writing candidates", SEGMENT.key, SEGMENT.sort_key)


def own_answers(
    components: Components,
    questions: Sequence[Question],
    write: Callable[[Sequence[Request]], list[str]],
    version: str,
    gold_rows: Sequence[Annotated] = (),
) -> list[OwnAnswer]:
    """Candidates for each question's first segment, and for the one after the first of its answer in ``gold_rows``.

    ``version`` names the model that ``write`` runs. A request that two questions share goes to the first.
    """
    by_id = {question.id: question for question in questions}
    later = [(by_id[row.id], row.steps[:1]) for row in gold_rows if row.id in by_id and len(row.steps) > 1]
    starts: list[tuple[Question, tuple[Step, ...]]] = [(question, ()) for question in questions]
    starts += later[: round(LATER_SHARE * len(questions))]
    # As in decoding, a later search is for the question and the last segment.
    queries = [Query(" ".join([q.text, *(step.text for step in prefix)]), q.filter) for q, prefix in starts]
    results = components.retriever().retrieve(queries, components.run.settings.decoding.k)
    asked: dict[object, tuple[Request, OwnAnswer]] = {}
    for (question, prefix), hits in zip(starts, results, strict=True):
        for hit in hits:
            request = Request(question.text, prefix, tokens.RETRIEVAL, hit.passage)
            rank = hit.rank_score if question.answers else None
            asked.setdefault(SEGMENT.key(request), (request, OwnAnswer(question, hit.passage, "", rank, prefix)))
    # Each chunk loads the model anew in every process, so a large set takes large chunks.
    kind = replace(_OWN_ANSWER, chunk=max(_OWN_ANSWER.chunk, len(asked) // 8))
    texts = components.calls.wrap(kind, lambda: version, write)([request for request, _ in asked.values()])
    return [replace(answer, text=text) for (_, answer), text in zip(asked.values(), texts, strict=True)]
