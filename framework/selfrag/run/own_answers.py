"""An instruct generator's training rows: its own answers to the training questions, and requests for its gate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from selfrag import tokens
from selfrag.files import fingerprint
from selfrag.labeling.gate_data.everyday import everyday_questions
from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.labeling.own_answers import OwnAnswer
from selfrag.models.chat_format import ChatPrompts
from selfrag.records import HIDDEN, Query, Question
from selfrag.run import versions
from selfrag.run.cached import SEGMENT, CallKind
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun
from selfrag.segments import Annotated, Request, Step
from selfrag.training.annotate import answer_sharded
from selfrag.training.distributed import DistributedState

# Requests that need no search, and those that do beside the domain's own questions. People type bare topics too.
NO_RETRIEVAL, EVERYDAY, OUT_OF_DOMAIN, TOPICS = 96, 32, 20, 24
_OWN_ANSWER = CallKind[Request, str]("own answer", str, 96, "writing candidates", SEGMENT.key, SEGMENT.sort_key)


def training_questions(run: StoredRun) -> list[Question]:
    """A seeded sample. A question and its unanswerable twin count as one, as they share most of their candidates."""
    questions = run.questions("train")
    texts = set(list(dict.fromkeys(question.text for question in questions))[: run.settings.reflection.questions])
    return sorted((q for q in questions if q.text in texts), key=lambda question: HIDDEN in question.filter)


def own_answers(
    components: Components, questions: Sequence[Question], distributed: DistributedState
) -> list[OwnAnswer]:
    """What the base model writes on each passage that the run's own search returns."""
    run, settings = components.run, components.run.settings
    results = components.retriever().retrieve([Query(q.text, q.filter) for q in questions], settings.decoding.k)
    asked: dict[tuple[str, str], tuple[Question, Request]] = {}
    for question, hits in zip(questions, results, strict=True):
        for hit in hits:
            request = Request(question.text, (), tokens.RETRIEVAL, hit.passage)
            asked.setdefault((question.text, hit.passage.id), (question, request))
    # Each chunk loads the model anew in every process, so a large set takes large chunks.
    kind = replace(_OWN_ANSWER, chunk=max(_OWN_ANSWER.chunk, len(asked) // 8))
    version = fingerprint(
        versions.baseline(run, None), settings.decoding.max_new_tokens, ChatPrompts.for_answers(settings.answer)
    )
    write = components.calls.wrap(
        kind, lambda: version, partial(distributed.run_on_all, partial(answer_sharded, settings))
    )
    texts = write([request for _, request in asked.values()])
    return [OwnAnswer(q, r.passage, text) for (q, r), text in zip(asked.values(), texts, strict=True) if r.passage]


def gate_rows(run: StoredRun, questions: Sequence[Question]) -> list[Annotated]:
    """Each teaches the first Retrieve token alone."""
    rng = run.rng("gate")
    searching = [question.text for question in questions]
    searching += [*everyday_questions(EVERYDAY, rng), *out_of_domain_questions(for_training=True)[:OUT_OF_DOMAIN]]
    topics = sorted({(p.section or p.title).rpartition(" > ")[2].lower() for p in run.corpus.passages()} - {""})
    searching += rng.sample(topics, min(TOPICS, len(topics)))
    modes = dict.fromkeys(no_retrieval_requests(NO_RETRIEVAL, rng), tokens.NO_RETRIEVAL)
    modes |= dict.fromkeys(searching, tokens.RETRIEVAL)
    return [Annotated(f"gate-{index}", text, (Step(mode, ""),)) for index, (text, mode) in enumerate(modes.items())]
