"""English messages that ask nothing of the documents: greetings, thanks, complaints and questions about the model."""

import re
from functools import lru_cache

from selfrag.text.words import words

_YOU = r"(?:you|u)"
_THAT = r"(?:that|this|it|your (?:last |previous )?(?:answer|reply)|the answer)"
_IS = r"(?:s| s| is| was| seems| looks| sounds)"
_VERY = r"(?:(?:very|really|so|just|all|still|completely|totally|quite|super|simply) )?"
_GOOD = r"(?:right|correct|true|helpful|useful|clear|good|great)"
# Patterns over lower-case words, in which "that's" is "that s". Of a message's kinds, the first here decides its reply.
_KINDS = {
    "complaint": rf"(?:(?:{_THAT}{_IS}|{_YOU}(?: re| are|re)) )?{_VERY}(?:wrong(?: answer)?|incorrect|mistaken|false"
    rf"|useless|unhelpful|nonsense|out of date|outdated|not {_VERY}{_GOOD}|not what i (?:asked|meant|wanted)(?: for)?)"
    rf"|{_THAT} (?:isn ?t|wasn ?t|can ?t be|doesn ?t (?:seem|look|sound)) {_GOOD}"
    rf"|(?:{_THAT} )?(?:(?:didn ?t|did not|doesn ?t|does not) (?:help|answer my question|make sense)|makes no sense)"
    rf"|{_YOU} (?:misunderstood(?: me)?|made (?:that|it) up|got (?:that|it) wrong)"
    rf"|i don ?t (?:believe {_YOU}|think so)",
    "identity": rf"(?:who|what) (?:are|r) {_YOU}(?: for)?|what(?: s|s| is) your name|who (?:made|built|created) {_YOU}"
    rf"|what (?:can|do) {_YOU} (?:do(?: for me)?|know|help(?: me)? with)|what can i ask(?: {_YOU})?(?: about)?"
    rf"|(?:introduce|tell me about) yourself|who am i (?:talking|speaking) (?:to|with)|how (?:can {_YOU} help(?: me)?"
    rf"|do {_YOU} work)|(?:are {_YOU}|is this) (?:an? )?(?:real person|human|bot|robot|ai|chatbot)",
    "goodbye": r"(?:good ?)?bye(?: bye| for now)?|good ?night|see (?:you|ya)(?: later| soon| tomorrow)?|take care"
    r"|have a (?:nice|good|great) (?:day|one|evening|weekend)|that(?: s|s| is) all(?: for (?:now|today))?"
    r"|i have to go(?: now)?",
    "thanks": rf"(?:many )?(?:thanks?(?: {_YOU})?|thx|cheers)(?: a lot| (?:very|so) much| again)?"
    r"(?: for (?:your|the|that|this|all the)(?: help| answer| information| info)?)?|i appreciate (?:it|that)"
    rf"|{_THAT}(?:{_IS} {_VERY}{_GOOD}| help(?:s|ed)(?: a lot)?| work(?:s|ed))",
    "greeting": r"(?:hi+|hello+|hey+|hiya|howdy|greetings|(?:good )?(?:morning|afternoon|evening))"
    r"(?: there| again| all)?"
    rf"|how (?:are {_YOU}(?: doing| today)?|is it going|s it going|have {_YOU} been)|what ?s up|nice to meet {_YOU}"
    rf"|(?:is )?any(?:one|body) there|i have a question|(?:can|could) {_YOU} (?:please )?help(?: me)?(?: here)?",
    "assent": r"ok(?:ay)?|alright|all right|got it|i see|understood|good to know|makes sense|never ?mind|no problem"
    r"|great|perfect|cool|nice|awesome|excellent|interesting|wow|oh|oops|hmm+|sorry|yes|yeah|no|nope|please",
}
_REMARK = re.compile("(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + ")")
_CLAUSE = re.compile(r"[^.,;:!?\n]+[.,;:!?\s]*")
_LONGEST = 12  # words in one remark
_MOST = 40  # words in a message of remarks

REPLIES = {
    "complaint": "Sorry about that. Tell me what is wrong, or ask again with more detail, and I will search again.",
    "identity": "I am an assistant that answers questions from a set of documents. I cite the passages that I use, "
    "and say so when I find no answer.",
    "goodbye": "Goodbye.",
    "thanks": "You are welcome.",
    "greeting": "Hello. Ask me a question about the documents.",
    "assent": "All right. What would you like to know?",
}


@lru_cache(maxsize=16384)
def small_talk_kind(message: str) -> str:
    """A key of ``REPLIES`` if the message is nothing but such remarks, and else empty."""
    said = words(message)
    kinds = _kinds(said) if len(said) <= _MOST else None
    return next((kind for kind in _KINDS if kind in (kinds or ())), "")


def without_small_talk(message: str) -> str:
    """The message less its opening remarks: "Thanks! And the price?" gives "And the price?"."""
    for clause in _CLAUSE.finditer(message):
        if not small_talk_kind(clause[0]):
            return message[clause.start() :].strip()
    return ""


def _kinds(said: list[str]) -> set[str] | None:
    """The kinds of the remarks into which the words divide; None if they do not."""
    reached = {0: set[str]()}
    for start in range(len(said)):
        for end in range(start + 1, min(start + _LONGEST, len(said)) + 1) if start in reached else ():
            if end not in reached and (remark := _REMARK.fullmatch(" ".join(said[start:end]))):
                reached[end] = reached[start] | {str(remark.lastgroup)}
    return reached.get(len(said))
