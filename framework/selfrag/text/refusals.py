"""Recognising a reply that declines to answer."""

import re

I_DO_NOT_KNOW = "I don't know."
_SOURCE = r"(?:passages?|texts?|context|documents?|information (?:provided|given|available)|available data)"
_NOT = r"(?:do(?:es)? ?n[o']t|did ?n[o']t)"
_TOLD = r"(?:mentioned|provided|specified|stated|given|described|addressed|discussed|available|found|included)"
_REFUSAL = re.compile(
    "|".join(
        (
            rf"^(?:(?:i'm |i am )?sorry,? (?:but )?)?i(?: {_NOT} (?:know|have)| can ?n?[o']t (?:answer|tell|find|say))",
            r"^i(?: a|')m (?:not sure|unable to)",
            r"^(?:unknown|unanswerable|not (?:mentioned|specified|stated|provided))\W*$",
            rf"\b(?:the|this|these|given|provided) {_SOURCE}(?: provided| given)? {_NOT} (?:\w+ly )?"
            r"(?:mention|provide|specify|state|say|give|contain|describe|address|discuss|include|indicate|answer)",
            rf"\b(?:not|no)\b[^.;]{{0,80}}\b{_TOLD} (?:in|by) (?:the|this|these) (?:\w+ )?{_SOURCE}\b",
            rf"\bno (?:\w+ )?(?:mention|information)\b[^.;]{{0,80}}\bin (?:the|this|these) (?:\w+ )?{_SOURCE}\b",
            r"\bquestion can ?not be answered\b",
        )
    )
)


def is_refusal(text: str) -> bool:
    """Whether an English reply says that it does not know, or that its passages do not say."""
    return bool(_REFUSAL.search(" ".join(text.lower().replace("’", "'").split())))
