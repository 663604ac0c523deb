"""``selfrag ask``"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from selfrag.cli import options
from selfrag.errors import DataError, FilterError, ModelError, SettingsError


def ask(
    run: options.RunName,
    question: Annotated[str | None, typer.Argument(metavar="[QUESTION]", help="Leave it out to converse.")] = None,
    questions: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of questions.")] = None,
    preset: options.Preset = None,
    strategy: options.Strategy = None,
    filters: options.Filter = None,
    index: options.Index = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show each step, and the candidates that lost.")] = False,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Answer from a run, with citations."""
    from selfrag.api import SelfRAG
    from selfrag.cli.answer_view import show
    from selfrag.cli.output import say, say_json, say_json_list, say_wrapped
    from selfrag.corpus.questions.limits import check_questions
    from selfrag.corpus.questions.reader import read_questions
    from selfrag.domain.schema import validate
    from selfrag.files import to_json
    from selfrag.records import Question, Turn
    from selfrag.settings.layers import nest, parse_overrides, parse_pairs
    from selfrag.settings.schema import Settings
    from selfrag.text.control import printable_json

    if question is not None and questions is not None:
        raise SettingsError('Give one question in quotes, as in: selfrag ask RUN "What is ...?", or --questions FILE.')
    chosen, settings = parse_pairs(filters or (), "--filter"), parse_overrides(changes or ())
    asked = [] if question is None else [Question("", question)]
    if questions:
        layout = validate(Settings, {"questions": nest(settings).get("questions", {})}, "--set").questions
        asked = read_questions(questions, layout, need_answers=False)
    texts = [row.text for row in asked]
    check_questions(texts)
    model = SelfRAG.from_pretrained(run, index=index, settings=settings, trust_plugin_code=trust, lazy=True)
    wanted, histories = [row.filter | chosen for row in asked], [row.history for row in asked]
    answers = model.ask_each(texts, preset=preset, strategy=strategy, filters=wanted, histories=histories)
    history: list[Turn] = []

    def reply(text: str) -> None:
        answer = model.ask(text, preset=preset, strategy=strategy, filter=chosen, history=history)
        history.extend([Turn("user", text), Turn("assistant", answer.clarification or answer.answer)])
        if as_json:
            print(printable_json(to_json({"question": text, **answer.to_dict()})))
        else:
            show(answer, model.settings, trace=trace, filtered=bool(chosen))
            say()

    if question is None and questions is None:
        _converse(reply, history.clear)
    elif as_json:
        rows = ({"question": text, **answer.to_dict()} for text, answer in zip(texts, answers, strict=True))
        if questions:
            say_json_list(rows)
        else:
            say_json(next(rows))
    else:
        for text, within, answer in zip(texts, wanted, answers, strict=True):
            if questions:
                say_wrapped(f"Q: {text}")
            show(answer, model.settings, trace=trace, filtered=bool(within))
            if questions:
                say()
            sys.stdout.flush()


def _converse(reply: Callable[[str], None], forget: Callable[[], None]) -> None:
    """A fault in one question does not end the conversation."""
    for line in filter(None, map(str.strip, _lines())):
        if line in ("exit", "quit"):
            return
        if line == "/new":
            forget()
            continue
        try:
            reply(line)
        except (DataError, FilterError, ModelError) as error:
            print(f"error: {error}", file=sys.stderr)
        sys.stdout.flush()


def _lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from sys.stdin
        return
    with suppress(ImportError):
        import readline  # noqa: F401  (it gives input() its history and editing)
    print("Ask a question. /new starts a new conversation, and Ctrl-D leaves.", file=sys.stderr)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            yield input("? " if sys.stdout.isatty() else "")
