"""The answers that a question's passages lead to, among which the decoder chose."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from selfrag.decoding.beam import Decoded, Decoder
from selfrag.decoding.facts import VerifiedRetriever
from selfrag.decoding.paths import Path
from selfrag.decoding.protocols import Retriever
from selfrag.decoding.selectors import passages_to_read
from selfrag.records import Hit, Query
from selfrag.settings.schema import DecodingSettings


@dataclass(frozen=True)
class Choice:
    """``candidates`` has an answer for each passage read, in search order, and None where a constraint rejected it."""

    chosen: Path | None
    candidates: tuple[Path | None, ...]
    verbatim: Sequence[Decoded] = ()  # the decodings whose answer is a quote in place of their path's text

    def text(self, path: Path | None) -> str:
        """What a reader would get."""
        return next((each.answer.answer for each in self.verbatim if each.path is path), path.text) if path else ""


def choices(decoder: Decoder, queries: Sequence[Query], w: DecodingSettings) -> list[Choice]:
    """Replay the search with one passage at a time. An answer that began with no search is its own only candidate.

    The generator gets the requests of the full search, so a cache holds them. Only a long answer that fell out of the
    beam needs new segments, since it is finished here.
    """
    queries = [question.query for question in decoder.standalone(decoder.respell(queries), w)]
    decoder = replace(decoder, respell=list)  # hits are pinned by their query
    decoded = decoder.decode(queries, w, abstain=False)
    read = [_first_hits(each, w) for each in decoded]
    candidates = [[each] * max(len(hits), 1) for each, hits in zip(decoded, read, strict=True)]
    search = VerifiedRetriever(decoder.retriever, decoder.facts, w) if decoder.facts and w.beta else decoder.retriever
    greedy = w.model_copy(update={"beam": 1, "beta": 0.0})
    for rank in range(w.k):
        losers = {i: hits[rank] for i, hits in enumerate(read) if hits[rank:] and not _won(hits[rank], decoded[i])}
        pinned = replace(decoder, retriever=_Pinned({_key(queries[i]): hit for i, hit in losers.items()}, search))
        replayed = pinned.decode([queries[index] for index in losers], greedy, abstain=False) if losers else []
        for index, each in zip(losers, replayed, strict=True):
            candidates[index][rank] = each
    return [
        Choice(chosen.path, tuple(each.path for each in options), [chosen, *options] if w.verbatim else ())
        for chosen, options in zip(decoded, candidates, strict=True)
    ]


def _first_hits(decoded: Decoded, w: DecodingSettings) -> Sequence[Hit]:
    return passages_to_read(decoded.hits, w) if decoded.path and decoded.path.steps[0].passage else ()


def _won(hit: Hit, decoded: Decoded) -> bool:
    return decoded.path is not None and decoded.path.steps[0].passage == hit.passage


def _key(query: Query) -> Hashable:
    return query.text, *sorted(query.filter.items())


@dataclass(frozen=True)
class _Pinned:
    """Gives a question only its pinned hit. The searches of later segments go to ``search``."""

    hits: Mapping[Hashable, Hit]
    search: Retriever

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        later = [query for query in queries if _key(query) not in self.hits]
        results = iter(self.search.retrieve(later, k) if later else ())
        return [[self.hits[_key(query)]] if _key(query) in self.hits else next(results) for query in queries]
