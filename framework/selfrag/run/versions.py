"""What each kind of cached result depends on, besides its own key. A version changes whenever the result may."""

from typing import Any

from selfrag.domain.prompts import Prompts
from selfrag.files import fingerprint
from selfrag.models.device import device_kind, uses_int8
from selfrag.models.loading import identity
from selfrag.run.reranking import reranking_choice
from selfrag.run.stored_run import StoredRun
from selfrag.settings.fingerprints import stable
from selfrag.settings.servers import strategies_server

# Raise one when the code changes that result. They also name stored studies, so a study then starts afresh.
PROMPT_FORMAT = 1
FACT_CHECKING = 6
WORD_LEVEL = 1
QUOTING = 2
CRITIC_RERANKING = 1


def weights(run: StoredRun) -> tuple[str, Any]:
    return run.folder.finished("generator").output, identity(run.settings.generator.model)


def rounding(run: StoredRun) -> list[str]:
    """For what a reranker or an NLI model gives. It is empty unless they have 8-bit weights."""
    return ["int8"] if uses_int8(run.settings.engine.precision, run.settings.device) else []


def generator(run: StoredRun) -> str:
    if run.settings.llm.writes:
        return fingerprint(_chat_model(run, "llm"), critiques(run))
    if not run.folder.record("generator"):
        return "untrained"
    settings, config = run.settings, run.settings.engine
    engine: tuple[Any, ...] = config.kind, config.precision, device_kind(settings.device)
    if config.write_above:
        engine += (config.write_above,)
    if config.kind != "transformers":
        engine += config.url, config.model, config.options
    return fingerprint(weights(run), engine, PROMPT_FORMAT, settings.decoding.max_new_tokens, settings.answer.choices)


def search(run: StoredRun) -> str:
    index, reranker = run.documents.finished("index").output, identity(run.settings.search.reranker)
    adapted = [_output(run, "critic"), CRITIC_RERANKING] if reranking_choice(run) else []
    settings = stable(run.settings, "search", exclude=("adapt",))
    return fingerprint(index, settings, reranker, run.task.hooks.identity(), *adapted, *rounding(run))


def evidence(run: StoredRun) -> str:
    return fingerprint(QUOTING, identity(run.settings.search.reranker), run.settings.answer.style, *rounding(run))


def fact_checks(run: StoredRun, facts_digest: str) -> str:
    config = run.settings.facts
    critic = _output(run, "critic")
    return fingerprint(FACT_CHECKING, facts_digest, config.nearest, config.overlap, identity(config.nli), critic)


def fact_search(run: StoredRun, facts_digest: str) -> str:
    answering = [score] if (score := run.settings.facts.answer_score) else []
    return fingerprint(
        fact_checks(run, facts_digest), identity(run.settings.search.reranker), *answering, *rounding(run)
    )


def strategy_model(run: StoredRun) -> str:
    """Names the model that writes for the strategies: a server's, the trained generator, or else its base."""
    if table := strategies_server(run.settings):
        return _chat_model(run, table)
    return fingerprint(_output(run, "generator") or identity(run.settings.generator.model))


def generations(run: StoredRun) -> str:
    settings = run.settings
    limits = settings.decoding.max_new_tokens, settings.eval.max_new_tokens, settings.generator.max_tokens
    return fingerprint(WORD_LEVEL, strategy_model(run), limits, stable(settings, "answer"), stable(settings, "engine"))


def relevance_grades(run: StoredRun) -> str:
    return fingerprint(
        _output(run, "critic"), run.settings.search.reranker, run.settings.teacher.reranker, *rounding(run)
    )


def critiques(run: StoredRun) -> str:
    return fingerprint(relevance_grades(run), run.settings.teacher.nli, run.settings.engine.precision)


def self_search(run: StoredRun) -> str:
    settings = run.settings
    return fingerprint(_output(run, "self_search"), settings.self_search.max_new_tokens, settings.engine.precision)


def baseline(run: StoredRun, adapter: str | None) -> str:
    settings = run.settings
    limits = settings.generator.max_tokens, settings.eval.max_new_tokens, settings.answer.choices
    return fingerprint(identity(settings.generator.model), adapter, limits, settings.engine.precision)


def _chat_model(run: StoredRun, table: str) -> str:
    config, llm = getattr(run.settings, table), run.settings.llm
    prompt = Prompts(run.task.domain.folder).answer_digest, stable(run.settings, "answer")
    return fingerprint(config.url, config.model, llm.options, llm.max_tokens, prompt)


def _output(run: StoredRun, stage: str) -> str | None:
    record = run.folder.record(stage)
    return record.output if record else None
