"""The stages, and what each one's fingerprint covers."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from selfrag.domain.prompts import Prompts
from selfrag.files import file_sha256, fingerprint
from selfrag.labeling.human_labels import labels_identity, row_files
from selfrag.models.loading import identity
from selfrag.pipeline import indexing
from selfrag.pipeline.context import FINETUNED, Context
from selfrag.pipeline.presets import Choices, Presets
from selfrag.settings.schema import Settings

_REINFORCING = ("steps", "prompts", "rollouts", "rl_learning_rate", "temperature", "paper_share")
ANSWERING = ("passes", "fallback_below", "real_search")


@dataclass(frozen=True)
class Stage:
    """``work`` is "module.function" in this package, imported only to run: a run with nothing to do needs no torch.

    Raise ``version`` when a stage's files change their format or meaning.
    """

    name: str
    work: str
    after: tuple[str, ...]
    inputs: Callable[[Context], Any]
    version: int = 1
    in_place: bool = False  # it updates its folder, by transactions of its own
    is_intact: Callable[[Context], bool] = lambda _: True
    is_wanted: Callable[[Settings], bool] = lambda _: True

    def run(self, context: Context, out: Path) -> dict[str, Any]:
        module, function = self.work.split(".")
        return getattr(import_module(f"selfrag.pipeline.{module}"), function)(context, out)


def _shared(context: Context) -> Any:
    settings = context.settings
    return context.corpus.questions_digest, settings.seed, settings.answer, context.task.hooks.identity()


def _label(context: Context) -> Any:
    settings, teacher = context.settings, context.settings.teacher
    prompts = Prompts(context.task.domain.folder).digest if teacher.model else None
    return (
        _shared(context),
        settings.questions,
        teacher,
        prompts,
        identity(teacher.model),
        settings.generator.train and labels_identity(context.task),
    )


def _annotate(context: Context) -> Any:
    settings, imported = context.settings, [file_sha256(path) for path in row_files(context.task)]
    return _shared(context), settings.annotate, settings.engine.precision, imported


def _arithmetic(settings: Settings) -> Any:
    """The other training settings change how the work is spread, and not its result."""
    return settings.seed, settings.training.precision, settings.training.qlora


def _critic(context: Context) -> Any:
    own = context.settings.critic
    return own, identity(own.model), identity(own.support_model), _arithmetic(context.settings)


def _generator(context: Context) -> Any:
    settings = context.settings
    own = settings.generator
    facts = (context.facts_digest, settings.facts) if context.facts_digest and settings.facts.loss_weight else ()
    return own, identity(own.model), settings.decoding.max_new_tokens, _arithmetic(settings), *facts


def warm_start_key(context: Context) -> str:
    settings = context.settings
    own = settings.self_search.model_dump(exclude={*ANSWERING, *_REINFORCING})
    data = context.folder.finished("label").output, context.corpus.digest, settings.strategies.questions
    return fingerprint(_shared(context), data, own, identity(settings.self_search.model), _arithmetic(settings))


def _self_search(context: Context) -> Any:
    return warm_start_key(context), context.settings.self_search.model_dump(include={*_REINFORCING})


def _tune(context: Context) -> Any:
    settings = context.settings
    own = settings.tune.model_dump(exclude={"preset"})
    judge = settings.tune.judged and identity(settings.eval.judge)
    engine = settings.engine.model_dump(exclude={"rows", "cache_mb", "requests"})
    search = settings.search, identity(settings.search.reranker), context.facts_digest and context.facts_version()
    return _shared(context), own, judge, engine, settings.decoding, search


def _eval(context: Context) -> Any:
    presets, own = Presets(context), context.settings.eval.model_dump(exclude={"judge", "judged", "timed"})
    finetuned = sorted(path.name for path in (context.folder / FINETUNED).glob("*"))
    return _tune(context), own, presets.default, presets[None].weights, finetuned


def _card(context: Context) -> Any:
    task = context.task
    return (
        task.domain.spec.card,
        task.data,
        context.folder.figures_are_older(),
        context.corpus.digest,
        Choices.read(context.folder),
        (recalling := context.folder.record("self_search")) and recalling.output,
    )


_SEARCHED = ("index", "label")
PIPELINE = (
    Stage("corpus", "indexing.corpus", (), indexing.corpus_inputs),
    Stage("index", "indexing.index", (), indexing.index_inputs, in_place=True, is_intact=indexing.index_is_intact),
    Stage("label", "learning.label", ("index",), _label, version=2),
    Stage("critic", "learning.critic", ("label",), _critic, version=2),
    Stage("annotate", "learning.annotate", (*_SEARCHED, "critic"), _annotate, version=3),
    Stage("generator", "learning.generator", ("annotate",), _generator),
    Stage(
        "self_search", "self_searching.self_search", ("label",), _self_search, is_wanted=lambda s: s.self_search.enabled
    ),
    Stage("tune", "tuning.tune", (*_SEARCHED, "generator"), _tune, version=4),
    Stage("eval", "evaluating.evaluate", (*_SEARCHED, "generator", "tune"), _eval, version=4),
    Stage("card", "carding.card", ("critic", "generator", "tune", "eval"), _card, version=2),
)


def stage_named(name: str) -> Stage:
    return next(stage for stage in PIPELINE if stage.name == name)


def stages_of(settings: Settings) -> list[Stage]:
    return [stage for stage in PIPELINE if stage.is_wanted(settings)]
