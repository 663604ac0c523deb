"""Draft-and-correct decoding: draft from memory, then check each word against evidence and overrule it where needed."""

from dataclasses import dataclass, field
from itertools import groupby

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.segments import Generation
from selfrag.strategies.plans import Episode, Plan, Thresholds, cited

END = ""
# A redraft is soon overruled again, so it is written a few words at a time.
REDRAFT_WORDS = 4
MAX_WORDS = 400

Word = tuple[str, float]


@dataclass
class _Answer:
    words: list[tuple[str, float, Passage]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(word for word, _, _ in self.words).strip()


def refrag(episode: Episode, thresholds: Thresholds) -> Plan[Decoded]:
    """A word's support is its probability when the model reads the evidence.

    The best-supported word overrules a drafted one that it leads by more than the margin. One with (1 + margin) / 2 or
    more leads any other by that much. So a run of such words needs no redraft between them, and is one correction.
    """
    margin, answer = thresholds["refrag_margin"], _Answer()
    first = yield from episode.write()
    episode.log("draft", f'Drafted with no evidence: "{first.text}"', drafted=first.text)
    if not (hits := (yield from episode.search())):
        return (yield from episode.finish((), ()))
    evidence, drafted, grounded = hits[0].passage, _words(first), list[Word]()
    overruled, correction = None, ""
    while len(answer.words) < MAX_WORDS:
        if answer.words and (other := (yield from _other_evidence(episode, evidence, answer.text))):
            evidence, grounded = other, []
        grounded = grounded or _words((yield from episode.write([evidence], answer.text)))
        word, support = grounded[0]
        decisive = support >= (1 + margin) / 2
        if overruled is None or not decisive:
            _log_correction(episode, overruled, correction)
            overruled, correction = None, ""
            drafted = drafted or _words((yield from episode.write((), answer.text, REDRAFT_WORDS)))
            drafted_word = drafted.pop(0)[0]
            if drafted_word != word:
                drafted_support = (
                    0.0
                    if decisive
                    else _words((yield from episode.write([evidence], answer.text, forced=drafted_word)))[0][1]
                )
                if support - drafted_support > margin or (drafted_word == END and not answer.words):
                    overruled, drafted = drafted_word, []
                else:
                    word, support, grounded = drafted_word, drafted_support, []
        correction += word if overruled is not None else ""
        if word == END:
            break
        answer.words.append((word, support, evidence))
        grounded = grounded[1:]
    _log_correction(episode, overruled, correction)
    parts = groupby(answer.words, key=lambda row: row[2])
    segments = [cited("".join(word for word, _, _ in rows).strip(), [passage]) for passage, rows in parts]
    return (yield from episode.finish(segments, [support for _, support, _ in answer.words]))


def drafts(episode: Episode, _: Thresholds) -> Plan[Decoded]:
    """The uncorrected closed-book draft that ``refrag`` starts from, as an answer."""
    first = yield from episode.write()
    episode.log("draft", "Answered with no evidence.", drafted=first.text)
    return (yield from episode.finish([cited(first.text, ())], first.probabilities))


def _other_evidence(episode: Episode, evidence: Passage, answer: str) -> Plan[Passage | None]:
    """A new passage, if a search with the answer so far no longer retrieves the present evidence."""
    query = episode.query_with(answer)
    hits = yield from episode.call(episode.tools.first_stage_search, query)
    episode.searches += 1
    if not hits or any(hit.passage.id == evidence.id for hit in hits):
        return None
    ranked = yield from episode.search(answer)
    return ranked[0].passage if ranked and ranked[0].passage.id != evidence.id else None


def _words(generation: Generation) -> list[Word]:
    words = list(zip(generation.words, generation.probabilities, strict=True))
    return (
        words
        if generation.end is None and words
        else [*words, (END, 1.0 if generation.end is None else generation.end)]
    )


def _log_correction(episode: Episode, overruled: str | None, correction: str) -> None:
    if overruled is not None:
        old, new = (f'"{text.strip()}"' if text else "the end" for text in (overruled, correction))
        episode.log(
            "correction", f"Overruled {old} with {new}.", drafted=overruled.strip(), corrected=correction.strip()
        )
