"""The ``selfrag`` command. Verbs import the library inside their functions, so that ``--help`` is quick."""

import io
import sys

import typer

from selfrag.errors import SelfRAGError

app = typer.Typer(
    help="Turn a team's documents into a Self-RAG model that searches, cites, grades itself and abstains.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except SelfRAGError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
