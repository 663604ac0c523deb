"""Rule-based sentence splitting, an answer's claims, and the evidence window of a claim."""

import re
from collections import Counter

from selfrag.text.words import terms, words

SENTENCE_WORDS = 60
WINDOW_WORDS = 100
_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[A-Z(\"“])|\s*\n\s*|(?<=[。！？])")
_MARKS = re.compile(
    r" ?\[[A-Za-z ^]{0,10}\d[\d ,–-]{0,20}\]|^ *(?:\d{1,2}[.)]|[-*•]) +|(?<=[.:!?] )\d{1,2}[.)] +(?=[A-Z])",
    re.MULTILINE,
)
_ABBREVIATED = re.compile(r"\b(?:Dr|Mr|Mrs|Ms|Prof|St|Fig|vs|e\.g|i\.e|[A-Z]\.[A-Z]|v)\.$")
_LEAD_IN = re.compile(r"(?:\S+ ){0,2}\S+!|(?:\S+ ){0,7}\S+:")


def rough_sentences(text: str) -> list[str]:
    """Split at sentence ends and line breaks, with no model, and after every ``SENTENCE_WORDS`` words of a long one."""
    sentences = (sentence.split() for sentence in _BOUNDARY.split(text))
    return [" ".join(s[i : i + SENTENCE_WORDS]) for s in sentences for i in range(0, len(s), SENTENCE_WORDS)]


def spans_between(gap: re.Pattern[str], text: str, start: int = 0, end: int | None = None) -> list[tuple[int, int]]:
    """The pieces of ``text[start:end]`` that the matches of ``gap`` separate, as spans of ``text``."""
    end = len(text) if end is None else end
    edges = [start, *(edge for match in gap.finditer(text, start, end) for edge in match.span()), end]
    return list(zip(edges[::2], edges[1::2], strict=True))


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence or line starts and ends."""
    spans: list[tuple[int, int]] = []
    for start, end in spans_between(_BOUNDARY, text):
        if spans and _ABBREVIATED.search(text[slice(*spans[-1])]):
            spans[-1] = spans[-1][0], end
        elif start < end:
            spans.append((start, end))
    return spans


def whole_sentences(text: str) -> str:
    """A text that was cut short, less its unfinished last sentence. If that is its only one, it is marked as cut."""
    spans = sentence_spans(text)
    if not spans or text.rstrip("\"')”").endswith((".", "!", "?")):
        return text
    return text[: spans[-2][1]] if len(spans) > 1 else f"{text} …"


def sentence_around(text: str, start: int, end: int) -> str:
    """The whole sentences that hold ``text[start:end]``."""
    return " ".join(text[first:last] for first, last in sentence_spans(text) if first < end and start < last)


def claims_in(answer: str) -> list[str]:
    """An answer's sentences, less list numbers, citation marks, and lead-ins such as "Sure!" or "Do this:"."""
    sentences: list[str] = []
    for line in _MARKS.sub("", answer).splitlines():
        for index, part in enumerate(rough_sentences(line)):
            if index and _ABBREVIATED.search(sentences[-1]):
                sentences[-1] += f" {part}"
            else:
                sentences.append(part)
    claims = [sentence for sentence in sentences if words(sentence)]
    return [sentence for sentence in claims if not _LEAD_IN.fullmatch(sentence)] or claims


def standalone_claim(claim: str, question: str) -> str:
    """Prefix the question to a claim of a word or two, such as "in 2019", which asserts nothing by itself."""
    return claim if len(words(claim)) >= 3 else f"{question} {claim}".strip()


def evidence_window(passage: str, claim: str) -> str:
    """The passage's sentences that cover the claim's words best, chosen greedily and kept in their order.

    Small NLI models are less accurate on long premises, so the window stops near ``WINDOW_WORDS`` words.
    """
    sentences, claim_terms = rough_sentences(passage), terms(claim)
    overlaps = [claim_terms & terms(sentence) for sentence in sentences]
    counts = Counter(term for overlap in overlaps for term in overlap)
    quoted = " ".join(claim.split()).lower()
    missing, chosen, budget = set(claim_terms), list[int](), WINDOW_WORDS

    def gain(index: int) -> float:
        """Rare words count most, and words that are already covered a little."""
        shared = sum((1.0 if term in missing else 0.3) / counts[term] ** 0.5 for term in sorted(overlaps[index]))
        return shared + 100 * (quoted in sentences[index].lower())

    while len(chosen) < len(sentences):
        best = max((index for index in range(len(sentences)) if index not in chosen), key=gain)
        budget -= len(sentences[best].split())
        new_terms = overlaps[best] & missing
        if chosen and (budget < 0 or not missing or not overlaps[best] or (len(chosen) >= 3 and not new_terms)):
            break
        chosen.append(best)
        missing -= new_terms
    return " ".join(sentences[index] for index in sorted(chosen))


def shortened(text: str, most: int) -> str:
    """The first ``most`` words of ``text``, with an ellipsis if there are more."""
    parts = text.split()
    return " ".join(parts[:most]) + " …" * (len(parts) > most)
