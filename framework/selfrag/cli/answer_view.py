"""An answer and its trace in the terminal."""

from selfrag.cli.output import say, say_passage, say_wrapped
from selfrag.decoding.signals import TRACED_VALUES
from selfrag.records import Answer, Event, Option
from selfrag.reporting.answers import I_DO_NOT_KNOW, caveat, marked_segments
from selfrag.settings.schema import Settings
from selfrag.text.highlight import supporting_spans
from selfrag.text.quotes import joined


def show(answer: Answer, settings: Settings | None = None, *, trace: bool = False, filtered: bool = True) -> None:
    if answer.abstained and not answer.clarification:
        say_wrapped(f"{I_DO_NOT_KNOW} {caveat(answer, settings, filtered=filtered).text}")
        for number, passage in enumerate(answer.nearest, 1):
            say()
            say_passage(number, passage, "among the nearest passages")
    else:
        _show_cited(answer, caveat(answer, settings).text, trace)
    if trace:
        say(f"\nTrace (confidence {answer.confidence:.2f})")
        for number, event in enumerate(answer.trace, 1):
            _show_event(number, event)


def _show_cited(answer: Answer, warning: str, marked: bool) -> None:
    texts, cited = marked_segments(answer)
    in_code = False
    for line in joined(texts).splitlines():
        in_code ^= line.startswith("```")
        if in_code:
            say(line)
        elif line.strip():
            say_wrapped(line)
    for other in answer.alternatives:
        sources = ", ".join(dict.fromkeys(s.passage.doc for s in other.segments if s.passage)) or "no source"
        say_wrapped(f"Or (confidence {other.confidence:.2f}; {sources}): {other.answer}")
    if warning:
        say_wrapped(warning)
    for number, passage in enumerate(cited, 1):
        segments = [s for s in answer.segments if passage in s.passages]
        grades = {
            name: [g for s in segments if (g := getattr(s, name)) is not None] for name in ("relevance", "support")
        }
        text = " ".join(segment.text for segment in segments)
        say()
        detail = ", ".join(f"{name} {min(values):.2f}" for name, values in grades.items() if values) or "not graded"
        say_passage(number, passage, detail, supporting_spans(text, passage.text) if marked else ())


def _show_event(number: int, event: Event) -> None:
    place = "" if event.segment is None else f"Segment {event.segment + 1}: "
    say_wrapped(f"{number}. {place}{event.note}" + (f' Query: "{event.query}"' if event.query else ""))
    for line in event.drafted.splitlines() if event.action == "recall" else ():
        say_wrapped(line, "     ")
    for option in event.candidates:
        _show_option(option)


def _show_option(option: Option) -> None:
    source = f"from {option.passage.doc}" if option.passage else "with no passage"
    text = f'"{option.text}" ' if option.text else ""
    say_wrapped(
        f"{'-' if option.lost else '+'} {text}{source}" + (f"; lost: {option.lost}" if option.lost else ""), "   "
    )
    values = {name: option.value_of(name) for name in ("score", *TRACED_VALUES)}
    say_wrapped(", ".join(f"{name} {value:.2f}" for name, value in values.items() if value is not None), "     ")
    if conflict := option.conflict:
        say_wrapped(f'may contradict a fact ({conflict.chance:.2f}): "{conflict.fact}" ({conflict.source})', "     ")
