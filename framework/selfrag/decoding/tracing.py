"""The trace of a beam search: each expansion, its candidates, and why they were rejected."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from selfrag import tokens
from selfrag.decoding.paths import Path
from selfrag.decoding.selectors import why_lost
from selfrag.decoding.signals import SIGNALS
from selfrag.records import Event, Hit, Option
from selfrag.settings.schema import DecodingSettings
from selfrag.text.grounding import lacking

_ACTIONS = {
    tokens.RETRIEVAL: ("search", "Searched the documents."),
    tokens.CONTINUE: ("keep-passage", "Kept to the last passage."),
    tokens.NO_RETRIEVAL: ("no-search", "Saw no need for a search."),
}


@dataclass(frozen=True)
class Expansion:
    """The candidates generated after one path, each with the hard constraint that it violated, if any."""

    path: Path
    mode: str
    query: str
    children: Sequence[tuple[Path, str]]
    demoted: Sequence[Hit]


def demotions(hits: Sequence[Hit]) -> Iterator[Event]:
    for hit in hits:
        if hit.conflict:
            note = f'A passage of {hit.passage.doc} ranks lower, as it may contradict the fact "{hit.conflict.fact}"'
            yield Event("fact", f"{note} ({hit.conflict.source}).", conflict=hit.conflict)


def trace_of(
    expansions: Sequence[Expansion],
    finished: Sequence[Path],
    best: Path | None,
    w: DecodingSettings,
    added: Collection[str] = (),
) -> Iterator[Event]:
    """``added`` has the ids of the passages whose candidates joined the best path's answer."""

    def leads_to(start: Path, path: Path | None) -> bool:
        return path is not None and path.steps[: len(start.steps)] == start.steps

    def option(child: Path, violation: str) -> Option:
        node, chosen = child.nodes[-1], not violation and leads_to(child, best)
        chosen = chosen or (not violation and (passage := child.steps[-1].passage) is not None and passage.id in added)
        endings = [path for path in finished if leads_to(child, path)]
        final_scores = [path.score(w) for path in endings]
        lost = "" if chosen else violation or why_lost(endings, finished, best, w)
        return Option(
            node.candidate.step.text,
            node.candidate.step.passage,
            lost,
            max(final_scores, default=child.score(w)),
            None if node.candidate.external else math.exp(node.candidate.log_prob),
            conflict=node.conflict,
        ).with_signals({signal.name: signal.value(node) for signal in SIGNALS})

    for expansion in expansions:
        yield from demotions(expansion.demoted)
        action, note = _ACTIONS[expansion.mode]
        options = sorted(
            (option(*child) for child in expansion.children), key=lambda o: (bool(o.lost), -(o.score or 0))
        )
        if not options:
            note = "Searched the documents, and found nothing."
        elif expansion.mode == tokens.CONTINUE and not expansion.path.steps:
            note = "Kept the passage of the last answer."
        if followed := leads_to(expansion.path, best) or not expansion.path.steps:
            yield Event(action, note, expansion.query, len(expansion.path.steps), tuple(options))
        if not followed:
            yield Event(
                action, f'After "{expansion.path.text}", which lost: {note}', expansion.query, None, tuple(options)
            )
        for child, violation in expansion.children:
            if (review := child.nodes[-1].review) and review.reason and leads_to(child, best):
                note = f'Quoted the passage in place of "{review.reply}": {review.reason}.'
                yield Event("quote", note, drafted=review.reply, corrected=child.steps[-1].text)
            if (ungrounded := child.nodes[-1].ungrounded) and not violation:
                yield Event("unsupported", f'"{child.steps[-1].text}" has no support: {lacking(ungrounded)}.')
