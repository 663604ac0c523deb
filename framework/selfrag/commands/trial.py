"""One step of each chosen model's work, on a few made-up lines, so that an unsupported model fails before labelling.

The steps are the run's own code, on the real weights, device and precision. A pass is remembered in the cache.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from selfrag import tokens
from selfrag.errors import ModelError, SelfRAGError
from selfrag.files import cache_dir, fingerprint, read_json, write_text
from selfrag.labeling.cases import Labelled
from selfrag.models.loading import fetch, identity
from selfrag.progress import note
from selfrag.records import Case, Passage
from selfrag.run.pins import learns_from_own_answers, models_in_use
from selfrag.segments import Annotated, Step
from selfrag.settings.layers import merge
from selfrag.settings.schema import Settings
from selfrag.tokens import Group

if TYPE_CHECKING:
    from selfrag.inference.protocol import Engine, Scores, Script

# The model types that the test suite trains. ``run`` tries any other itself, for those who skip ``check``.
TESTED = frozenset(
    {"llama", "qwen3", "qwen3_5", "gemma3", "gemma4", "phi3", "granitemoehybrid", "lfm2", "t5", "t5gemma"}
    | {"bert", "deberta-v2"}
)
_TRAINED = ("generator.model", "critic.model", "critic.support_model")
_ONE_STEP = {"epochs": 1, "min_steps": 0}

_QUESTION = "When do owls hunt?"
_OWLS = Passage("1", "owls", "Owls", "Owls hunt at night, by ear.")
_TAX = Passage("2", "tax", "Tax", "Forms are due in May.")
_ROWS = [
    Annotated(
        "1", _QUESTION, (Step(tokens.RETRIEVAL, "At night.", _OWLS, tokens.RELEVANT, tokens.FULLY),), tokens.UTILITY[-1]
    ),
    Annotated("2", _QUESTION, (Step(tokens.RETRIEVAL, "", _TAX, tokens.IRRELEVANT),)),
]


def model_faults(settings: Settings, *, writer: bool = False, facts: bool = False) -> list[str]:
    """What is wrong with the models of ``settings``. ``writer`` and ``facts`` add the models that those need."""
    names = models_in_use(settings, training=True)
    if writer and settings.questions.writer != names.get("generator.model", "").partition("@")[0]:
        names["questions.writer"] = settings.questions.writer
    names |= {"facts.nli": settings.facts.nli} if facts else {}
    names |= {"eval.judge": settings.eval.judge} if settings.tune.judged and not settings.answer.choices else {}
    faults = []
    for key, name in names.items():
        try:
            _try(key, name, settings)
        except SelfRAGError as error:
            faults.append(str(error))
    return faults


def try_untested_models(settings: Settings) -> None:
    """Raise now what training a model of an untested type would raise later."""
    for key, name in models_in_use(settings, training=True).items():
        config = fetch(name) / "config.json"
        if key in _TRAINED and not (config.is_file() and read_json(config).get("model_type") in TESTED):
            _try(key, name, settings)


def _try(key: str, name: str, settings: Settings) -> None:
    if not (step := _STEPS.get(key)):
        return
    tables = settings.model_dump(
        mode="json", include={key.partition(".")[0], "device", "training", "reflection", "engine"}
    )
    libraries = [version(library) for library in ("selfrag", "torch", "transformers", "peft")]
    passed = cache_dir() / "models" / fingerprint(key, identity(name), tables, libraries)
    if passed.exists():
        return
    note(f"trying {key}")
    once: dict[str, Any] = {
        "critic": _ONE_STEP,
        "generator": _ONE_STEP,
        "self_search": _ONE_STEP,
        "reflection": {"epochs": 1},
    }
    once["tracking"] = {"to": ""}
    try:
        with TemporaryDirectory() as folder:
            step(name, Settings.model_validate(merge(settings.model_dump(), once)), Path(folder))
    except SelfRAGError as error:
        raise ModelError(f"{key}: {error}") from error
    except OSError:
        raise  # this machine's fault, which the command line explains
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(". ")
        raise ModelError(
            f'{key}: "{name}" is not supported in this role, as one step of it failed ({cause}). Choose another model: '
            "docs/guides/scaling.md lists the tested families."
        ) from error
    with suppress(OSError):  # with a read-only cache, it is tried again next time
        write_text(passed, "")


def _generator(name: str, settings: Settings, folder: Path) -> None:
    from selfrag.inference.factory import open_local_engine
    from selfrag.models.generator_files import adopt
    from selfrag.training.generator import train_generator
    from selfrag.training.reflection import train_reflection

    if not settings.generator.train:
        adopt(folder, name, settings.generator.max_tokens)
    elif learns_from_own_answers(settings):
        train_reflection(_ROWS, settings, folder)
    else:
        train_generator(_ROWS, settings, folder)
    _decode(open_local_engine(folder, settings))


def _decode(engine: "Engine") -> None:
    """Two rows of unequal lengths, of which one ends first: that takes padding, the KV cache, and dropping a row."""
    from selfrag.inference.protocol import Job

    def script(count: int, scores: "Scores") -> "Script[float]":
        for _ in range(count):
            scores = yield scores.best_word()
        return float(scores.stopping())

    prompts = [engine.layout.plain(text) for text in (_QUESTION, _OWLS.text + _QUESTION)]
    if any(map(math.isnan, engine.run([Job(each, partial(script, 1 + row)) for row, each in enumerate(prompts)]))):
        raise FloatingPointError("its logits are not numbers")


def _critic(name: str, settings: Settings, folder: Path) -> None:
    from selfrag.training.critic import train_critic

    group: Group = "support" if name == settings.critic.model_for("support") else "relevance"
    cases = [Case(group, _QUESTION, passage.text, sentence="At night.") for passage in (_OWLS, _TAX, _OWLS)]
    labels = tokens.GROUPS[group]
    train_critic(group, [Labelled(case, labels[row % 2], row == 2) for row, case in enumerate(cases)], settings, folder)


def _self_search(_: str, settings: Settings, folder: Path) -> None:
    from selfrag.self_search.steps import STEPS
    from selfrag.training.distributed import DistributedState
    from selfrag.training.warm_start import warm_start

    warm_start([(_QUESTION, ["At night."] * len(STEPS))], settings, folder, DistributedState())


def _writer(name: str, settings: Settings, _: Path) -> None:
    from selfrag.inference.factory import open_writing_engine

    _decode(open_writing_engine(name, settings, 2))


def _teacher(name: str, settings: Settings, _: Path) -> None:
    from selfrag.models.chat import LocalChat

    LocalChat(name, settings.device).replies([_QUESTION], 2, 0, "", lambda *_: None)


def _reranker(name: str, settings: Settings, _: Path) -> None:
    from selfrag.models.pair_models import Reranker

    Reranker(name, settings.device, settings.engine.precision).scores([(_QUESTION, _OWLS.text), (_QUESTION, _TAX.text)])


def _entailment(key: str, name: str, settings: Settings, _: Path) -> None:
    from selfrag.models.pair_models import Entailment

    Entailment(name, settings.device, key, precision=settings.engine.precision).probabilities(
        [(_OWLS.text, "Owls hunt.")]
    )


# The embedder has no step here, as indexing runs it first.
_STEPS: dict[str, Callable[[str, Settings, Path], None]] = {
    "generator.model": _generator,
    "critic.model": _critic,
    "critic.support_model": _critic,
    "self_search.model": _self_search,
    "questions.writer": _writer,
    "teacher.model": _teacher,
    "teacher.reranker": _reranker,
    "search.reranker": _reranker,
    **{key: partial(_entailment, key) for key in ("teacher.nli", "facts.nli", "eval.judge")},
}
