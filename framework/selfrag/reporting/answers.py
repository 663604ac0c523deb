"""An answer in words, for the terminal, chat clients and the page alike."""

from dataclasses import dataclass

from selfrag.records import Answer, Passage, Segment
from selfrag.reporting.abstentions import why_abstained
from selfrag.settings.schema import Settings
from selfrag.text.grounding import lacking, ungrounded

I_DO_NOT_KNOW = "I don't know."
DOUBTFUL_BELOW = 0.2
# Abstention that is set by the cost of a wrong answer already withholds those under about 0.5.
DOUBTFUL_BELOW_WITH_WRONG_COST = 0.65
# Nearer to [No support], at 0, than to [Partially supported], at 0.5.
UNSUPPORTED_BELOW = 0.25


@dataclass(frozen=True)
class Caveat:
    """What a reader must be told beside an answer, or why there is none. ``text`` is empty if there is nothing."""

    text: str = ""
    doubtful: bool = False


def caveat(answer: Answer, settings: Settings | None = None, *, filtered: bool = True) -> Caveat:
    """An answer is doubtful if its confidence is low for a run with these settings, or a citation is unsupported."""
    if answer.clarification:
        return Caveat()
    if answer.abstained:
        return Caveat(why_abstained(answer, filtered=filtered))
    if _needed_no_search(answer):
        return Caveat("This reply rests on no document.")
    low = DOUBTFUL_BELOW_WITH_WRONG_COST if settings and settings.tune.wrong_cost else DOUBTFUL_BELOW
    reasons = [f"confidence is low ({answer.confidence:.2f})"] if answer.confidence < low else []
    reasons += dict.fromkeys(filter(None, (_unsupported(segment, answer) for segment in answer.segments)))
    return Caveat(f"Doubtful: {'; '.join(reasons)}. Check it before you rely on it.", True) if reasons else Caveat()


def _needed_no_search(answer: Answer) -> bool:
    actions = {event.action for event in answer.trace}
    return "no-search" in actions and not (answer.from_memory or any(s.passage for s in answer.segments))


def _unsupported(segment: Segment, answer: Answer) -> str:
    if not segment.passage or segment.support is None or segment.support >= UNSUPPORTED_BELOW:
        return ""
    what = f'"{segment.text}"' if len(answer.segments) > 1 else "it"
    mentions = tuple(ungrounded(segment.text, segment.passage.content))
    return f"its source does not support {what}" + (f" ({lacking(mentions)})" if mentions else "")


def marked_segments(answer: Answer) -> tuple[list[str], list[Passage]]:
    """Each segment with the numbers of its sources, and the sources in the order of their numbers.

    A clarifying question or the note of a missing part comes last.
    """
    cited = cited_passages(answer)
    numbers = {passage.id: f"[{number}]" for number, passage in enumerate(cited, 1)}
    uncited = "[from memory]" if answer.from_memory else "" if _needed_no_search(answer) else "[no source]"
    marks = ("".join(numbers[passage.id] for passage in segment.passages) or uncited for segment in answer.segments)
    texts = [_marked(segment.text, mark) for segment, mark in zip(answer.segments, marks, strict=True)]
    return [*texts, *filter(None, (answer.clarification, answer.missing_note))], cited


def cited_passages(answer: Answer) -> list[Passage]:
    """Each once, in the order of its first citation."""
    return list({passage.id: passage for segment in answer.segments for passage in segment.passages}.values())


def _marked(text: str, mark: str) -> str:
    """A mark on the line of a closing fence would leave the code block open."""
    gap = "\n" if text.endswith(("```", "~~~")) else " "
    return text + gap + mark if mark else text
