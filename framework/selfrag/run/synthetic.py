"""Writing a run's synthetic questions with the models that its settings name."""

from collections.abc import Sequence

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.records import Question, Split
from selfrag.run.components import Components
from selfrag.run.pins import learns_from_own_answers, pin_once


def synthesize(components: Components, splits: Sequence[Split], count: int) -> list[Question]:
    """Try ``count`` questions, and deal those that pass the filters to ``splits``. A teacher's server writes them."""
    if not splits:
        return []
    from selfrag.inference.factory import open_writing_engine
    from selfrag.inference.instruct import Instruct, LocalInstruct, RemoteInstruct
    from selfrag.labeling.synthetic.evidence import choose_evidence
    from selfrag.labeling.synthetic.questions import ANSWER_TOKENS, QuestionWriter
    from selfrag.models.chat_cache import CachedChat
    from selfrag.models.pair_models import Entailment

    run, settings, pins = components.run, components.run.settings, components.run.manifest.models
    evidence = choose_evidence(run.corpus.passages(), count, load_nlp(run.task.hooks), settings.seed)
    model: Instruct
    if settings.teacher.url:
        model = RemoteInstruct(CachedChat.of(settings, "teacher"))
    else:
        name = pin_once("questions.writer", settings.questions.writer, pins)
        model = LocalInstruct(open_writing_engine(name, settings, ANSWER_TOKENS))
    nli = Entailment(settings.teacher.nli, settings.device, precision=settings.engine.precision)
    retriever, extractive = components.indexes.retriever(rerank=False), not learns_from_own_answers(settings)
    return QuestionWriter(model, nli.probabilities, retriever, settings, extractive).write(evidence, splits)
