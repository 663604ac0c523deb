"""Retyping a tidy question as people type: in lower case, as keywords, or with a typo."""

import random
import re

from selfrag.text.words import keywords

KEYWORDS, TYPO, LOWER_CASE = 0.12, 0.1, 0.25  # shares of the questions


def retyped(question: str, rng: random.Random) -> str:
    """Keywords stand only for a "what" question: without its first words, any other would ask something else."""
    draw, casual = rng.random(), question.lower().rstrip("? ")
    content = [word for word in casual.split() if keywords(word)]
    if (
        draw < 2 * KEYWORDS
        and casual.startswith(("what is", "what are", "which", "how much"))
        and 2 <= len(content) <= 6
    ):
        return " ".join(content)
    if draw > 1 - TYPO and (long_words := list(re.finditer(r"\b[a-z]{6,}\b", question))):
        at = rng.choice(long_words).start() + rng.randint(2, 3)
        slip = rng.choice((question[at + 1], question[at + 1] + question[at], question[at] * 2 + question[at + 1]))
        return question[:at] + slip + question[at + 2 :]
    return casual if rng.random() < LOWER_CASE else question
