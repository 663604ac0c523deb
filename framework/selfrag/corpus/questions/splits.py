"""Assign train, dev and test splits by hashing, independently of the seed and of the order of the questions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.corpus.questions.phrases import plain_words
from selfrag.files import fingerprint
from selfrag.records import SPLITS, Question, Split
from selfrag.settings.schema import QuestionSettings

MIN_DOCUMENTS = 10
# Upper bounds on a hash from 0 to 1. Test keeps the top of the range, so it gains no old question as a set outgrows
# ``min_real``.
_USUAL: dict[Split, float] = {"train": 0.6, "dev": 0.8, "test": 1.0}
_HELD_OUT: dict[Split, float] = {"dev": 0.4, "test": 1.0}


@dataclass(frozen=True)
class Assignment:
    splits: list[Split]
    by_document: bool


def assign_splits(questions: Sequence[Question], docs: Sequence[str | None], settings: QuestionSettings) -> Assignment:
    """A split for each question. ``docs`` holds each one's document, whether it names it or it was found.

    Only named documents decide whether to split by document, as a found one can change when the corpus is edited.
    """
    wordings = [wording(question) for question in questions]
    named = [question.doc or question.filter.get("doc") for question in questions]
    sizes = Counter(group for group, doc in zip(_groups(wordings, named), named, strict=True) if doc)
    by_document = len(sizes) >= MIN_DOCUMENTS and 2 * max(sizes.values()) <= len(questions)
    groups = _groups(wordings, docs) if by_document else wordings

    few = sum(not question.synthetic for question in questions) < settings.min_real
    held_out = settings.synthetic != "never" and few and not any(question.split for question in questions)
    bounds = _HELD_OUT if held_out else _USUAL
    stated: dict[str, Split] = {}
    for split in SPLITS:  # where stated splits disagree, the most held out one is followed
        for question, text, group in zip(questions, wordings, groups, strict=True):
            if question.split == split:
                stated[text] = stated[group] = split
    drawn = {group: next(s for s in bounds if _draw(group) < bounds[s]) for group in groups if group not in stated}
    _fill_empty(drawn, list(bounds), {question.split for question in questions})
    splits = [
        question.split or stated.get(text) or stated.get(group) or drawn[group]
        for question, text, group in zip(questions, wordings, groups, strict=True)
    ]
    return Assignment(splits, by_document)


def hold_out(questions: Sequence[Question], share: float, seed: int) -> list[bool]:
    """Whether each question is among about ``share`` of them, drawn by document unless one would outweigh that."""
    wordings = [wording(question) for question in questions]
    groups = _groups(wordings, [question.doc or question.filter.get("doc") for question in questions])
    if max(Counter(groups).values()) > share * len(questions):
        groups = wordings
    sizes, held, missing = Counter(groups), set(), share * len(questions)
    for group in sorted(sizes, key=lambda group: fingerprint(seed, group)):
        if sizes[group] < 2 * missing:
            held.add(group)
            missing -= sizes[group]
    return [group in held for group in groups]


def overlaps(questions: Sequence[Question], docs: Sequence[str | None]) -> list[str]:
    """One line for each question's text, and each of ``docs``, that is in more than one split."""
    seen: dict[str, tuple[str, set[Split | None]]] = {}
    for question, doc in zip(questions, docs, strict=True):
        text = " ".join(question.text.split())
        seen.setdefault(wording(question), (f'The question "{text}"', set()))[1].add(question.split)
        if doc:
            seen.setdefault(f"doc {doc}", (f'The document "{doc}"', set()))[1].add(question.split)
    return sorted(
        f"{label} is in {' and '.join(split for split in SPLITS if split in splits)}. Keep it in one split."
        for label, splits in seen.values()
        if len(splits) > 1
    )


def wording(question: Question) -> str:
    """Equal for two questions that a system cannot tell apart."""
    return "question " + fingerprint(plain_words(question.text) or question.text, question.filter, *question.history)


def _groups(wordings: Sequence[str], docs: Sequence[str | None]) -> list[str]:
    """Each question's group, which shares a split: the documents that are connected by a repeated question.

    A group is named after its first document, as "doc" sorts before "question".
    """
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.get(key, key)) != key:
            parent[key] = parent.get(above, above)
            key = above
        return key

    for text, doc in zip(wordings, docs, strict=True):
        if doc:
            first, second = sorted((root(text), root(f"doc {doc}")))
            parent[second] = first
    return [root(text) for text in wordings]


def _draw(group: str) -> float:
    return int(fingerprint(group)[:12], 16) / 16**12


def _fill_empty(drawn: dict[str, Split], needed: list[Split], stated: set[Split | None]) -> None:
    """Move one group into each empty split. With too few to go round, test is served first, then dev."""
    for position in reversed(range(len(needed))):
        split, sizes = needed[position], Counter(drawn.values())
        if sizes[split] or split in stated:
            continue
        spare = [g for g, s in drawn.items() if sizes[s] > 1 or s in stated or s in needed[:position]]
        if spare:
            drawn[max(spare, key=lambda group: (sizes[drawn[group]], _draw(group)))] = split
