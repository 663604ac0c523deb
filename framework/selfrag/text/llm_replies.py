"""The answer in an LLM's reply, without its lead-in, and whether it declines to give one."""

import re
from collections.abc import Sequence

from selfrag.text.refusals import is_refusal
from selfrag.text.sentences import sentence_spans
from selfrag.text.words import words

_SOURCE = r"the (?:given |provided )?(?:passage|text|context)s?(?: provided| given)?"
_LEAD_IN = re.compile(
    rf"\A(?:\**answer\**:\**\s*)?(?:(?:according to|based on) {_SOURCE}, |{_SOURCE} (?:states|says|explains) that )?",
    re.IGNORECASE,
)
_NAMES_THE_SOURCE = re.compile(rf"\b{_SOURCE}\b", re.IGNORECASE)


def answer_in(reply: str, choices: Sequence[str] = ()) -> str:
    """Empty if the reply declines, or names none of the ``choices``.

    What it states before it declines the rest is an answer, unless that only describes the passage.
    """
    text = _LEAD_IN.sub("", reply.strip())
    if choices:
        return _choice(text, choices)
    refusal = next((start for start, end in sentence_spans(text) if is_refusal(text[start:end])), None)
    answer = text[:refusal].strip()
    if refusal is not None and _NAMES_THE_SOURCE.search(answer):
        return ""
    follows_lead_in = text != reply.strip() and answer.partition(" ")[0].islower()
    return answer[:1].upper() + answer[1:] if follows_lead_in else answer


def _choice(text: str, choices: Sequence[str]) -> str:
    """The longest choice that the text opens with, or else the only one that it holds."""
    said = f" {' '.join(words(text))} "
    spelt = {choice: f" {' '.join(words(choice))} " for choice in sorted(choices, key=len, reverse=True)}
    if opening := next((choice for choice in spelt if said.startswith(spelt[choice])), ""):
        return opening
    held = [choice for choice in spelt if spelt[choice] in said]
    return held[0] if len(held) == 1 and not is_refusal(text) and " not " not in said else ""
