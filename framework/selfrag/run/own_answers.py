"""An instruct generator's training rows: its own answers to the training questions, and requests for its gate."""

from collections.abc import Sequence
from functools import partial

from selfrag import tokens
from selfrag.files import fingerprint
from selfrag.labeling.gate_data.everyday import everyday_questions
from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.labeling.own_answers import OwnAnswer
from selfrag.models.chat_format import ChatPrompts
from selfrag.records import HIDDEN, Case, Question
from selfrag.run import versions
from selfrag.run.candidate_lists import own_answers
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun
from selfrag.training.annotate import answer_sharded
from selfrag.training.distributed import DistributedState

# Requests that need no search, and those that do beside the domain's own questions. People type bare topics too.
NO_RETRIEVAL, EVERYDAY, OUT_OF_DOMAIN, TOPICS = 96, 32, 20, 24


def training_questions(run: StoredRun) -> list[Question]:
    """A seeded sample. A question and its unanswerable twin count as one, as they share most of their candidates."""
    questions = run.questions("train")
    texts = set(list(dict.fromkeys(question.text for question in questions))[: run.settings.reflection.questions])
    return sorted((q for q in questions if q.text in texts), key=lambda question: HIDDEN in question.filter)


def base_model_answers(
    components: Components, questions: Sequence[Question], distributed: DistributedState
) -> list[OwnAnswer]:
    run, settings = components.run, components.run.settings
    version = fingerprint(
        versions.baseline(run, None), settings.decoding.max_new_tokens, ChatPrompts.for_answers(settings.answer)
    )
    return own_answers(
        components, questions, partial(distributed.run_on_all, partial(answer_sharded, settings)), version
    )


def gate_cases(run: StoredRun, questions: Sequence[Question]) -> list[Case]:
    """Requests whose first Retrieve token is known."""
    rng = run.rng("gate")
    searching = [question.text for question in questions]
    searching += [*everyday_questions(EVERYDAY, rng), *out_of_domain_questions(for_training=True)[:OUT_OF_DOMAIN]]
    topics = sorted({(p.section or p.title).rpartition(" > ")[2].lower() for p in run.corpus.passages()} - {""})
    searching += rng.sample(topics, min(TOPICS, len(topics)))
    modes = dict.fromkeys(no_retrieval_requests(NO_RETRIEVAL, rng), tokens.NO_RETRIEVAL)
    modes |= dict.fromkeys(searching, tokens.RETRIEVAL)
    return [Case("retrieve", text, gold=mode) for text, mode in modes.items()]
