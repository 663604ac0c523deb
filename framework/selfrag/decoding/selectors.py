"""Choosing among paths: by the weighted score, or with no weights, as PFE-Self-RAG does."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from selfrag.decoding.paths import Path
from selfrag.records import Hit, Passage
from selfrag.settings.schema import DecodingSettings
from selfrag.text.words import stems

# How many hits the weight-free selectors choose their passages from.
POOL = 8


def hits_needed(w: DecodingSettings) -> int:
    return w.k if w.selector == "weights" else max(w.k, POOL)


def passages_to_read(hits: Sequence[Hit], w: DecodingSettings) -> Sequence[Hit]:
    """The top k, or k by maximal marginal relevance (Carbonell and Goldstein 1998)."""
    if w.selector == "weights" or w.k == 1:
        return hits[: w.k]
    pool = tuple((hit.passage.text, hit.rank_score) for hit in hits[: hits_needed(w)])
    return [hits[index] for index in _by_marginal_relevance(pool, w.diversity)[: w.k]]


def with_suggested(hits: Sequence[Hit], suggested: Sequence[Passage], k: int) -> list[Hit]:
    """Up to ``k``, in which the passages that a conversation suggests take the place of any hit but the first."""
    if not (hits and suggested):
        return list(hits)
    own = {hit.passage.id: hit for hit in hits}
    wanted = [hits[0], *(own.get(passage.id) or Hit(passage, hits[-1].score) for passage in suggested), *hits]
    firsts: dict[str, Hit] = {}
    for hit in wanted:
        firsts.setdefault(hit.passage.text, hit)
    return list(firsts.values())[:k]


def survivors(paths: Sequence[Path], w: DecodingSettings) -> list[Path]:
    """The unfinished paths that stay in the beam. IsUse judges whole answers, so it is not used yet."""
    if w.selector == "weights":
        return sorted(paths, key=lambda path: -path.running_score(w))[: w.beam]
    paths = _pareto_front(paths, 2) if w.selector == "pareto" else paths
    return sorted(paths, key=lambda path: -math.prod(path.critiques[:2]))[: w.beam]


def ranked(paths: Sequence[Path], w: DecodingSettings) -> list[Path]:
    """Finished paths, best first."""
    return sorted(paths, key=_scorer(w), reverse=True)


def winners(paths: Sequence[Path], w: DecodingSettings, *, closed: bool) -> list[Path]:
    """The best finished path, followed under ``pareto`` by the front's other answers. Earlier paths win ties."""
    score, order = _scorer(w), ranked(_pareto_front(paths, 3) if w.selector == "pareto" else paths, w)
    if closed:
        votes: dict[str, float] = defaultdict(float)
        for path in order:
            votes[path.text] += score(path)
        order.sort(key=lambda path: -votes[path.text])
    if w.selector != "pareto":
        return order[:1]
    firsts: dict[str, Path] = {}
    for path in order:
        firsts.setdefault(path.text, path)
    return list(firsts.values())


def why_lost(endings: Sequence[Path], finished: Sequence[Path], best: Path | None, w: DecodingSettings) -> str:
    """Why a candidate did not win. ``endings`` are the finished paths that include it."""
    if not (endings and best):
        return "it fell out of the beam"
    score = _scorer(w)
    if w.selector == "pareto" and not any(path in endings for path in _pareto_front(finished, 3)):
        return "another candidate beats it on relevance, support and utility at once"
    if max(map(score, endings)) > score(best):
        return "the candidates that gave another answer outvoted it"
    if w.selector != "weights":
        return "its geometric mean of relevance, support and utility is no higher"
    return "it was outscored"


def _scorer(w: DecodingSettings) -> Callable[[Path], float]:
    return partial(Path.score, w=w) if w.selector == "weights" else _geometric_mean


def _geometric_mean(path: Path) -> float:
    return math.prod(path.critiques) ** (1 / 3)


def _pareto_front(paths: Sequence[Path], critiques: int) -> list[Path]:
    points = [path.critiques[:critiques] for path in paths]
    return [
        path
        for path, point in zip(paths, points, strict=True)
        if not any(other != point and all(map(float.__ge__, other, point)) for other in points)
    ]


@lru_cache(maxsize=8192)
def _by_marginal_relevance(pool: tuple[tuple[str, float], ...], diversity: float) -> list[int]:
    """Indices into ``pool`` in MMR order. Similarity is the cosine of two passages' sets of word stems."""
    stem_sets = [stems(text) for text, _ in pool]
    similarity, order = dict.fromkeys(range(len(pool)), 0.0), []
    while similarity:
        best = max(similarity, key=lambda index: (1 - diversity) * pool[index][1] - diversity * similarity[index])
        order.append(best)
        del similarity[best]
        for index, previous in similarity.items():
            cosine = len(stem_sets[index] & stem_sets[best]) / math.sqrt(
                max(len(stem_sets[index]) * len(stem_sets[best]), 1)
            )
            similarity[index] = max(previous, cosine)
    return order
