"""The passages that hold a question's evidence or, where it marks none, its answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from selfrag.corpus.questions.phrases import Words, covered, grams, holds, plain_words, telling
from selfrag.corpus.questions.shortlist import Candidate, Needle, shortlist
from selfrag.records import Passage, Question
from selfrag.settings.schema import Settings

FOUND_SHARE = 0.6  # of the evidence, or of a paraphrased answer's words
REAL_PART = 8  # words in a row, which two texts seldom share by chance
MOST_EQUALS = 3
_VERDICTS = {"yes", "no", "true", "false", "maybe"}


@dataclass(frozen=True, slots=True)
class Finding:
    """``passages`` come best first. ``problem`` says what was not found and what to do; both may be set."""

    passages: tuple[Passage, ...] = ()
    problem: str = ""


@dataclass(frozen=True, slots=True)
class _Search:
    owner: int
    kind: Literal["evidence", "answer", "question"]
    words: Words
    asked: frozenset[str]
    needle: Needle

    def overlap(self, candidate: Candidate) -> int:
        return len(self.asked.intersection(candidate.content))


def find_gold(
    questions: Sequence[Question], passages: Callable[[], Iterable[Passage]], settings: Settings
) -> list[Finding]:
    """One finding for each question, within its ``doc`` and ``filter``. Streams the passages at most twice."""
    searches = [search for owner, question in enumerate(questions) for search in _searches(owner, question, settings)]
    lists = shortlist([search.needle for search in searches], passages()) if searches else []
    # A text that no passage holds whole may go on in a neighbour, which lookalikes elsewhere have crowded out.
    again = {
        index: replace(search.needle, doc=found[0].passage.doc)
        for index, (search, found) in enumerate(zip(searches, lists, strict=True))
        if search.needle.doc is None and found and len(search.words) > REAL_PART
        if not holds(found[0].content, search.words)
    }
    for index, found in zip(again, shortlist(list(again.values()), passages()) if again else (), strict=True):
        seen = {candidate.position for candidate in lists[index]}
        lists[index] += [candidate for candidate in found if candidate.position not in seen]
    results: list[list[tuple[_Search, list[Candidate]]]] = [[] for _ in questions]
    for search, found in zip(searches, lists, strict=True):
        results[search.owner].append((search, found))
    return [_finding(question, result, settings) for question, result in zip(questions, results, strict=True)]


def _spans(question: Question, settings: Settings) -> list[Words]:
    """The answers that can be looked for: a verdict such as "no" is in any passage, and says nothing there."""
    spans = [] if settings.answer.choices else map(plain_words, question.answers)
    return [words for words in spans if words and " ".join(words) not in _VERDICTS]


def _searches(owner: int, question: Question, settings: Settings) -> list[_Search]:
    asked = telling(plain_words(question.text))
    hints: frozenset[Words] = frozenset((word,) for word in asked)
    doc = question.doc or question.filter.get("doc")

    def search(kind: Literal["evidence", "answer", "question"], words: Words) -> _Search:
        if kind == "question":
            runs = hints
        elif kind == "evidence" and len(words) > REAL_PART:
            runs = frozenset(grams(words, 3))
        else:
            rejoined = ["".join(run) for run in (words, *grams(words, 2))] if len(words) <= REAL_PART else []
            runs = frozenset((*((word,) for word in (*telling(words), *rejoined)), *grams(words, 2)))
        # Within one document a short text may be spaced so differently that no run matches.
        least = 0.0 if doc and (kind == "question" or len(words) <= REAL_PART) else 1e-9
        return _Search(
            owner, kind, words, asked, Needle(runs, hints, doc, question.filter, 8 + len(words) // 10, least)
        )

    spans = _spans(question, settings)
    if question.evidence:
        reach = settings.chunking.words
        return [search("evidence", _focused(plain_words(piece), spans, asked, reach)) for piece in question.evidence]
    if spans:
        return [search("answer", words) for words in spans]
    return [search("question", ())] if question.answers and doc else []


def _focused(words: Words, spans: list[Words], asked: frozenset[str], reach: int) -> Words:
    """Of evidence as long as an article, only the stretch around the answer is worth looking for."""
    if len(words) <= 4 * reach:
        return words
    places = [
        (at, at + len(s))
        for s in spans
        for at, word in enumerate(words)
        if word == s[0] and words[at : at + len(s)] == s
    ]
    start, end = max(
        places,
        key=lambda p: len(asked.intersection(words[max(p[0] - reach // 4, 0) : p[1] + reach // 4])),
        default=(0, len(words)),
    )
    return words[max(start - reach, 0) : end + reach]


def _finding(question: Question, results: list[tuple[_Search, list[Candidate]]], settings: Settings) -> Finding:
    if not results:
        problem = "its answer cannot be looked for in the text. Give its doc or its evidence."
        return Finding(problem=problem if question.answers else "")
    spans = _spans(question, settings)
    first = results[0][0]
    if first.kind == "question":
        found = results[0][1]
        pieces = [[c for c in found[:MOST_EQUALS] if first.overlap(c) == first.overlap(found[0])]]
    elif first.kind == "answer":
        pieces = [_answering(search, found) for search, found in results]
    else:
        pieces = [_narrowed(_quoting(s, found), s, spans, settings.chunking.words) for s, found in results]
    chosen = list({candidate.position: candidate for piece in pieces for candidate in piece}.values())
    chosen.sort(key=lambda candidate: -_answer_share(candidate, spans))
    where = f'"{first.needle.doc}"' if first.needle.doc else "the corpus"
    where += " under its filter" if question.filter.keys() - {"doc"} else ""
    problem = ""
    if first.kind == "evidence" and not all(pieces):
        missing = " ".join(question.evidence[pieces.index([])].split())
        problem = f'the evidence "{missing[:60]}" is not in {where}. Copy it from the document as it now stands.'
    elif not chosen:
        problem = f"no passage of {where} holds its answer. Check the answer, or give its evidence."
    return Finding(tuple(candidate.passage for candidate in chosen), problem)


def _quoting(search: _Search, found: list[Candidate]) -> list[Candidate]:
    """The passages that hold the words whole; failing that, those of one document that between them hold most."""
    for field in ("text", "content"):
        if whole := [c for c in found if holds(getattr(c, field), search.words)]:
            whole.sort(key=lambda c: (-search.overlap(c), c.position))
            most = search.overlap(whole[0])
            if len(whole) > 1 and not most and not search.needle.doc and len(search.words) < 3:
                return []  # "10" is in many places, and none is about the question
            return [c for c in whole[: MOST_EQUALS if field == "text" else 1] if search.overlap(c) == most]
    parts = [(covered(search.words, c.content), c) for c in found]
    real = min(REAL_PART, max(3, len(search.words) // 4))
    chosen: list[Candidate] = []
    left = set(range(len(search.words)))
    while parts:
        part, best = max(parts, key=lambda pair: (len(pair[0] & left), search.overlap(pair[1]), -pair[1].position))
        new = part & left
        parts = [(p, c) for p, c in parts if c is not best and c.passage.doc == best.passage.doc and len(p) >= real]
        # A short run counts only at the seam with a passage already chosen.
        beside = any(abs(best.position - c.position) == 1 for c in chosen)
        needed = real if beside or not chosen else REAL_PART
        if any(new.issuperset(range(start, start + needed)) for start in new):
            chosen.append(best)
            left -= part
    return chosen if len(left) <= (1 - FOUND_SHARE) * len(search.words) else []


def _answering(search: _Search, found: list[Candidate]) -> list[Candidate]:
    """The passages that quote the answer, or else the one with most of its words."""
    wanted = telling(search.words)
    own = wanted - search.asked or wanted  # words repeated from the question prove little

    def enough(words: frozenset[str], among: list[Candidate]) -> bool:
        return len(words & {word for c in among for word in c.content}) >= FOUND_SHARE * len(words)

    quoting = _quoting(search, found)
    if quoting and (holds(quoting[0].content, search.words) or enough(own, quoting)):
        return quoting
    fitting = [
        c for c in found if enough(wanted, [c]) and enough(own, [c]) and (search.needle.doc or search.overlap(c))
    ]
    return sorted(fitting, key=lambda c: (-len(wanted.intersection(c.content)), -search.overlap(c)))[:1]


def _narrowed(chosen: list[Candidate], search: _Search, spans: list[Words], passage_words: int) -> list[Candidate]:
    """Evidence longer than a passage is context: only the passage with the answer in it is gold."""
    holding = [c for c in chosen if any(holds(c.text, span) for span in spans)]
    if holding and len(search.words) > passage_words:
        return [max(holding, key=search.overlap)]
    return chosen if spans else sorted(chosen, key=lambda c: -search.overlap(c))


def _answer_share(candidate: Candidate, spans: list[Words]) -> float:
    return max((len(covered(span, candidate.text)) / len(span) for span in spans), default=0.0)
