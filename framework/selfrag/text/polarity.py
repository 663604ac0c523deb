"""Yes and no: the questions that ask for one, the answers that open with one, and the wording that hints at one."""

import re
from functools import lru_cache

from selfrag.text.table_rows import asked_cell
from selfrag.text.words import terms

_POLARITY = re.compile(r"\W*(yes|no)\b\s*(?:[,.;:!–—-]\s*|$)", re.IGNORECASE)
_AUXILIARY = re.compile(
    r"\W*(?:is|are|am|was|were|do|does|did|can|could|may|must|should|will|would|has|have)(?:n['’]?t)?\b", re.IGNORECASE
)
# It offers a choice, or is a polite way to ask something else.
_NOT_POLAR = re.compile(
    r"\b(?:or|what|which|who|where|how|why|tell me|explain|describe|list|show me|give me)\b"
    r"|^\W*(?:can|could|would) you\b",
    re.IGNORECASE,
)
_CLAUSE_BREAK = re.compile(
    r"[;:] |[()]|\b(?:but|while|whereas|because|although|unless|if|when|provided|so|even)\b|, (?=and\b)", re.IGNORECASE
)
_DENIAL = re.compile(
    r"\b(?:(?<!or )not(?! only)|no|never|nor|neither|cannot|\w+n['’]t|disabled|disallowed|forbid\w*|prohibit\w*|banned"
    r"|exclud\w+|unsupported|unavailable|impossible|ineligible|optional|avoid\w*)\b",
    re.IGNORECASE,
)
# In log-odds, times the share of a question's terms that a sentence has. With all of them, it restates the question.
AFFIRMS, RESTATES, DENIES = 1.0, 3.0, -3.0
_CELLS = {"yes": 8.0, "true": 8.0, "✓": 8.0, "no": -8.0, "false": -8.0, "✗": -8.0}


def split_polarity(answer: str) -> tuple[str, str]:
    """Its polarity, which is "yes", "no" or empty, and its reason. "No more than five" has no polarity."""
    match = _POLARITY.match(answer)
    return (match[1].lower(), answer[match.end() :]) if match else ("", answer)


def asks_yes_or_no(question: str) -> bool:
    return bool(_AUXILIARY.match(question)) and not _NOT_POLAR.search(question)


@lru_cache(maxsize=65536)
def wording_log_odds(question: str, heading: str, sentence: str) -> float:
    """The log-odds of "yes" from wording alone: whether the clause nearest to the question denies what it asks."""
    if (cell := asked_cell(sentence, question)) and cell[1].lower() in _CELLS:
        return _CELLS[cell[1].lower()]
    asked = terms(question)
    clause = max(_CLAUSE_BREAK.split(sentence), key=lambda part: len(terms(part) & asked))
    covered = len(asked & terms(f"{heading} {sentence}")) / max(len(asked), 1)
    if bool(_DENIAL.search(clause)) != bool(_DENIAL.search(question)):
        return covered * DENIES
    return RESTATES if covered == 1 else covered * AFFIRMS
