"""From questions as they were read to questions that can train and test: ids, documents, gold passages, splits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from selfrag.corpus.questions.document_names import match_documents, name_problem
from selfrag.corpus.questions.gold_evidence import GoldMatch, find_gold
from selfrag.corpus.questions.ids import with_distinct_ids
from selfrag.corpus.questions.splits import assign_splits, overlaps
from selfrag.errors import DataError, suggest
from selfrag.records import Passage, Question
from selfrag.settings.schema import Settings

_REPLACED = {"train": ("train",), "train-and-dev": ("train", "dev")}


@dataclass(frozen=True)
class Prepared:
    """``unresolved`` has one line for each question whose document or evidence was not found; it is kept."""

    questions: tuple[Question, ...]
    unresolved: tuple[str, ...]
    overlap: tuple[str, ...]


def prepare_questions(
    questions: Iterable[Question], passages: Callable[[], Iterable[Passage]], settings: Settings
) -> Prepared:
    """Fill in ids, ``doc``, ``gold`` and ``split``, keeping the order. ``passages`` is streamed up to three times."""
    given = [_with_choices(question, settings.answer.choices) for question in with_distinct_ids(list(questions))]
    names = [name for question in given for name in (question.doc, question.filter.get("doc")) if name]
    matches = match_documents(names, passages()) if names else {}
    resolved = [_resolved(question, matches) for question in given]
    gold_matches = find_gold([_searchable(q, matches) for q in given], passages, settings)
    located = [
        replace(question, gold=tuple(passage.id for passage in gold_match.passages))
        for question, gold_match in zip(resolved, gold_matches, strict=True)
    ]
    docs = [_document(q, gold_match, matches) for q, gold_match in zip(given, gold_matches, strict=True)]
    # A closed answer set gets no synthetic questions, so even a few real ones must serve training too.
    update = {"synthetic": "never"} if settings.answer.choices else {}
    assignment = assign_splits(located, docs, settings.questions.model_copy(update=update))
    replaced = _REPLACED.get(settings.questions.synthetic, ())
    kept = [i for i, split in enumerate(assignment.splits) if located[i].synthetic or split not in replaced]
    final = tuple(replace(located[i], split=assignment.splits[i]) for i in kept)
    problems = [(given[i], _name_problem(given[i], matches) or gold_matches[i].problem) for i in kept]
    return Prepared(
        final,
        tuple(f"{_label(question)}: {problem}" for question, problem in problems if problem),
        tuple(overlaps(final, [docs[i] if assignment.by_document else None for i in kept])),
    )


def locate_questions(
    questions: Sequence[Question], passages: Callable[[], Iterable[Passage]], settings: Settings
) -> Prepared:
    """``prepare_questions``, but every question is kept, and its split is left as it is."""
    prepared = prepare_questions([replace(question, split="test") for question in questions], passages, settings)
    pairs = zip(prepared.questions, questions, strict=True)
    return Prepared(tuple(replace(located, split=given.split) for located, given in pairs), prepared.unresolved, ())


def _label(question: Question) -> str:
    text = " ".join(question.text.split())
    return f'Question {question.id} ("{text if len(text) <= 80 else text[:79] + "…"}")'


def _with_choices(question: Question, choices: Sequence[str]) -> Question:
    if not choices:
        return question
    spelled = {choice.casefold().strip(" ."): choice for choice in choices}
    answers = []
    for answer in question.answers:
        choice = answer if answer in choices else spelled.get(answer.casefold().strip(" ."))
        if choice is None:
            raise DataError(
                f'{_label(question)}: the answer "{answer[:60]}" is not one of answer.choices. '
                f"{suggest(answer[:60], choices)} Correct it, or add it to answer.choices in domain.toml."
            )
        answers.append(choice)
    return replace(question, answers=tuple(dict.fromkeys(answers)))


def _unique(name: str | None, matches: Mapping[str, list[str]]) -> str | None:
    return matches[name][0] if name and len(matches[name]) == 1 else None


def _resolved(question: Question, matches: Mapping[str, list[str]]) -> Question:
    """A name that fits no single document stays as it was written."""
    conditions = {k: (_unique(v, matches) or v) if k == "doc" else v for k, v in question.filter.items()}
    return replace(question, doc=_unique(question.doc, matches) or question.doc or None, filter=conditions)


def _searchable(question: Question, matches: Mapping[str, list[str]]) -> Question:
    """Drop a ``doc`` that matches no document if evidence is quoted, since a quotation can be found without it."""
    resolved = _resolved(question, matches)
    return replace(resolved, doc=None) if question.evidence and not _unique(question.doc, matches) else resolved


def _document(question: Question, gold_match: GoldMatch, matches: Mapping[str, list[str]]) -> str | None:
    gold_doc = gold_match.passages[0].doc if gold_match.passages else None
    filter_doc = question.filter.get("doc")
    return _unique(question.doc, matches) or _unique(filter_doc, matches) or gold_doc or question.doc or filter_doc


def _name_problem(question: Question, matches: Mapping[str, list[str]]) -> str:
    for what, name in (("doc", question.doc), ("filter's doc", question.filter.get("doc"))):
        if name and (problem := name_problem(what, name, matches[name])):
            return problem
    return ""
