"""Plugin code that came with a run, as in a Hub download or an export, runs only if the user says so."""

import ast
from contextlib import suppress
from pathlib import Path

from selfrag.domain.discovery import locations
from selfrag.domain.hooks import Hooks
from selfrag.errors import RunError
from selfrag.files import cache_dir, write_text


def remember(hooks: Hooks) -> None:
    """Note that the user has built a run with this very code."""
    if hooks.digest:
        with suppress(OSError):  # without the note, the run asks for --trust-plugin-code
            write_text(_mark(hooks), "")


def require_trust(hooks: Hooks, trusted: bool) -> None:
    """Nothing that a run says of itself counts here: only the code's hash, against what this user already runs."""
    if trusted or not hooks.digest or _mark(hooks).exists() or _is_inert(hooks.path):
        return
    own = (location.folder / "plugin.py" for location in locations().values())
    if not any(Hooks(path).digest == hooks.digest for path in own):
        raise RunError(
            f"{hooks.path} is plugin code from elsewhere, and could do anything that you can. "
            "Read it, then pass --trust-plugin-code (in Python, trust_plugin_code=True)."
        )


def came_with_a_run(folder: Path) -> bool:
    return (folder.parent / "manifest.json").is_file() or any(part.startswith("models--") for part in folder.parts)


def _mark(hooks: Hooks) -> Path:
    return cache_dir() / "trusted" / hooks.digest


def _is_inert(path: Path) -> bool:
    """Comments and a docstring, as ``selfrag new`` writes it."""
    try:
        body = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return False
    return all(isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) for node in body)
