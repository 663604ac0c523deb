"""How an English follow-up leans on what was said before, and how the missing words are put back into it."""

import re
from collections.abc import Collection

from selfrag.text.words import terms

_PRONOUN = re.compile(r"\b(?:[Ii]ts?|[Tt]hey|[Tt]hem|[Tt]heir|[Hh]e|[Ss]he|[Hh]im|[Hh]is|[Hh]er)\b")
_DEMONSTRATIVE = re.compile(
    r"\b(?:this(?! (?:year|month|week))|these|those|the same|which one|the (?:other|former|latter))\b"
    r"|\b(?:that|there)\W*$|^(?:\w+ ){0,2}(?:is|was|does|did|do|will|would|can|about) that\b",
    re.IGNORECASE,
)
# "It" stands for what follows, as in "Is it possible to ...".
_DUMMY_IT = re.compile(
    r"\b(?:is|was|would|will|isn['’]t) it (?:\w+ ){1,3}(?:to|that|if)\b|\bit(?: is|['’]s) (?:\w+ ){1,2}(?:to|that)\b"
    r"|\bit (?:takes?|costs?) (?:\w+ )?(?:to|for)\b|\bit means? (?:to|when|if)\b",
    re.IGNORECASE,
)
ANTECEDENT_TERMS = 3  # a pronoun after this many terms is taken to stand for one of them
_FRAGMENT = re.compile(
    r"(?:(?:and|but|so|then|ok|okay|no),? )*(?:(?:what|how) about|i meant?|and) (?P<rest>[^?.!]+)\W*", re.IGNORECASE
)
_OPENS_A_CLAUSE = re.compile(r"(?:what|which|who|when|where|why|how|if|is|are|was|do|does|did|can|will)\b", re.I)
FRAGMENT_WORDS, CONTEXT_WORDS = 5, 4
_MORE = frozenset(
    terms("tell more else other go continue elaborate explain detail further anything something say give")
)
_FILLER = frozenset(
    terms(
        "know want like need get help think mean meant thank hi hello yes no not ok sorry just really very good much "
        "many more tell information question one other all use make way there here up out now still long kind type "
        "possible sure see find give take go work thing something anything someone best different difference"
    )
)
_WORD = re.compile(r"[^\W_]+(?:(?:-|\.(?=\d))[^\W_]+)*")
_CONTEXT = re.compile(r"(.*\?) \(([^()]*)\)", re.DOTALL)
_DETERMINER = r"(?:(?:the|an?|my|our|your) )?"


def refers_back(question: str) -> bool:
    """Whether it has a pronoun that stands for nothing in the question itself."""
    text = _DUMMY_IT.sub("", question)
    if re.search(r"\bthis\b[^.?!]{0,40}: \S", text, re.IGNORECASE):
        return False  # it points forward, as in "Shorten this: ..."
    matches = filter(None, (_PRONOUN.search(text), _DEMONSTRATIVE.search(text)))
    return any(len(subject_terms(text[: match.start()])) < ANTECEDENT_TERMS for match in matches)


def names_a_person(question: str) -> bool:
    """Whether it has "he" or "she", who may have been named only in an answer."""
    return bool(re.search(r"\b(?:he|she|him|his|her)\b", question, re.IGNORECASE))


def asks_for_more(question: str) -> bool:
    """Whether it is like "Tell me more" or "Why?", with no subject of its own."""
    return terms(question) <= _MORE and bool(terms(question) or re.match(r"\W*(?:why|how)\b", question, re.IGNORECASE))


def asks_what_else(question: str) -> bool:
    """Whether the last answer is what it does not want, as in "What else does it cut?"."""
    return bool(re.search(r"\b(?:what|who|where|anything|anyone) (?:else|other|more)\b", question, re.IGNORECASE))


def fragment_of(question: str) -> str:
    """What "And the toaster?" or "What about Sundays?" puts in the place of a part of the last question."""
    match = _FRAGMENT.fullmatch(question)
    rest = match["rest"].strip() if match else ""
    is_phrase = len(rest.split()) <= FRAGMENT_WORDS and not (_OPENS_A_CLAUSE.match(rest) or refers_back(rest))
    return rest if is_phrase and terms(rest) else ""


def subject_terms(text: str) -> set[str]:
    """Its terms, less those of any conversation."""
    return terms(text) - _FILLER


def subject_words(text: str) -> dict[str, str]:
    """Each word that could name a subject, as it is first written, by its terms."""
    named: dict[str, str] = {}
    for word in _WORD.findall(text):
        if stems := subject_terms(word):
            named.setdefault(" ".join(sorted(stems)), word)
    return named


def with_context(question: str, context: str) -> str:
    """The context comes last, since a question's first words say what kind of answer it takes."""
    return f"{question.rstrip('?.! ')}? ({re.sub('[()]', '', context)})" if context else question


def split_context(question: str) -> tuple[str, str]:
    match = _CONTEXT.fullmatch(question)
    return (match[1], match[2]) if match else (question, "")


def with_antecedent(question: str, subject: str, earlier: str) -> str:
    """With the subject in its pronoun's place, if ``earlier`` has it as one phrase; or else as context."""
    phrase = re.search(rf"\b{_DETERMINER}{re.escape(subject)}\b", earlier, re.IGNORECASE)
    pronoun = _PRONOUN.search(question)
    if not (phrase and pronoun and refers_back(question)) or _DUMMY_IT.search(question) or pronoun[0].lower() == "her":
        return with_context(question, subject)
    name = re.sub(r"^(?:The|An?|My|Our|Your) ", lambda word: word[0].lower(), phrase[0])
    owner = "'s" * (pronoun[0].lower() in ("its", "their", "his"))
    return question[: pronoun.start()] + name + owner + question[pronoun.end() :]


def with_fragment(last: str, fragment: str, replaced: Collection[str]) -> str:
    """The last question with the fragment in the place of its counterpart; empty if it has none.

    That is the words with the terms ``replaced``, a pronoun, or a phrase of the same preposition or shape.
    """
    bare = re.sub(rf"^(?:(?:for|of|in|on|at|with|to) )?{_DETERMINER}", "", fragment, flags=re.IGNORECASE)
    if spans := [word.span() for word in _WORD.finditer(last) if terms(word[0]) and terms(word[0]) <= set(replaced)]:
        start, end = spans[0]
        for first, stop in spans[1:]:
            end = stop if first == end + 1 else end
        return last[:start] + bare + last[end:]
    if replaced and refers_back(last):
        return with_antecedent(last, bare, fragment)
    shapes = []
    if (preposition := fragment.split()[0].lower()) in ("for", "in", "on", "at", "with"):
        shapes.append(rf"(?<=\b{preposition} ){_DETERMINER}[\w -]+?(?=\W*$| (?:for|in|on|at|with|to|if)\b)")
    if bare[:1].isdigit():
        shapes.append(r"\b\d+(?:[.,]\d+)*" + r" \w+" * (" " in bare))
    if bare[:1].isupper():
        shapes.append(r"(?<= )(?!I\b)[A-Z][\w-]*(?: [A-Z][\w-]*)*")
    found = next((matches[0] for shape in shapes if len(matches := list(re.finditer(shape, last))) == 1), None)
    if not found:
        return ""
    after = last[found.end() :]
    shared = bare.rpartition(" ")[2]  # "the Basic plan", then "the Team plan"
    return last[: found.start()] + bare + (after.removeprefix(f" {shared}") if " " in bare else after)
