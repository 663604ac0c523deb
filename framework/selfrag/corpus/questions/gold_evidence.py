"""Find each question's gold passages: those that contain its evidence or, where it gives none, its answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from selfrag.corpus.questions.phrases import Words, contains, content_words, covered, ngrams, plain_words
from selfrag.corpus.questions.shortlist import Candidate, ShortlistQuery, shortlist
from selfrag.records import Passage, Question
from selfrag.settings.schema import Settings

MIN_COVERAGE = 0.6  # of the evidence, or of a paraphrased answer's words
DISTINCTIVE_WORDS = 8  # words in a row, which two texts seldom share by chance
MAX_TIES = 3
_POLAR_ANSWERS = {"yes", "no", "true", "false", "maybe"}


@dataclass(frozen=True, slots=True)
class GoldMatch:
    """``passages`` come best first. ``problem`` says what was not found and what to do; both may be set."""

    passages: tuple[Passage, ...] = ()
    problem: str = ""


@dataclass(frozen=True, slots=True)
class _Search:
    question_index: int
    kind: Literal["evidence", "answer", "question"]
    words: Words
    question_words: frozenset[str]
    query: ShortlistQuery

    def overlap(self, candidate: Candidate) -> int:
        return len(self.question_words.intersection(candidate.content))


def find_gold(
    questions: Sequence[Question], passages: Callable[[], Iterable[Passage]], settings: Settings
) -> list[GoldMatch]:
    """One match for each question, within its ``doc`` and ``filter``. Streams the passages at most twice."""
    searches = [
        search
        for question_index, question in enumerate(questions)
        for search in _searches(question_index, question, settings)
    ]
    shortlists = shortlist([search.query for search in searches], passages()) if searches else []
    # A text that no passage holds whole may go on in a neighbour, which lookalikes elsewhere have crowded out.
    again = {
        index: replace(search.query, doc=candidates[0].passage.doc)
        for index, (search, candidates) in enumerate(zip(searches, shortlists, strict=True))
        if search.query.doc is None and candidates and len(search.words) > DISTINCTIVE_WORDS
        if not contains(candidates[0].content, search.words)
    }
    for index, candidates in zip(again, shortlist(list(again.values()), passages()) if again else (), strict=True):
        seen = {candidate.position for candidate in shortlists[index]}
        shortlists[index] += [candidate for candidate in candidates if candidate.position not in seen]
    results: list[list[tuple[_Search, list[Candidate]]]] = [[] for _ in questions]
    for search, candidates in zip(searches, shortlists, strict=True):
        results[search.question_index].append((search, candidates))
    return [_gold_match(question, result, settings) for question, result in zip(questions, results, strict=True)]


def _spans(question: Question, settings: Settings) -> list[Words]:
    """The answers that can be looked for: a polar one such as "no" occurs anywhere, and proves nothing."""
    spans = [] if settings.answer.choices else map(plain_words, question.answers)
    return [words for words in spans if words and " ".join(words) not in _POLAR_ANSWERS]


def _searches(question_index: int, question: Question, settings: Settings) -> list[_Search]:
    question_words = content_words(plain_words(question.text))
    hints: frozenset[Words] = frozenset((word,) for word in question_words)
    doc = question.doc or question.filter.get("doc")

    def search(kind: Literal["evidence", "answer", "question"], words: Words) -> _Search:
        if kind == "question":
            phrases = hints
        elif kind == "evidence" and len(words) > DISTINCTIVE_WORDS:
            phrases = frozenset(ngrams(words, 3))
        else:
            rejoined = ["".join(run) for run in (words, *ngrams(words, 2))] if len(words) <= DISTINCTIVE_WORDS else []
            phrases = frozenset((*((word,) for word in (*content_words(words), *rejoined)), *ngrams(words, 2)))
        # Within one document a short text may be spaced so differently that no n-gram matches.
        min_overlap = 0.0 if doc and (kind == "question" or len(words) <= DISTINCTIVE_WORDS) else 1e-9
        return _Search(
            question_index,
            kind,
            words,
            question_words,
            ShortlistQuery(phrases, hints, doc, question.filter, 8 + len(words) // 10, min_overlap),
        )

    spans = _spans(question, settings)
    if question.evidence:
        reach = settings.chunking.words
        return [
            search("evidence", _focused(plain_words(quote), spans, question_words, reach))
            for quote in question.evidence
        ]
    if spans:
        return [search("answer", words) for words in spans]
    return [search("question", ())] if question.answers and doc else []


def _focused(words: Words, spans: list[Words], question_words: frozenset[str], reach: int) -> Words:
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
        key=lambda p: len(question_words.intersection(words[max(p[0] - reach // 4, 0) : p[1] + reach // 4])),
        default=(0, len(words)),
    )
    return words[max(start - reach, 0) : end + reach]


def _gold_match(question: Question, results: list[tuple[_Search, list[Candidate]]], settings: Settings) -> GoldMatch:
    if not results:
        problem = "its answer cannot be looked for in the text. Give its doc or its evidence."
        return GoldMatch(problem=problem if question.answers else "")
    spans = _spans(question, settings)
    first = results[0][0]
    if first.kind == "question":
        candidates = results[0][1]
        matches = [[c for c in candidates[:MAX_TIES] if first.overlap(c) == first.overlap(candidates[0])]]
    elif first.kind == "answer":
        matches = [_answering(search, candidates) for search, candidates in results]
    else:
        matches = [_narrowed(_quoting(s, candidates), s, spans, settings.chunking.words) for s, candidates in results]
    chosen = list({candidate.position: candidate for match in matches for candidate in match}.values())
    chosen.sort(key=lambda candidate: -_answer_share(candidate, spans))
    where = f'"{first.query.doc}"' if first.query.doc else "the corpus"
    where += " under its filter" if question.filter.keys() - {"doc"} else ""
    problem = ""
    if first.kind == "evidence" and not all(matches):
        missing = " ".join(question.evidence[matches.index([])].split())
        problem = f'the evidence "{missing[:60]}" is not in {where}. Copy it from the document as it now stands.'
    elif not chosen:
        problem = f"no passage of {where} holds its answer. Check the answer, or give its evidence."
    return GoldMatch(tuple(candidate.passage for candidate in chosen), problem)


def _quoting(search: _Search, candidates: list[Candidate]) -> list[Candidate]:
    """The passages that hold the words whole; failing that, those of one document that between them hold most."""
    for field in ("text", "content"):
        if whole := [c for c in candidates if contains(getattr(c, field), search.words)]:
            whole.sort(key=lambda c: (-search.overlap(c), c.position))
            most = search.overlap(whole[0])
            if len(whole) > 1 and not most and not search.query.doc and len(search.words) < 3:
                return []  # "10" is in many places, and none is about the question
            return [c for c in whole[: MAX_TIES if field == "text" else 1] if search.overlap(c) == most]
    parts = [(covered(search.words, c.content), c) for c in candidates]
    min_run = min(DISTINCTIVE_WORDS, max(3, len(search.words) // 4))
    chosen: list[Candidate] = []
    left = set(range(len(search.words)))
    while parts:
        part, best = max(parts, key=lambda pair: (len(pair[0] & left), search.overlap(pair[1]), -pair[1].position))
        new = part & left
        parts = [(p, c) for p, c in parts if c is not best and c.passage.doc == best.passage.doc and len(p) >= min_run]
        # A short run counts only at the seam with a passage already chosen.
        beside = any(abs(best.position - c.position) == 1 for c in chosen)
        needed = min_run if beside or not chosen else DISTINCTIVE_WORDS
        if any(new.issuperset(range(start, start + needed)) for start in new):
            chosen.append(best)
            left -= part
    return chosen if len(left) <= (1 - MIN_COVERAGE) * len(search.words) else []


def _answering(search: _Search, candidates: list[Candidate]) -> list[Candidate]:
    """The passages that quote the answer, or else the one with most of its words."""
    answer_words = content_words(search.words)
    novel_words = answer_words - search.question_words or answer_words  # words repeated from the question prove little

    def enough(words: frozenset[str], among: list[Candidate]) -> bool:
        return len(words & {word for c in among for word in c.content}) >= MIN_COVERAGE * len(words)

    quoting = _quoting(search, candidates)
    if quoting and (contains(quoting[0].content, search.words) or enough(novel_words, quoting)):
        return quoting
    fitting = [
        c
        for c in candidates
        if enough(answer_words, [c]) and enough(novel_words, [c]) and (search.query.doc or search.overlap(c))
    ]
    return sorted(fitting, key=lambda c: (-len(answer_words.intersection(c.content)), -search.overlap(c)))[:1]


def _narrowed(chosen: list[Candidate], search: _Search, spans: list[Words], passage_words: int) -> list[Candidate]:
    """Evidence longer than a passage is context: only the passage with the answer in it is gold."""
    with_answer = [c for c in chosen if any(contains(c.text, span) for span in spans)]
    if with_answer and len(search.words) > passage_words:
        return [max(with_answer, key=search.overlap)]
    return chosen if spans else sorted(chosen, key=lambda c: -search.overlap(c))


def _answer_share(candidate: Candidate, spans: list[Words]) -> float:
    return max((len(covered(span, candidate.text)) / len(span) for span in spans), default=0.0)
