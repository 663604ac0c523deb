"""Whether two questions ask the same, as far as their words can tell. The rules are English.

Sentence vectors and NLI models both take "how often" for "why", and one product code for another.
"""

import re
import unicodedata

from selfrag.text.numbers import numbers_in, stated_values
from selfrag.text.polarity import asks_yes_or_no
from selfrag.text.words import words

_COURTESY = re.compile(
    r"^(?:(?:hi|hello|hey|please|(?:a )?quick question|(?:can|could|would) you (?:please )?tell me|tell me|do you know"
    r"|i(?:'d| would) like to know|i (?:want|need) to know|i(?: was|'m| am) wondering)\b[\s,:!.]*)+(?=\w)"
    r"|(?<=\w)[\s,?.!]+(?:please|thanks|thank you)\W*$"
)
# Other marks can be all that tells two questions apart, as in "C#" and "C++", or "-5" and "5".
_IDLE_MARKS = re.compile(r"(?<!\d)[.,:]|[.,:](?!\d)|[?!;'\"“”¿¡。、]|(?<=[^\W\d])-(?=[^\W\d])")
_ASKED_FOR = {
    "reason": r"\bwhy\b|\bhow come\b|\bwhat causes\b",
    "duration": r"\bhow (?:long|soon|fast|quickly|much time|many (?:seconds|minutes|hours|days|weeks|months|years))\b",
    "frequency": r"\bhow (?:often|frequently|many times)\b",
    "amount": r"\bhow (?:many|much)\b",
    "manner": r"\bhow (?:to|do|does|can|could|should|is|are)\b",
    "time": r"(?:^|[,.?] )when (?:is|are|was|were|do|does|did|can|will|should|must|would)\b|\bwhat (?:time|date)\b",
    "place": r"(?:^|[,.?] )where\b",
    "person": r"(?:^|[,.?] )whom?\b",
}
# People put one question in either of these ways.
_INTERCHANGEABLE = [
    *({"duration", other} for other in ("amount", "time")),
    *({"frequency", other} for other in ("amount", "time")),
    *({"manner", other} for other in ("place", "person", "yes or no")),
    {"place", "person"},
]
_NAME = re.compile(r"(?<=[\w,] )(?!I\b)[A-Z]\w*")


def bare(question: str) -> str:
    """In lower case, as a question, and without courtesies."""
    folded = " ".join(unicodedata.normalize("NFKC", question).casefold().replace("’", "'").split())
    return _COURTESY.sub("", folded).rstrip("?.! ") + "?"


def spelling(question: str) -> str:
    """Equal for two questions that differ only in case, spacing, punctuation and courtesies."""
    return " ".join(_IDLE_MARKS.sub(" ", bare(question).replace("'", "")).split()) or question.strip()


def plainly_differ(first: str, second: str) -> bool:
    """Whether they have other numbers or names, or ask for another kind of thing."""
    kinds = {_asked_for(first), _asked_for(second)} - {""}
    return (
        (len(kinds) == 2 and kinds not in _INTERCHANGEABLE)
        or _has_other_number(first, second)
        or _has_other_number(second, first)
        or (_has_other_name(first, second) and _has_other_name(second, first))
    )


def _asked_for(question: str) -> str:
    text = bare(question)
    kind = next((kind for kind, pattern in _ASKED_FOR.items() if re.search(pattern, text)), "")
    return kind or ("yes or no" if asks_yes_or_no(text) else "")


def _has_other_number(text: str, other: str) -> bool:
    """One in words counts only against another number, since "one way" and "do first" state none."""
    stated = stated_values(other.lower())
    return any(n.value not in stated and (stated or text[n.start].isdigit()) for n in numbers_in(text))


def _has_other_name(text: str, other: str) -> bool:
    return bool(set(words(" ".join(_NAME.findall(text)))) - set(words(other)))
