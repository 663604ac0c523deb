"""Draft-and-correct decoding: draft from memory, then check each word against evidence and overrule it where needed."""

from dataclasses import dataclass, field
from itertools import groupby

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.segments import Generation
from selfrag.strategies.plans import Attempt, Plan, Thresholds, cited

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


def refrag(attempt: Attempt, thresholds: Thresholds) -> Plan[Decoded]:
    """A word's support is its probability when the model reads the evidence.

    The best-supported word overrules a drafted one that it leads by more than the margin. One with (1 + margin) / 2 or
    more leads any other by that much. So a run of such words needs no redraft between them, and is one correction.
    """
    margin, answer = thresholds["refrag_margin"], _Answer()
    first = yield from attempt.write()
    attempt.tell("draft", f'Drafted with no evidence: "{first.text}"', drafted=first.text)
    if not (hits := (yield from attempt.search())):
        return attempt.conclude((), ())
    evidence, drafted, backed = hits[0].passage, _words(first), list[Word]()
    overruled, correction = None, ""
    while len(answer.words) < MAX_WORDS:
        if answer.words and (other := (yield from _other_evidence(attempt, evidence, answer.text))):
            evidence, backed = other, []
        backed = backed or _words((yield from attempt.write([evidence], answer.text)))
        word, support = backed[0]
        sure = support >= (1 + margin) / 2
        if overruled is None or not sure:
            _tell(attempt, overruled, correction)
            overruled, correction = None, ""
            drafted = drafted or _words((yield from attempt.write((), answer.text, REDRAFT_WORDS)))
            own = drafted.pop(0)[0]
            if own != word:
                checked = 0.0 if sure else _words((yield from attempt.write([evidence], answer.text, forced=own)))[0][1]
                if support - checked > margin or (own == END and not answer.words):
                    overruled, drafted = own, []
                else:
                    word, support, backed = own, checked, []
        correction += word if overruled is not None else ""
        if word == END:
            break
        answer.words.append((word, support, evidence))
        backed = backed[1:]
    _tell(attempt, overruled, correction)
    parts = groupby(answer.words, key=lambda row: row[2])
    segments = [cited("".join(word for word, _, _ in rows).strip(), [passage]) for passage, rows in parts]
    return attempt.conclude(segments, [support for _, support, _ in answer.words])


def drafts(attempt: Attempt, _: Thresholds) -> Plan[Decoded]:
    """What ``refrag`` starts from, as an answer."""
    first = yield from attempt.write()
    attempt.tell("draft", "Answered with no evidence.", drafted=first.text)
    return attempt.conclude([cited(first.text, ())], first.probabilities)


def _other_evidence(attempt: Attempt, evidence: Passage, said: str) -> Plan[Passage | None]:
    """The evidence stays while a search with the present context still finds it."""
    query = attempt.query_with(said)
    hits = yield from attempt.call(attempt.tools.glance, query)
    attempt.searches += 1
    if not hits or any(hit.passage.id == evidence.id for hit in hits):
        return None
    ranked = yield from attempt.search(said)
    return ranked[0].passage if ranked and ranked[0].passage.id != evidence.id else None


def _words(written: Generation) -> list[Word]:
    words = list(zip(written.words, written.probabilities, strict=True))
    return words if written.end is None and words else [*words, (END, 1.0 if written.end is None else written.end)]


def _tell(attempt: Attempt, overruled: str | None, correction: str) -> None:
    if overruled is not None:
        old, new = (f'"{text.strip()}"' if text else "the end" for text in (overruled, correction))
        attempt.tell(
            "correction", f"Overruled {old} with {new}.", drafted=overruled.strip(), corrected=correction.strip()
        )
