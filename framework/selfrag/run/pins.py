"""A run pins each model to the revision that it first saw."""

from importlib.util import find_spec
from pathlib import Path

from selfrag import tokens
from selfrag.errors import ModelError, SettingsError, require
from selfrag.files import read_json
from selfrag.models.loading import fetch, is_instruct, pin, shared_tokenizer
from selfrag.settings.layers import merge, nest
from selfrag.settings.schema import SelfSearchSettings, Settings
from selfrag.training.tracking import require_tracker
from selfrag.tuning.alternatives import Alternatives


def models_in_use(settings: Settings, *, training: bool) -> dict[str, str]:
    """Each local model by the setting that names it."""
    names = {"index.embedder": settings.index.embedder if settings.index.mode != "bm25" else ""}
    if training:
        teacher = settings.teacher
        small = {"teacher.reranker": teacher.reranker, "teacher.nli": teacher.nli}
        names |= {"generator.model": "" if settings.llm.writes else settings.generator.model}
        names |= {"search.reranker": settings.search.reranker}
        names |= {"self_search.model": settings.self_search.model if settings.self_search.enabled else ""}
        if settings.generator.train:
            names |= {"critic.model": settings.critic.model, "critic.support_model": settings.critic.support_model}
            names |= {"teacher.model": "" if teacher.url else teacher.model} if teacher.model else small
    return {key: name for key, name in names.items() if name}


def learns_from_own_answers(settings: Settings) -> bool:
    """Whether answers are an instruct model's own sentences, and not learnt from gold answers."""
    if settings.llm.writes:
        return True
    return settings.generator.train and settings.reflection.enabled and is_instruct(settings.generator.model)


def require_independent_judge(judge: str, settings: Settings) -> None:
    for key, used in models_in_use(settings, training=True).items():
        if used.partition("@")[0] == judge.partition("@")[0]:
            raise SettingsError(f"eval.judge is also this run's {key}, and would judge its own work. Set another.")


def _require_reflection_tokens(base: str) -> None:
    vocabulary = shared_tokenizer(base).get_vocab()
    if missing := [token for token in tokens.ALL_TOKENS if token not in vocabulary]:
        raise ModelError(
            f'"{base}" lacks the reflection token {missing[0]}, so it must be trained. Leave generator.train on, '
            "or choose a Self-RAG model such as selfrag/selfrag_llama2_7b."
        )


def _require_self_search(config: SelfSearchSettings) -> None:
    if config.steps and not find_spec("trl"):
        require("trl", "ssrl")
    if read_json(fetch(config.model) / "config.json").get("is_encoder_decoder"):
        raise SettingsError("self_search.model is an encoder-decoder. Choose a decoder-only model, such as a SmolLM2.")


def pin_once(key: str, name: str, pins: dict[str, str]) -> str:
    """The pinned name from ``pins``, to which it is added if it is new."""
    if name not in pins or Path(name).is_dir():
        try:
            pins[name] = pin(name)
        except ModelError as error:
            raise ModelError(f"{key}: {error}") from error
    return pins[name]


def pinned(settings: Settings, pins: dict[str, str], *, training: bool, facts: bool = False) -> Settings:
    """Every model is fetched now, so that a wrong name fails before any work."""
    names = models_in_use(settings, training=training)
    judges = training and settings.tune.judged and not settings.answer.choices
    names |= {"eval.judge": settings.eval.judge} if judges else {}
    names |= {"facts.nli": settings.facts.nli} if facts and training else {}
    changes = nest({key: pin_once(key, name, pins) for key, name in names.items()})
    if training:
        rerankers = [name and pin_once("tune.rerankers", name, pins) for name in settings.tune.rerankers]
        changes = merge(changes, {"tune": {"rerankers": rerankers}})
    settings = Settings.model_validate(merge(settings.model_dump(), changes))
    if training:
        Alternatives.of(settings)
        require_tracker(settings)
    if judges:
        require_independent_judge(settings.eval.judge, settings)
    if training and not (settings.generator.train or settings.llm.writes):
        _require_reflection_tokens(settings.generator.model)
    if training and settings.self_search.enabled:
        _require_self_search(settings.self_search)
    if training and settings.engine.kind != "transformers" and not settings.llm.writes:
        from selfrag.inference.factory import check_engine

        check_engine(settings)
    return settings
