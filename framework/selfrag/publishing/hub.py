"""Publish an export on the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir

from selfrag.api import Run, folder_of
from selfrag.errors import HubError, RunError, SettingsError
from selfrag.files import read_json
from selfrag.progress import warn
from selfrag.publishing.export import MEMORISING, Export, export, read_export
from selfrag.reporting.card import HERE
from selfrag.run.folder import CARD, MANIFEST
from selfrag.run.staging import staging

_LOG_IN = "Set HF_TOKEN to a token that may write there, or run: hf auth login"


@dataclass(frozen=True)
class Published:
    """``url`` is empty after a dry run."""

    url: str
    files: dict[str, int]
    private: bool


def publish(
    run: Run | str | Path,
    repo_id: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    with_corpus: bool = False,
    merged: bool = False,
    gguf: bool = False,
    trust_plugin_code: bool = False,
) -> Published:
    """Upload an export as it is, or a run's export with these options, in one commit."""
    _check_name(repo_id)
    source = folder_of(run)
    is_export = source.manifest().export is not None
    if is_export:
        exported = read_export(source)
        _check_options(exported, with_corpus=with_corpus, merged=merged, gguf=gguf)
        warn(MEMORISING)
    if not dry_run:
        _check_access(repo_id, public)
    with staging(Path(gettempdir())) as temporary:
        if not is_export:
            options = {"with_corpus": with_corpus, "merged": merged, "gguf": gguf}
            exported = export(source.path, temporary / "export", trust_plugin_code=trust_plugin_code, **options)
        url, private = ("", not public) if dry_run else _upload(exported, repo_id, public)
    return Published(url, exported.files, private)


def _check_name(repo_id: str) -> None:
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo_id)
        _, _ = repo_id.split("/")
    except ValueError:
        raise SettingsError(
            f'"{repo_id}" is no Hub id. Write OWNER/NAME, in letters, digits, "-", "_" and ".".'
        ) from None


def _check_options(exported: Export, *, with_corpus: bool, merged: bool, gguf: bool) -> None:
    if exported.with_corpus and not with_corpus:
        raise RunError(f"{exported.path} holds the documents. Add --with-corpus to upload them, or export without it.")
    for flag, part, requested in (
        ("--with-corpus", "index/i", with_corpus),
        ("--merged", "merged/", merged),
        ("--gguf", "gguf/", gguf),
    ):
        if requested and not any(name.startswith(part) for name in exported.files):
            raise RunError(f"{exported.path} was exported without {flag}. Publish its run, or export that again.")


def _check_access(repo_id: str, public: bool) -> None:
    """Check the token and the repository's visibility, before the slow work of exporting."""
    from huggingface_hub import HfApi, get_token
    from huggingface_hub.errors import RepositoryNotFoundError

    if not get_token():
        raise HubError(f"Publishing needs a Hugging Face token. {_LOG_IN}")
    with _hub_errors(repo_id):
        HfApi().whoami()
        try:
            is_public = not HfApi().model_info(repo_id).private
        except RepositoryNotFoundError:
            return
    if is_public and not public:
        raise HubError(f"{repo_id} is public. Add --public to upload there, or choose another name.")


def _upload(exported: Export, repo_id: str, public: bool) -> tuple[str, bool]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api = HfApi()
    card = (exported.path / CARD).read_text(encoding="utf-8").replace(HERE, HERE.replace('"."', f'"{repo_id}"'))
    with _hub_errors(repo_id):
        url = api.create_repo(repo_id, private=not public, exist_ok=True)
        info = api.model_info(repo_id)
        remote_files = {file.rfilename for file in info.siblings or ()}
        # Only what an earlier export put there is removed.
        earlier = read_json(Path(api.hf_hub_download(repo_id, MANIFEST))) if MANIFEST in remote_files else {}
        stale = sorted(remote_files & set(earlier.get("export", {}).get("files", ())) - set(exported.files))
        added = [
            CommitOperationAdd(name, card.encode() if name == CARD else exported.path / name) for name in exported.files
        ]
        api.create_commit(
            repo_id, [*map(CommitOperationDelete, stale), *added], commit_message="Upload a selfrag model"
        )
    if any(name.startswith("corpus/passages") for name in stale):
        warn("An earlier upload held the documents, and the repository's history still does.")
    if public and info.private:
        warn(f"{repo_id} was private, and stays so: its history would become public too. Change that in its settings.")
    return str(url), bool(info.private)


@contextmanager
def _hub_errors(repo_id: str) -> Iterator[None]:
    """The client wraps a failed transfer in errors of several kinds, with the reply somewhere among their causes."""
    try:
        yield
    except Exception as error:
        causes: list[BaseException] = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        replies = [reply for cause in causes if (reply := getattr(cause, "response", None)) is not None]
        if any(reply.status_code in (401, 403) for reply in replies):
            raise HubError(f"The Hub refused the token for {repo_id}. {_LOG_IN}") from error
        reason = " ".join(str(causes[-1]).split())[:300] or type(error).__name__
        raise HubError(
            f"The upload to {repo_id} did not finish ({reason}). The repository has no half of it. "
            "Repeat the command: large files that arrived are not sent again."
        ) from error
