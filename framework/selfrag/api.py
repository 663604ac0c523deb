"""The public Python names. Everything that a command does starts here."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from selfrag.commands.domain_index import fallback_of, open_for_answering
from selfrag.commands.feedback import gaps, review, save_questions, store_of
from selfrag.commands.passage_search import DEFAULT_HITS, PassageSearch
from selfrag.commands.refresh import Refreshed, refresh_run
from selfrag.commands.run import RunRequest, run_launched
from selfrag.corpus.catalogue import PAGE_SIZE, ChunkedDocument, DocumentList
from selfrag.corpus.questions.history import parse_history
from selfrag.corpus.questions.limits import check_questions
from selfrag.domain import discovery
from selfrag.domain.plugin import Domain
from selfrag.errors import DataError, SettingsError
from selfrag.feedback.entries import Feedback
from selfrag.models.device import device_kind
from selfrag.progress import meter
from selfrag.records import Answer, Query, Turn
from selfrag.run.cached import NoCache
from selfrag.run.components import Components
from selfrag.run.corrected import CorrectedAnswerer
from selfrag.run.documents import Documents
from selfrag.run.folder import RunFolder
from selfrag.run.integrity import require_intact
from selfrag.run.llm_tuning import require_generator
from selfrag.run.open import locate_run, open_run
from selfrag.run.stored_run import StoredRun
from selfrag.run.trust import came_with_a_run, require_trust
from selfrag.settings.layers import nest
from selfrag.settings.schema import Settings

if TYPE_CHECKING:
    from selfrag.commands.preview import Previewed
    from selfrag.commands.show_file import ShownFile

QUESTIONS_AT_ONCE = 32
# A larger batch saves a CPU little, and holds the next answer back for minutes.
STREAMED_ON_A_CPU = 4
History = Sequence[Mapping[str, str] | Turn]


def load_domain(name: str | Path, *, trust_plugin_code: bool = False) -> Domain:
    """The plugin in a folder, or the one of that name in ``./domains``, among entry points, or bundled."""
    domain = discovery.load_domain(name)
    if came_with_a_run(domain.folder):
        require_trust(domain.hooks, trust_plugin_code)
    return domain


@dataclass(frozen=True)
class Run:
    """A run folder. ``ran`` names the stages that the call which returned it had to run.

    Under a launcher, all processes but the first only ``helped``: they return when training ends, before the run does.
    """

    path: Path
    ran: tuple[str, ...] = ()
    helped: bool = False

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each finished stage's metrics. Those of ``eval`` are the results on test."""
        return {name: record.metrics for name, record in locate_run(Path(self.path)).records().items()}

    def refresh(
        self, *, domain: str | Path | None = None, trust_plugin_code: bool = False, allow_removal: bool = False
    ) -> Refreshed:
        """Follow edited documents, keeping the weights and presets. Give ``domain`` if the plugin has moved.

        Without ``allow_removal``, it refuses to remove much of the corpus or every fact.
        """
        return refresh_run(locate_run(Path(self.path)), domain, trust_plugin_code, allow_removal)

    def tune(
        self,
        *,
        questions: str | Path | None = None,
        trials: int | None = None,
        objectives: Sequence[str] = (),
        constraints: Sequence[str] = (),
        storage: str | None = None,
        settings: Mapping[str, Any] | None = None,
        trust_plugin_code: bool = False,
    ) -> dict[str, Any]:
        """Add trials to the run's study, choose its presets anew, and return what ``selfrag tune --json`` prints.

        ``questions`` is a file of real questions to tune and calibrate on. The run keeps them for later calls.
        """
        from selfrag.commands.tune import tune_run

        wanted = {"tune.objectives": objectives, "tune.constraints": constraints}
        criteria = {key: [given] if isinstance(given, str) else list(given) for key, given in wanted.items() if given}
        overrides, path = nest({**(settings or {}), **criteria}), None if questions is None else Path(questions)
        return tune_run(folder_of(self), trials, storage, overrides, trust_plugin_code, path)

    def presets(
        self,
        *,
        add: Mapping[str, int] | None = None,
        remove: Sequence[str] = (),
        default: str | None = None,
        trust_plugin_code: bool = False,
    ) -> dict[str, Any]:
        """List the presets, after any changes. ``add`` gives names to trials, by their numbers."""
        from selfrag.commands.presets import change_presets

        gone = [remove] if isinstance(remove, str) else remove
        return change_presets(folder_of(self), add or {}, gone, default, trust_plugin_code)

    def card(self, *, trust_plugin_code: bool = False) -> Path:
        """Measure the default preset on test unless that is done, write the card, and return its path."""
        from selfrag.commands.card import write_card

        return write_card(folder_of(self), trust_plugin_code)

    def evaluate(
        self,
        *,
        questions: str | Path | None = None,
        preset: str | None = None,
        baselines: Literal["untrained", "all"] = "untrained",
        strategies: str | Sequence[str] = (),
        ablations: bool = False,
        reflection: bool = False,
        on: "Run | str | Path | None" = None,
        plot: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        trust_plugin_code: bool = False,
    ) -> dict[str, Any]:
        """What ``selfrag eval --json`` prints. ``on`` is another run, whose test set and index are then used.

        With ``questions`` or ``strategies``, a run that has only its index is scored too, on what needs no training.
        """
        if baselines not in ("untrained", "all"):
            raise SettingsError(f'There are no baselines "{baselines}". Write "all" or "untrained".')
        overrides = nest(settings or {})
        file, picture = (Path(path).expanduser() if path else None for path in (questions, plot))
        names = [name.strip() for name in (strategies.split(",") if isinstance(strategies, str) else strategies)]
        with ExitStack() as stack:
            folders = [folder_of(run) for run in ([self, on] if on else [self])]
            opened = (
                open_run(folder, trust_plugin_code, overrides, untrained=bool(names or file)) for folder in folders
            )
            components = [stack.enter_context(closing(Components.of(run))) for run in opened]
            components[-1].indexes.require_current()
            from selfrag.commands.evaluate import EvalOptions, evaluate_run
            from selfrag.reporting.plots import plot_format, plot_risk_coverage

            if picture:
                plot_format(picture)
            options = EvalOptions(file, preset, baselines == "all", ablations, reflection, names)
            results = evaluate_run(components[0], components[-1], options, overrides.get("decoding", ()))
        if picture:
            plot_risk_coverage(results, picture)
        return results

    def grade(
        self, rows: str | Path | Iterable[Mapping[str, Any]], *, trust_plugin_code: bool = False
    ) -> list[dict[str, Any]]:
        """The critic's grades on a file or on dicts of ``question`` (optional), ``passage`` and ``answer``."""
        from selfrag.commands.grade import grade_rows

        return grade_rows(folder_of(self), rows, trust_plugin_code)

    def add_feedback(
        self,
        question: str,
        answer: str,
        helpful: bool,
        correction: str | None = None,
        *,
        filter: Mapping[str, str] | None = None,
        history: History | None = None,
    ) -> str:
        """Store a rating or a correction as ``POST /feedback`` does, and return its id. It waits to be accepted."""
        given = Feedback(question, answer, helpful, correction or "", dict(filter or {}), parse_history(history))
        return store_of(folder_of(self)).add(given).id

    def feedback(
        self, *, accept: str | Sequence[str] = (), reject: str | Sequence[str] = (), correction: str | None = None
    ) -> list[dict[str, Any]]:
        """List all feedback, after deciding on these ids or on "all" that is pending.

        ``correction`` replaces that of the one entry that is accepted.
        """
        return review(folder_of(self), accept, reject, correction)

    def save_feedback(self, path: str | Path) -> int:
        """Write the accepted feedback as a question file, and return how many questions it holds."""
        return save_questions(folder_of(self), Path(path).expanduser())

    def gaps(self, *, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The questions that were refused, doubted or rated down, by topic."""
        return gaps(folder_of(self), nest(settings or {}))

    def compare(
        self, new: "Run | str | Path", *, questions: str | Path | None = None, trust_plugin_code: bool = False
    ) -> dict[str, Any]:
        """What ``selfrag compare --json`` prints, with this run as the old one."""
        from selfrag.commands.compare import compare_runs

        path = Path(questions).expanduser() if questions else None
        return compare_runs(folder_of(self), folder_of(new), path, trust_plugin_code)

    def export_rows(self, folder: str | Path) -> list[Path]:
        """Write the critic's and the generator's training rows in the released Self-RAG formats."""
        from selfrag.commands.rows import export_rows

        return export_rows(folder_of(self), Path(folder).expanduser())

    def merge(self, folder: str | Path, *, gguf: bool = False) -> Path:
        """Write the generator as ordinary weights, and return what a server is to load: the folder or its GGUF file."""
        run, target = folder_of(self), Path(folder).expanduser()
        run.manifest()
        run.finished("generator")
        require_intact(run, ["generator"], thorough=True)
        require_generator(run)
        from selfrag.models.export.merged import GGUF_FILE, write_merged

        write_merged(run / "generator", target, gguf=gguf)
        return target / GGUF_FILE if gguf else target


def adapt(
    domain: Domain | str | Path,
    *,
    data: str | None = None,
    profile: str | None = None,
    out: str | Path | None = None,
    until: str = "card",
    settings: Mapping[str, Any] | None = None,
    upgrade: bool = False,
) -> Run:
    """Run every stage whose inputs have changed, up to ``until``. ``settings`` takes dotted keys.

    An existing run keeps the defaults and the recipe that it was made with, unless ``upgrade`` is set.
    """
    domain = domain if isinstance(domain, Domain) else load_domain(domain)
    task = domain.task(data, profile, settings)
    name = domain.name if task.data_name == domain.default_data else f"{domain.name}-{task.data_name}"
    path = Path(out).expanduser() if out else Path("runs", name)
    ran = run_launched(RunRequest(task, path, until, upgrade))
    return Run(path, tuple(ran or ()), helped=ran is None)


def preview(
    domain: Domain | str | Path,
    *,
    count: int = 20,
    group: str | None = None,
    data: str | None = None,
    profile: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "list[Previewed]":
    """Have the teacher label ``count`` cases with the domain's present prompts."""
    from selfrag.commands.preview import preview_task

    domain = domain if isinstance(domain, Domain) else load_domain(domain)
    return preview_task(domain.task(data, profile, settings), count, group)


def show_file(
    domain: Domain | str | Path,
    file: str | Path,
    *,
    data: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "ShownFile":
    """One file's passages, as the model will see them, and what was left out of them."""
    from selfrag.commands import show_file as command

    domain = domain if isinstance(domain, Domain) else load_domain(domain)
    return command.show_file(domain.task(data, None, settings), file)


class SelfRAG:
    """A run or an export, ready to answer. It loads the critic only for facts, and for the strategies that grade."""

    def __init__(self, run: StoredRun, overrides: Collection[str] = (), *, lazy: bool = False) -> None:
        self._components = Components.of(run).behind(NoCache())
        self._components.indexes.require_current()
        self._documents = Documents(run)
        self._answerer = CorrectedAnswerer(self._components, overrides, fallback_of(run))
        is_local = run.folder.record("generator") and not run.settings.strategies.url
        if not lazy and (is_local or run.settings.llm.writes):
            self._components.models.generator()

    @property
    def settings(self) -> Settings:
        """The run's settings, with any overrides."""
        return self._components.run.settings

    @classmethod
    def from_pretrained(
        cls,
        run: Run | str | Path,
        *,
        index: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        trust_plugin_code: bool = False,
        lazy: bool = False,
    ) -> Self:
        """Open a run folder, an export or a Hub id. ``index`` is a run or a domain to search in place of its own.

        ``settings``, by dotted keys, win over the run's own and its presets. With ``lazy``, the generator loads only
        for the first question that passes every check.
        """
        overrides = nest(settings or {})
        opened = open_for_answering(folder_of(run), trust_plugin_code, overrides, index)
        return cls(opened, overrides.get("decoding", ()), lazy=lazy)

    def search(
        self, query: str, *, k: int = DEFAULT_HITS, filter: Mapping[str, str] | None = None
    ) -> list[dict[str, Any]]:
        """The best passages, as ``selfrag search --json`` prints them."""
        return PassageSearch(self._components)(query, k, filter)

    def grade(self, rows: str | Path | Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """As ``Run.grade``, but the critic stays loaded."""
        from selfrag.commands.grade import RowGrader

        return RowGrader(self._components)(rows)

    def documents(self, query: str = "", *, offset: int = 0, limit: int = PAGE_SIZE) -> DocumentList:
        """A page of the documents that it searches. ``query`` keeps those whose id or title holds all its words."""
        return self._documents.page(query, offset, limit)

    def document(self, id: str) -> ChunkedDocument:
        """One document's passages, in order."""
        return self._documents.read(id)

    def ask(
        self,
        question: str,
        *,
        preset: str | None = None,
        strategy: str | None = None,
        filter: Mapping[str, str] | None = None,
        history: History | None = None,
    ) -> Answer:
        """``filter`` keeps the search to passages with those exact values, such as ``{"doc": "guide.md"}``.

        ``history`` holds the earlier turns, oldest first, each as ``{"role": "user" or "assistant", "content": ...}``.
        """
        filters = [filter or {}]
        return self.ask_many([question], preset=preset, strategy=strategy, filters=filters, histories=[history])[0]

    def ask_many(
        self,
        questions: Sequence[str],
        *,
        preset: str | None = None,
        strategy: str | None = None,
        filters: Sequence[Mapping[str, str]] | None = None,
        histories: Sequence[History | None] | None = None,
    ) -> list[Answer]:
        """Answer in batches, which is faster. ``filters`` and ``histories`` have one entry for each question."""
        queries, answers = self._queries(questions, preset, strategy, filters, histories), list[Answer]()
        with meter("answering" if len(queries) > QUESTIONS_AT_ONCE else "", len(queries)) as advance:
            for start in range(0, len(queries), QUESTIONS_AT_ONCE):
                answers += (batch := self._answers(queries[start : start + QUESTIONS_AT_ONCE], preset, strategy))
                advance(len(batch))
        return answers

    def ask_each(
        self,
        questions: Sequence[str],
        *,
        preset: str | None = None,
        strategy: str | None = None,
        filters: Sequence[Mapping[str, str]] | None = None,
        histories: Sequence[History | None] | None = None,
    ) -> Iterator[Answer]:
        """As ``ask_many``, but it yields the answers as they come. Every question is checked before it returns."""
        queries = self._queries(questions, preset, strategy, filters, histories)
        size = STREAMED_ON_A_CPU if device_kind(self.settings.device) == "cpu" else QUESTIONS_AT_ONCE
        batches = [queries[:1], *(queries[start : start + size] for start in range(1, len(queries), size))]
        return (answer for batch in batches if batch for answer in self._answers(batch, preset, strategy))

    def _answers(self, queries: Sequence[Query], preset: str | None, strategy: str | None) -> list[Answer]:
        decoded = self._answerer.answer(queries, preset, strategy)
        self._answerer.log(decoded)
        return [each.answer for each in decoded]

    def _queries(
        self,
        questions: Sequence[str],
        preset: str | None,
        strategy: str | None,
        filters: Sequence[Mapping[str, str]] | None,
        histories: Sequence[History | None] | None,
    ) -> list[Query]:
        self._answerer.checked(strategy)
        self._answerer.presets[preset]
        check_questions(questions)
        self._answerer.limits.check(questions)
        if not all(isinstance(each, Mapping) for each in filters or ()):
            raise DataError('A filter is a dict, such as {"doc": "guide.md"}.')
        for name, given in (("filters", filters), ("histories", histories)):
            if given and len(given) != len(questions):
                raise DataError(f"There are {len(given)} {name} for {len(questions)} questions. Give one for each.")
        rows = zip(questions, filters or [{}] * len(questions), histories or [None] * len(questions), strict=True)
        return self._components.indexes.resolve_filters(
            [
                Query(text.strip(), {key: str(value) for key, value in wanted.items()}, parse_history(history))
                for text, wanted, history in rows
            ]
        )


def folder_of(run: Run | str | Path) -> RunFolder:
    return locate_run(run.path if isinstance(run, Run) else run)
