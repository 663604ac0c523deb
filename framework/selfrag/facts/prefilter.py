"""Whether a sentence could contradict a fact at all, by their words.

An NLI model calls any two texts with different numbers a contradiction, whatever they are about. So it is asked only
about a sentence on the fact's subject that has something else where the fact has a value.
"""

import re

from selfrag.text.words import keywords, words

MIN_SHARED = 3
# With no number, name or negation to tell them apart, two texts must be this alike to be about one thing.
ALIKE = 0.65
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


def bears_on(fact: str, question: str, least: float) -> bool:
    """Whether the fact is about what is asked: it has ``least`` of the question's words, or has few others."""
    subject, asked = _subject(fact), _subject(question)
    shared = len(subject & asked)
    return shared >= (2 if len(asked) > 1 else 1) and shared >= min(least * len(asked), (1 + least) / 2 * len(subject))


def shard(question: str, fact: str) -> float:
    """How many of the question's words the fact has, from 0 to 1."""
    asked = _subject(question)
    return len(asked & _subject(fact)) / max(len(asked), 1)


def rivalry(fact: str, sentence: str, text: str, question: str, least: float) -> float:
    """The share of the fact's subject that the sentence has; 0 if that is too little, or if they cannot disagree.

    ``text`` holds the sentence. A value of the fact that stands anywhere in it, or in the question, is not in dispute.
    A question that the fact bears on has settled the subject, so the sentence needs only half as much of it.
    """
    subject, known = _subject(fact), f"{text} {question}"
    shared = len(subject & _subject(sentence))
    share, fewest = shared / max(len(subject), 1), 1 if question else max(min(MIN_SHARED, len(subject) - 1), 2)
    if shared < fewest or share < least / (2 if question else 1):
        return 0.0
    lacking = {kind for value, kind in _numbers(fact) if value not in {value for value, _ in _numbers(known)}}
    other_number = bool(lacking & {kind for _, kind in _numbers(sentence) - _numbers(fact)})
    other_name = bool(_names(fact) - set(words(known)) and _names(sentence) - set(words(fact)))
    if lacking:
        # Another number beside another name, or of another kind of thing, is a statement about something else.
        return share * (other_number and not other_name and not _of_another_kind(fact, sentence, known))
    negated = share >= least and bool(_NEGATION.search(fact)) != bool(_NEGATION.search(sentence))
    reworded = share >= ALIKE and not _numbers(fact) and bool(subject - _subject(known))
    return share * (other_name or negated or reworded)


def _of_another_kind(fact: str, sentence: str, known: str) -> bool:
    """As "of sick leave" and "of annual leave" are, unless "sick" is ``known``."""
    ours, theirs = ({noun: _subject(kind) for kind, noun in _KIND.findall(text.lower())} for text in (fact, sentence))
    return any(
        kind - _subject(known) and theirs.get(noun, set()) - _subject(fact)
        for noun, kind in ours.items()
        if _subject(noun)
    )


def _subject(text: str) -> set[str]:
    """Numbers are left out: they are what two texts on one subject disagree in."""
    return {
        re.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", word)[:7]
        for word in keywords(text)
        if not (word.isdigit() or word in _SPELLED)
    }


def _numbers(text: str) -> set[tuple[str, str]]:
    """Each with its kind: a year is no rival of a percentage."""
    found = (
        (_SPELLED.get(n.lower(), n.replace(",", "")), percent)
        for n, percent in _NUMBER.findall(_REFERENCE.sub("", text))
    )
    return {(n, "share" if percent else "year" if re.fullmatch(r"(19|20)\d\d", n) else "count") for n, percent in found}


def _names(text: str) -> set[str]:
    return {word for name in _NAME.findall(text) for word in words(name) if not word.isdigit()}
