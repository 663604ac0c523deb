"""The ``selfrag`` command. Verbs import the library inside their functions, so that ``--help`` is quick."""

import io
import sys
from collections.abc import Callable

import typer

from selfrag.cli import (
    ask,
    card,
    check,
    compare,
    domains,
    evaluate,
    export,
    feedback,
    grade,
    mcp,
    merge,
    new,
    presets,
    preview,
    publish,
    refresh,
    rows,
    run,
    search,
    serve,
    tune,
)
from selfrag.errors import SelfRAGError, storage_errors
from selfrag.models.device import tune_process

app = typer.Typer(
    help="Turn a team's documents into a Self-RAG model that searches, cites, grades itself and abstains.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
VERBS: dict[str, Callable[..., None]] = {
    "domains": domains.domains,
    "new": new.new,
    "check": check.check,
    "preview": preview.preview,
    "search": search.search,
    "run": run.run,
    "ask": ask.ask,
    "tune": tune.tune,
    "presets": presets.presets,
    "eval": evaluate.evaluate,
    "card": card.card,
    "export": export.export,
    "publish": publish.publish,
    "serve": serve.serve,
    "mcp": mcp.mcp,
    "feedback": feedback.feedback,
    "compare": compare.compare,
    "grade": grade.grade,
    "rows": rows.rows,
    "merge": merge.merge,
    "refresh": refresh.refresh,
}
for name, verb in VERBS.items():
    app.command(name)(verb)


def main() -> None:
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    try:
        with storage_errors():
            app()
    except SelfRAGError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
