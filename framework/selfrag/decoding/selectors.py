"""Choosing among paths: by the weighted score, or with no weights, as PFE-Self-RAG does."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from selfrag.decoding.paths import Path
from selfrag.records import Hit
from selfrag.settings.schema import DecodingSettings
from selfrag.text.words import stems

# How many hits the weight-free selectors choose their passages from.
POOL = 8


def hits_wanted(w: DecodingSettings) -> int:
    return w.k if w.selector == "weights" else max(w.k, POOL)


def passages_to_read(hits: Sequence[Hit], w: DecodingSettings) -> Sequence[Hit]:
    """The top k, or k by maximal marginal relevance (Carbonell and Goldstein 1998)."""
    if w.selector == "weights" or w.k == 1:
        return hits[: w.k]
    pool = tuple((hit.passage.text, hit.rank_score) for hit in hits[: hits_wanted(w)])
    return [hits[place] for place in _by_marginal_relevance(pool, w.diversity)[: w.k]]


def survivors(paths: Sequence[Path], w: DecodingSettings) -> list[Path]:
    """The unfinished paths that stay in the beam. IsUse judges whole answers, and has no say yet."""
    if w.selector == "weights":
        return sorted(paths, key=lambda path: -path.running_score(w))[: w.beam]
    paths = _front(paths, 2) if w.selector == "pareto" else paths
    return sorted(paths, key=lambda path: -math.prod(path.critiques[:2]))[: w.beam]


def winners(paths: Sequence[Path], w: DecodingSettings, *, closed: bool) -> list[Path]:
    """The best finished path, followed under ``pareto`` by the front's other answers. Earlier paths win ties."""
    merit: Callable[[Path], float] = partial(Path.score, w=w) if w.selector == "weights" else _geometric_mean
    ranked = sorted(_front(paths, 3) if w.selector == "pareto" else paths, key=merit, reverse=True)
    if closed:
        votes: dict[str, float] = defaultdict(float)
        for path in ranked:
            votes[path.text] += merit(path)
        ranked.sort(key=lambda path: -votes[path.text])
    if w.selector != "pareto":
        return ranked[:1]
    firsts: dict[str, Path] = {}
    for path in ranked:
        firsts.setdefault(path.text, path)
    return list(firsts.values())


def _geometric_mean(path: Path) -> float:
    return math.prod(path.critiques) ** (1 / 3)


def _front(paths: Sequence[Path], critiques: int) -> list[Path]:
    points = [path.critiques[:critiques] for path in paths]
    return [
        path
        for path, ours in zip(paths, points, strict=True)
        if not any(theirs != ours and all(map(float.__ge__, theirs, ours)) for theirs in points)
    ]


@lru_cache(maxsize=8192)
def _by_marginal_relevance(pool: tuple[tuple[str, float], ...], diversity: float) -> list[int]:
    """Places in the order of their choice. Likeness is the cosine of two passages' sets of word stems."""
    held = [stems(text) for text, _ in pool]
    likeness, order = dict.fromkeys(range(len(pool)), 0.0), []
    while likeness:
        best = max(likeness, key=lambda place: (1 - diversity) * pool[place][1] - diversity * likeness[place])
        order.append(best)
        del likeness[best]
        for place, known in likeness.items():
            cosine = len(held[place] & held[best]) / math.sqrt(max(len(held[place]) * len(held[best]), 1))
            likeness[place] = max(known, cosine)
    return order
