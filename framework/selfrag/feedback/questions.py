"""Accepted feedback as real questions, each in a split that depends on its words alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from selfrag.corpus.questions.splits import wording
from selfrag.feedback.entries import Feedback
from selfrag.files import fingerprint
from selfrag.records import Question, Split
from selfrag.text.words import terms

# The gold answer of a question whose answer was rated down and not corrected. It has no words, so no answer matches it.
# A calibration without these would see only the answers that were right.
UNKNOWN = ("?",)
ID_PREFIX = "feedback-"
ALIKE = 0.7  # the Jaccard index of two questions' terms, from which one may reword the other
_BOUNDS: dict[Split, float] = {"train": 0.4, "dev": 0.8, "test": 1.0}


def as_questions(accepted: Sequence[Feedback]) -> list[Question]:
    """One for each wording, of feedback in the order of its acceptance.

    A question keeps its split however much feedback follows, and a rewording with the same terms shares it.
    """
    questions: dict[str, Question] = {}
    for given in accepted:
        if given.gold is None and not given.answer:
            continue  # that an abstention was unwelcome says nothing of the answer that was withheld
        answers = UNKNOWN if given.gold is None else given.gold
        key = wording(Question("", given.question, filter=given.filter).after(given.history))
        earlier = questions.get(key)
        if earlier and answers == UNKNOWN and given.answer not in earlier.answers:
            continue
        drawn = int(fingerprint(sorted(terms(given.question)) or given.question, given.filter), 16) / 16**16
        split = next(split for split, bound in _BOUNDS.items() if drawn <= bound)
        question = Question(ID_PREFIX + fingerprint(key), given.question, answers, filter=given.filter, split=split)
        questions[key] = question.after(given.history)
    return list(questions.values())


def unlike(questions: Iterable[Question], others: Iterable[Question]) -> list[Question]:
    """Those that neither repeat one of ``others`` nor come near its words under the same filter."""
    sizes, having, wordings = list[int](), defaultdict[str, list[int]](list), set[str]()
    for index, other in enumerate(others):
        wordings.add(wording(other))
        sizes.append(len(its_terms := _terms(other)))
        for term in its_terms:
            having[term].append(index)

    def is_alike(question: Question) -> bool:
        own = _terms(question)
        shared = Counter(index for term in own for index in having.get(term, ()))
        near = any(count >= ALIKE * (len(own) + sizes[index] - count) for index, count in shared.items())
        return near or wording(question) in wordings

    return [question for question in questions if not is_alike(question)]


def _terms(question: Question) -> set[str]:
    scope = fingerprint(question.filter) if question.filter else ""
    return {scope + term for term in terms(question.text)}
