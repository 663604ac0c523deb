"""A run from elsewhere may name any server. Documents, questions and keys go only to one that this user has set."""

from contextlib import suppress
from pathlib import Path

from selfrag.domain.plugin import Task
from selfrag.errors import RunError, SettingsError
from selfrag.files import cache_dir, fingerprint, read_json, write_text
from selfrag.progress import warn
from selfrag.run.folder import RECORD
from selfrag.run.stored_run import StoredRun
from selfrag.run.trust import came_with_a_run
from selfrag.settings.layers import flatten, nest
from selfrag.settings.schema import Settings
from selfrag.settings.servers import SERVER_TABLES, ServerTable


def remember_servers(task: Task) -> None:
    """Note the servers of a domain that the user builds. One that came with a run must have them given again."""
    given = flatten(nest(task.overrides))
    urls = {given.get(f"{table}.url") for table in SERVER_TABLES}
    for table in SERVER_TABLES:
        if (url := getattr(task.settings, table).url) and not _mark(task.settings, table).exists():
            if url not in urls and came_with_a_run(task.domain.folder):
                raise SettingsError(_unknown(task.domain.folder, task.settings, table))
            write_text(_mark(task.settings, table), "")


def require_own_server(run: StoredRun, table: ServerTable) -> None:
    """Raise unless the user gave that table's URL to this command, or to an earlier one on this machine."""
    config, mark = getattr(run.settings, table), _mark(run.settings, table)
    if not config.url:
        raise SettingsError(
            f'"{config.model}" writes the answers, and {table}.url does not say where it runs. '
            f"Add --set {table}.url=URL, such as http://localhost:11434/v1."
        )
    if f"{table}.url" in run.overridden:
        with suppress(OSError):
            write_text(mark, "")
    elif not mark.exists():
        if table == "llm" or not _predates_marks(run):
            raise RunError(_unknown(run.folder.path, run.settings, table))
        warn(f"This run sends questions and its own passages to {config.url}. --set {table}.url=URL confirms that.")


def _predates_marks(run: StoredRun) -> bool:
    """The first release noted no servers, so its runs keep theirs, for the documents that they hold themselves."""
    if run.manifest.export or run.other_documents or came_with_a_run(run.folder.path.resolve()):
        return False
    return any(read_json(run.folder / name / RECORD).get("format", 1) == 1 for name in run.folder.records())


def _mark(settings: Settings, table: ServerTable) -> Path:
    """The model counts too, as a local server may pass some of its models on to a hosted one."""
    config = getattr(settings, table)
    return cache_dir() / "trusted" / f"server-{fingerprint(config.url, config.model)}"


def _unknown(source: Path, settings: Settings, table: ServerTable) -> str:
    config = getattr(settings, table)
    return (
        f'{source} would send questions and passages to "{config.model}" at {config.url}, which you have not set on '
        f"this machine. Nothing was sent. To agree, or to use another server, give it once: --set {table}.url=URL"
    )
