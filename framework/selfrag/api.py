"""The public Python names. Everything that a command does starts here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from selfrag.domain import discovery
from selfrag.domain.plugin import Domain
from selfrag.domain.resolve import nest
from selfrag.domain.settings import DecodingSettings
from selfrag.errors import DataError, RunError, SettingsError, suggest
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.opening import locate_run, open_run, presets_of
from selfrag.pipeline.refresh import Refreshed, refresh_run
from selfrag.pipeline.runner import run_task
from selfrag.pipeline.trust import came_with_a_run, require_trust
from selfrag.progress import meter
from selfrag.records import Answer, Query

MAX_QUESTION_CHARACTERS = 2000
QUESTIONS_AT_ONCE = 32


def load_domain(name: str | Path, *, trust_plugin_code: bool = False) -> Domain:
    """The plugin in a folder, or the one of that name in ``./domains``, among entry points, or bundled."""
    domain = discovery.load_domain(name)
    if came_with_a_run(domain.folder):
        require_trust(domain.hooks, trust_plugin_code)
    return domain


@dataclass(frozen=True)
class Run:
    """A run folder. ``ran`` names the stages that the call which returned it had to run."""

    path: Path
    ran: tuple[str, ...] = ()

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each finished stage's figures. Those of ``eval`` are the results on test."""
        return {name: record.metrics for name, record in RunFolder(Path(self.path)).records().items()}

    def refresh(self, *, domain: str | Path | None = None, trust_plugin_code: bool = False) -> Refreshed:
        """Follow edited documents, keeping the weights and presets. Give ``domain`` if the plugin has moved."""
        return refresh_run(locate_run(Path(self.path)), domain, trust_plugin_code)


def adapt(
    domain: Domain | str | Path,
    *,
    data: str | None = None,
    profile: str | None = None,
    out: str | Path | None = None,
    until: str = "card",
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Run every stage whose inputs have changed, up to ``until``. ``settings`` takes dotted keys."""
    domain = domain if isinstance(domain, Domain) else load_domain(domain)
    task = domain.task(data, profile, settings)
    name = domain.name if task.data_name == domain.default_data else f"{domain.name}-{task.data_name}"
    path = Path(out).expanduser() if out else Path("runs", name)
    return Run(path, tuple(run_task(task, path, until, settings or {})))


class SelfRAG:
    """A trained run, ready to answer. It needs no critic."""

    def __init__(self, context: Context) -> None:
        settings = context.settings.index
        if not settings.existing and context.index.digest() != context.corpus.digest:
            raise RunError(
                f"The index of {context.folder.path} lacks its passages. Run: selfrag refresh {context.folder.path}"
            )
        self._context = context
        self._presets = presets_of(context)
        self._decoder = context.decoder(context.generator(), context.retriever())

    @classmethod
    def from_pretrained(
        cls, run: Run | str | Path, *, settings: Mapping[str, Any] | None = None, trust_plugin_code: bool = False
    ) -> Self:
        """Open a run folder or a Hub id. ``settings``, by dotted keys, win over the run's own and its presets."""
        overrides = nest(settings or {})
        model = cls(open_run(locate_run(run.path if isinstance(run, Run) else run), trust_plugin_code, overrides))
        chosen = overrides.get("decoding", {})
        model._presets = {n: {k: v for k, v in p.items() if k not in chosen} for n, p in model._presets.items()}
        return model

    def ask(self, question: str, *, preset: str | None = None, filter: Mapping[str, str] | None = None) -> Answer:
        """``filter`` keeps the search to passages with those exact values, such as ``{"doc": "guide.md"}``."""
        return self.ask_many([question], preset=preset, filters=[filter or {}])[0]

    def ask_many(
        self, questions: Sequence[str], *, preset: str | None = None, filters: Sequence[Mapping[str, str]] | None = None
    ) -> list[Answer]:
        """Answer in batches, which is faster. ``filters`` has one entry for each question."""
        weights = self._weights(preset or self._context.settings.tune.preset)
        check_questions(questions)
        pairs = zip(questions, filters or [{}] * len(questions), strict=True)
        queries = self._context.resolved([Query(text.strip(), dict(chosen)) for text, chosen in pairs])
        answers: list[Answer] = []
        with meter("answering" if len(queries) > QUESTIONS_AT_ONCE else "", len(queries)) as advance:
            for start in range(0, len(queries), QUESTIONS_AT_ONCE):
                decoded = self._decoder.decode(queries[start : start + QUESTIONS_AT_ONCE], weights)
                answers += [result.answer for result in decoded]
                advance(len(decoded))
        return answers

    def _weights(self, preset: str) -> DecodingSettings:
        if preset not in self._presets:
            raise SettingsError(f'This run has no preset "{preset}". {suggest(preset, self._presets)}')
        return self._context.settings.decoding.model_copy(update=self._presets[preset])


def check_questions(questions: Sequence[str]) -> None:
    """A question is never cut, so one that is too long is refused."""
    for number, text in enumerate(questions, 1):
        name = f"Question {number}" if len(questions) > 1 else "The question"
        if not text.strip():
            raise DataError(f"{name} is empty. Type what you want to know.")
        if len(text) > MAX_QUESTION_CHARACTERS:
            raise DataError(
                f"{name} has {len(text):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}. Shorten it."
            )
