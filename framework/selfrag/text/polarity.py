"""The "yes" or "no" with which an answer opens."""

import re

_POLARITY = re.compile(r"\W*(yes|no)\b\s*(?:[,.;:!–—-]\s*|$)", re.IGNORECASE)


def split_polarity(answer: str) -> tuple[str, str]:
    """Its polarity, which is "yes", "no" or empty, and its reason. "No more than five" has no polarity."""
    match = _POLARITY.match(answer)
    return (match[1].lower(), answer[match.end() :]) if match else ("", answer)
