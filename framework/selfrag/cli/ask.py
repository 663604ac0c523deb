"""``selfrag ask``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from selfrag.cli import options
from selfrag.errors import SettingsError

if TYPE_CHECKING:
    from selfrag.records import Answer

DOUBTFUL = 0.2


def ask(
    run: options.RunName,
    question: Annotated[str | None, typer.Argument(metavar="[QUESTION]")] = None,
    questions: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of questions.")] = None,
    preset: options.Preset = None,
    filters: options.Filter = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Answer from a run, with citations."""
    from selfrag.api import SelfRAG
    from selfrag.cli.output import say, say_json, say_wrapped
    from selfrag.corpus.asked import check_questions
    from selfrag.corpus.questions import read_questions
    from selfrag.domain.resolve import nest, parse_overrides, parse_pairs
    from selfrag.domain.schema import validate
    from selfrag.domain.settings import Settings
    from selfrag.records import Question

    if (question is None) == (questions is None):
        raise SettingsError('Give one question in quotes, as in: selfrag ask RUN "What is ...?", or --questions FILE.')
    chosen, settings = parse_pairs(filters or (), "--filter"), parse_overrides(changes or ())
    asked = [Question("", question or "")]
    if questions:
        asked = read_questions(
            questions,
            validate(Settings, {"questions": nest(settings).get("questions", {})}, "--set").questions,
            need_answers=False,
        )
    texts = [row.text for row in asked]
    check_questions(texts)
    model = SelfRAG.from_pretrained(run, settings=settings, trust_plugin_code=trust)
    answers = model.ask_many(texts, preset=preset, filters=[row.filter | chosen for row in asked])
    if as_json:
        rows = [{"question": text, **answer.to_dict()} for text, answer in zip(texts, answers, strict=True)]
        say_json(rows if questions else rows[0])
        return
    for text, answer in zip(texts, answers, strict=True):
        if questions:
            say_wrapped(f"Q: {text}")
        _show(answer)
        if questions:
            say()


def _show(answer: "Answer") -> None:
    from selfrag.cli.output import say, say_passage, say_wrapped

    if answer.abstained:
        say(f"I don't know: the documents do not seem to answer this (confidence {answer.confidence:.2f}).")
        for number, passage in enumerate(answer.nearest, 1):
            say()
            say_passage(number, passage, "among the nearest passages")
        return
    cited = list({s.passage.id: s.passage for s in answer.segments if s.passage}.values())
    marks = {passage.id: f" [{number}]" for number, passage in enumerate(cited, 1)}
    say_wrapped(" ".join(s.text + (marks[s.passage.id] if s.passage else " [no source]") for s in answer.segments))
    for other in answer.alternatives:
        sources = ", ".join(dict.fromkeys(s.passage.doc for s in other.segments if s.passage)) or "no source"
        say_wrapped(f"Or (confidence {other.confidence:.2f}; {sources}): {other.answer}")
    if answer.confidence < DOUBTFUL:
        say(f"Doubtful (confidence {answer.confidence:.2f}): check it before you rely on it.")
    for number, passage in enumerate(cited, 1):
        segments = [s for s in answer.segments if s.passage and s.passage.id == passage.id]
        relevance, support = min(s.relevance or 0 for s in segments), min(s.support or 0 for s in segments)
        say()
        say_passage(number, passage, f"relevance {relevance:.2f}, support {support:.2f}")
