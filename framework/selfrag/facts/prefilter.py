"""The lexical contradiction pre-filter, which decides the pairs that the NLI model sees.

An NLI model calls any two texts with different numbers a contradiction, whatever they are about. So it is asked only
about a sentence on the fact's subject that has something else where the fact has a value.
"""

import re

from selfrag.text.words import keywords, terms, words

MIN_SHARED = 3
# With no number, name or negation to tell them apart, two texts must be this alike to be about one thing.
PARAPHRASE_OVERLAP = 0.65
_COUNTS = re.findall(r"\w+", "one two three four five six seven eight nine ten eleven twelve")
_TENS = dict(
    zip(re.findall(r"\w+", "twenty thirty forty fifty sixty seventy eighty ninety"), range(20, 100, 10), strict=True)
)
_SPELLED = {word: str(value) for word, value in [*zip(_COUNTS, range(1, 13), strict=True), *_TENS.items()]}
_NUMBER = re.compile(rf"(?<![A-Za-z\d])(\d+(?:[.,]\d+)*|\b(?:{'|'.join(_SPELLED)})\b)( ?%| per ?cent)?", re.IGNORECASE)
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]+|\b[A-Za-z][a-z]*[A-Z\d][\w-]*")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|neither|without)\b|n['’]t\b", re.IGNORECASE)
_KIND = re.compile(r"\b(?:of|for|the|an?) (?=([a-z-]+) ([a-z-]+))")
_REFERENCE = re.compile(r"\[\d[\d ,–-]*\]")


def is_on_topic(fact: str, question: str, min_overlap: float) -> bool:
    """Whether the fact has ``min_overlap`` of the question's terms, or consists mostly of them."""
    subject, question_terms = _subject(fact), _subject(question)
    shared = len(subject & question_terms)
    return shared >= (2 if len(question_terms) > 1 else 1) and shared >= min(
        min_overlap * len(question_terms), (1 + min_overlap) / 2 * len(subject)
    )


def question_overlap(question: str, fact: str) -> float:
    """The share of the question's terms that the fact has, from 0 to 1."""
    question_terms = _subject(question)
    return len(question_terms & _subject(fact)) / max(len(question_terms), 1)


def prefilter_score(fact: str, sentence: str, text: str, question: str, min_overlap: float) -> float:
    """The share of the fact's terms that the sentence has; 0 if that is too little, or if the two cannot disagree.

    ``text`` contains the sentence. A value of the fact that occurs anywhere in it, or in the question, is not in
    dispute. A question, if given, has already settled the subject, so the sentence needs only half of ``min_overlap``.
    """
    subject, context = _subject(fact), f"{text} {question}"
    shared = len(subject & _subject(sentence))
    share, min_shared = shared / max(len(subject), 1), 1 if question else max(min(MIN_SHARED, len(subject) - 1), 2)
    if shared < min_shared or share < min_overlap / (2 if question else 1):
        return 0.0
    missing_kinds = {kind for value, kind in _numbers(fact) if value not in {value for value, _ in _numbers(context)}}
    other_number = bool(missing_kinds & {kind for _, kind in _numbers(sentence) - _numbers(fact)})
    other_name = bool(_names(fact) - set(words(context)) and _names(sentence) - set(words(fact)))
    if missing_kinds:
        # Another number beside another name, or of another kind of thing, is a statement about something else.
        return share * (other_number and not other_name and not _of_another_kind(fact, sentence, context))
    negated = share >= min_overlap and bool(_NEGATION.search(fact)) != bool(_NEGATION.search(sentence))
    reworded = share >= PARAPHRASE_OVERLAP and not _numbers(fact) and bool(subject - _subject(context))
    return share * (other_name or negated or reworded)


def _of_another_kind(fact: str, sentence: str, context: str) -> bool:
    """As "of sick leave" and "of annual leave" are, unless ``context`` has "sick" too."""
    in_fact, in_sentence = (
        {noun: _subject(kind) for kind, noun in _KIND.findall(text.lower())} for text in (fact, sentence)
    )
    return any(
        kind - _subject(context) and in_sentence.get(noun, set()) - _subject(fact)
        for noun, kind in in_fact.items()
        if _subject(noun)
    )


def _subject(text: str) -> set[str]:
    """The text's stemmed keywords. Numbers are left out: they are what two texts on one subject disagree in."""
    return terms(" ".join(word for word in keywords(text) if not (word.isdigit() or word in _SPELLED)))


def _numbers(text: str) -> set[tuple[str, str]]:
    """Each number with its kind, since a year cannot contradict a percentage."""
    numbers = (
        (_SPELLED.get(n.lower(), n.replace(",", "")), percent)
        for n, percent in _NUMBER.findall(_REFERENCE.sub("", text))
    )
    return {
        (n, "share" if percent else "year" if re.fullmatch(r"(19|20)\d\d", n) else "count") for n, percent in numbers
    }


def _names(text: str) -> set[str]:
    return {word for name in _NAME.findall(text) for word in words(name) if not word.isdigit()}
