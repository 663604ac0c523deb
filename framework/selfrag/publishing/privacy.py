"""Keep local paths, server addresses and secrets out of an export."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from selfrag.errors import RunError
from selfrag.settings.layers import merge, nest

# Settings that name a team's files or servers, each with the value that an export has in its place.
PRIVATE: dict[str, Any] = {
    **dict.fromkeys(("index.url", "index.ca_certs", "llm.url", "teacher.url", "questions.sheet"), ""),
    **dict.fromkeys(("engine.url", "engine.model", "strategies.url", "strategies.model", "strategies.fallback"), ""),
    **dict.fromkeys(("teacher.labels", "annotate.rows", "documents.exclude", "tune.rerankers"), ()),
    **dict.fromkeys(("index.existing", "teacher.label_folders", "documents.columns", "questions.columns"), None),
    "llm.options": None,
    "index.prefix": "selfrag-",
    "engine.kind": "transformers",
}
_SECRET_NAME = re.compile(r"KEY|TOKEN|PASSWORD|SECRET|CREDENTIAL|^SELFRAG_STORAGE$")
_MIN_SECRET = 8
_SUSPECT = {
    "what looks like an access token": r"\b(?:hf_|sk-|ghp_|xox[bp]-|AKIA)[\w-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY",
    "a URL with a password": r"://[^/\s:@\"']+:[^/\s@\"']+@",
    "a path in a home folder": r"(?<![\w./:-])/(?:home|Users)/[\w.-]+/|\b[A-Z]:\\+Users\\",
}
# In code, "/v1/search" and "/kg/day" look like paths too. These do not: a usual root, a file's name, or a Windows path.
_ROOTS = "data|etc|export|media|mnt|net|nfs|opt|private|root|scratch|srv|tmp|usr|var|Volumes|work|workspace"
_ABSOLUTE_PATH = (
    rf"""(?:(?<=["'\s=])|(?<=file://))(?:/(?:{_ROOTS})/[\w.-]|(?:/[\w.-]+){{2,}}\.[A-Za-z]\w*|(?!/(?:api|v\d))(?:/[\w.-]+){{3}})"""
    r"""|(?<=["'\s])[A-Z]:(?:\\+|/)\w{2}|(?<=["'])\\{2,4}[\w.-]{3,}\\+\w{2}"""
)


def without_paths(value: Any) -> Any:
    """A copy of a JSON value in which each path is cut to its last part."""
    if isinstance(value, dict):
        return {without_paths(key): without_paths(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(each) for each in value]
    if isinstance(value, str):
        for path in (PurePosixPath(value), PureWindowsPath(value)):
            if path.name and (path.is_absolute() or value.startswith(("~/", "./", "../"))):
                return path.name
    return value


def shared_settings(settings: Mapping[str, Any], models: Mapping[str, str]) -> dict[str, Any]:
    """The settings with private values blanked. ``models`` maps a setting to the exported model that it names."""
    values = merge(without_paths(dict(settings)), nest({**PRIVATE, **models}))
    return {
        name: {key: value for key, value in table.items() if value is not None} if isinstance(table, dict) else table
        for name, table in values.items()
    }


def shared_command(command: str, domain: str, local: Iterable[str]) -> str:
    """The command of a run, with YOURS for each private value, and for each of the settings ``local``."""
    words, hidden = shlex.split(command), {*PRIVATE, *local} - {"engine.kind"}
    words[2] = domain
    for index, word in enumerate(words):
        key, _, value = word.partition("=")
        within = any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in hidden)
        if words[index - 1] == "--set" and (within or without_paths(value) != value):
            words[index] = f"{key}=YOURS"
    return shlex.join(words)


def refuse_leaks(folder: Path, names: Iterable[str], places: Iterable[Path]) -> None:
    """Raise if one of these text files holds a secret of the environment, or a path in one of ``places``."""
    patterns = dict(_SUSPECT)
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _MIN_SECRET and not value.isalpha():
            patterns[f"the value of {name}"] = re.escape(value)
    roots = [re.escape(str(place)) + ("/" if len(place.parts) < 3 else r"\b") for place in places if place.name]
    patterns["a local path"] = rf"(?<![\w.:-])(?:{'|'.join(roots)})"
    for name in names:
        text = (folder / name).read_text(encoding="utf-8", errors="replace")
        in_code = {"an absolute path": _ABSOLUTE_PATH} if name.endswith(".py") else {}
        for what, pattern in (patterns | in_code).items():
            if match := re.search(pattern, text):
                line = text.count("\n", 0, match.start()) + 1
                raise RunError(
                    f"Nothing was exported: {name}, line {line}, would hold {what}. Take it out of the domain and of "
                    "its copy in the run's plugin folder, and export again."
                )
