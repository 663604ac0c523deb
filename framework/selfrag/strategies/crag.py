"""Corrective RAG (Yan et al. 2024): grade the passages, then refine them into strips, search elsewhere, or do both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag.decoding.beam import Decoded
from selfrag.decoding.confidence import RETRIEVER_FEATURES
from selfrag.records import Answer, Hit, Option, Passage, Query, Segment
from selfrag.strategies.plans import Episode, Plan, Thresholds, Tools, cited, run_plans
from selfrag.text.sentences import sentence_spans
from selfrag.text.words import keywords

STRIP_SENTENCES = 3
GRADED = 3


@dataclass(frozen=True)
class Strip:
    passage: Passage  # the strip itself, with an id of its own
    whole: Passage
    grade: float


def crag(episode: Episode, thresholds: Thresholds) -> Plan[Decoded]:
    if not (strips := (yield from _corrected(episode, thresholds))[: int(thresholds["crag_strips"])]):
        return (yield from episode.finish((), ()))
    generation = yield from episode.write([strip.passage for strip in strips])
    segment = cited(generation.text, [strip.passage for strip in strips])
    used = next(strip for strip in strips if strip.passage is segment.passage)
    # The fallback's passages are read whatever their grades, but a rejected one earns no confidence.
    discount = used.grade / thresholds["crag_lower"] if used.grade < thresholds["crag_lower"] else 1.0
    return (
        yield from episode.finish(
            [replace(segment, passage=used.whole, relevance=used.grade)], generation.probabilities, discount
        )
    )


def self_crag(queries: Sequence[Query], tools: Tools, thresholds: Thresholds) -> list[Decoded]:
    """Self-RAG, whose every search returns the corrected strips."""
    episodes, wholes = list[Episode](), dict[str, Passage]()

    class Corrected:
        def retrieve(self, subqueries: Sequence[Query], k: int) -> list[list[Hit]]:
            new = [Episode(tools, query) for query in subqueries]
            episodes.extend(new)
            strip_lists = run_plans([_corrected(episode, thresholds) for episode in new], tools)
            wholes.update({strip.passage.id: strip.whole for strips in strip_lists for strip in strips})
            return [[Hit(strip.passage, strip.grade, strip.grade) for strip in strips[:k]] for strips in strip_lists]

    # Facts were already applied in the search behind the strips. Strip grades are not on the calibrated scale.
    calibration = tools.calibration and replace(tools.calibration, ignored=RETRIEVER_FEATURES)
    decoder, weights = replace(tools.decoder, retriever=Corrected()), tools.weights.model_copy(update={"beta": 0.0})
    results = []
    for query, decoded in zip(queries, decoder.decode(queries, weights, calibration, traced=True), strict=True):
        searched = {event.query for event in decoded.answer.trace}
        of_query = {
            a.query.text: a for a in episodes if a.query.text in searched and a.query.filter == query.filter
        }.values()
        trace = (*(event for episode in of_query for event in episode.events), *decoded.answer.trace)
        answer = replace(_with_wholes(decoded.answer, wholes), trace=trace)
        results.append(replace(decoded, answer=answer, searches=sum(episode.searches for episode in of_query)))
    return results


def _corrected(episode: Episode, thresholds: Thresholds) -> Plan[list[Strip]]:
    """Grade the retrieved passages, fall back if needed, and return the knowledge strips, best first."""
    upper, lower, question = thresholds["crag_upper"], thresholds["crag_lower"], episode.query.text
    retrieved = [hit.passage for hit in (yield from episode.search())[:GRADED]]
    grades = yield episode.tools.grade, [(question, passage.content) for passage in retrieved]
    best = max(grades, default=0.0)
    action = "correct" if retrieved and best >= upper else "incorrect" if best < lower or not retrieved else "ambiguous"
    options = (
        Option("", p, "it is graded too low" * (g < lower), relevance=g) for p, g in zip(retrieved, grades, strict=True)
    )
    episode.log("grade", f"The passages are {action}: the best has {best:.2f}.", candidates=tuple(options))
    kept = [passage for passage, grade in zip(retrieved, grades, strict=True) if grade >= lower]
    if action != "correct":
        query = Query(" ".join(keywords(question)) or question, episode.query.filter)
        more = [hit.passage for hit in (yield from episode.call(episode.tools.fallback, query))[:GRADED]]
        episode.searches += 1
        episode.log(
            "fallback", f"Rewrote the query, and found {len(more)} passages in the fallback index.", query=query.text
        )
        kept += [passage for passage in more if passage not in kept]
    pieces = [(piece, passage) for passage in kept for piece in _strips(passage)]
    grades = yield episode.tools.grade, [(question, piece.content) for piece, _ in pieces]
    strips = sorted((Strip(*pair, grade) for pair, grade in zip(pieces, grades, strict=True)), key=lambda s: -s.grade)
    episode.log("refine", f"Cut {len(kept)} passages into {len(strips)} strips, and ranked them.")
    return strips


def _strips(passage: Passage) -> list[Passage]:
    """Split into strips of even length, so that no last sentence stands alone."""
    spans = sentence_spans(passage.text)
    count = max(round(len(spans) / STRIP_SENTENCES), 1)
    if count == 1:
        return [passage]
    runs = (spans[len(spans) * n // count : len(spans) * (n + 1) // count] for n in range(count))
    return [replace(passage, id=f"{passage.id}#{n}", text=passage.text[r[0][0] : r[-1][1]]) for n, r in enumerate(runs)]


def _with_wholes(answer: Answer, wholes: dict[str, Passage]) -> Answer:
    def whole(segment: Segment) -> Segment:
        cited = tuple({wholes[p.id].id: wholes[p.id] for p in segment.passages}.values())
        return replace(segment, passage=cited[0] if cited else None, other_passages=cited[1:])

    return replace(
        answer,
        segments=tuple(map(whole, answer.segments)),
        nearest=tuple({wholes[p.id].id: wholes[p.id] for p in answer.nearest}.values()),
        alternatives=tuple(_with_wholes(other, wholes) for other in answer.alternatives),
    )
