"""Choosing what to ask about: sentences and table rows, spread over all documents."""

import heapq
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from selfrag.corpus.chunking.sentences import split_sentences
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.records import Passage
from selfrag.text.words import terms

MIN_QUESTIONS = 10
MIN_TRIES = 3 * MIN_QUESTIONS  # most fail a filter
SENTENCE_WORDS = range(4, 51)
# A folder with fewer sentences than questions gets this many kinds of question on each.
KINDS_PER_SENTENCE = 3
INFORMATIVE_TERMS = 7  # a sentence with fewer seldom makes a good question, so it comes last
_REFERS_BACK = re.compile(
    r"(?:it|its|this|these|that|those|they|their|he|she|his|her|such|then|however|also|and|but|again)\b", re.I
)
# It points elsewhere, is a numbered step, or is somebody's quoted speech.
_STATES_NO_FACT = re.compile(
    r"\b(?:for (?:more )?(?:information|details|an example)|see also|the following|shown below|https?://)|^\d+[.)] "
    r"|(?-i:\bI\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Kind:
    """A kind of question, for evidence that matches ``cue``. It begins with one of ``openings``, or freely."""

    name: str
    cue: str
    openings: tuple[str, ...]
    weight: float


_YES_OR_NO = ("Is", "Are", "Does", "Do", "Can", "Was", "Did")
KINDS = (
    Kind("fact", r"\w", ("What", "Which", "Who", "Where", "When"), 1.3),
    Kind(
        "quantity",
        r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|\w+ty)\b",
        ("How many", "How much", "How long", "How old", "How often", "When"),
        1.0,
    ),
    # Nearly all of these pass the filters, and nearly all are answered "yes", unless the evidence denies something.
    Kind("yes/no", r"\w", _YES_OR_NO, 0.2),
    Kind("denial", r"\b(?:not(?! only)|never|cannot|no)\b|n['’]t\b", _YES_OR_NO, 1.5),
    Kind(
        "first person",
        r"\b(?:you|your|must|may not|cannot|should|staff|employees?|members?|customers?|users?)\b",
        ("Can I", "Do I", "Should I"),
        1.0,
    ),
    Kind(
        "how-to",
        r"^(?:to|use|choose|select|open|press|set|run|click|send|switch|enter|try|keep)\b|\b(?:by \w+ing|you can)\b",
        ("How do I", "How can I"),
        3.0,
    ),
    Kind("why", r"\b(?:because|so that|due to|in order to|as a result|owing to|to prevent|to avoid)\b", ("Why",), 4.0),
)
TABLE_LOOK_UP = Kind("table look-up", "", ("What is the", "How much", "How many", "Which"), 1.0)


@dataclass(frozen=True)
class Evidence:
    passage: Passage
    text: str
    kind: Kind


def choose_evidence(passages: Iterable[Passage], count: int, nlp: Any, seed: int) -> list[Evidence]:
    """Up to ``count``. Every document gives one before any gives a second, and so does every passage."""
    rng, count = random.Random(seed), max(count, MIN_TRIES)
    sample = [passage for _, _, passage in heapq.nsmallest(2 * count, _by_turns(passages, seed), key=lambda t: t[:2])]
    queues = [_options(passage, split_sentences(nlp, passage.text), rng) for passage in sample]
    chosen = [queue[turn] for turn in range(max(map(len, queues), default=0)) for queue in queues if turn < len(queue)]
    require_enough(len(chosen[:count]))
    return chosen[:count]


def require_enough(count: int) -> None:
    if count < MIN_QUESTIONS:
        raise DataError(
            f"These documents yield {count} usable questions to train on, and a run needs {MIN_QUESTIONS}. Add English "
            "prose, or train on real questions: give a question file and --set questions.synthetic=never."
        )


def _by_turns(passages: Iterable[Passage], seed: int) -> Iterator[tuple[int, str, Passage]]:
    """Each passage with its turn within its document, and a seeded key."""
    for _, document in groupby(passages, lambda passage: passage.doc):
        keyed = sorted(((fingerprint(seed, passage.id), passage) for passage in document), key=lambda pair: pair[0])
        yield from ((turn, key, passage) for turn, (key, passage) in enumerate(keyed))


def _options(passage: Passage, sentences: Sequence[str], rng: random.Random) -> list[Evidence]:
    """Each sentence with one kind of question, then each with a second kind, and so on."""
    texts = []
    for index, sentence in enumerate(sentences):
        if _is_row(sentence) or (_is_prose(sentence) and not _REFERS_BACK.match(sentence)):
            texts.append(sentence)
        elif _is_prose(sentence) and index and _is_prose(sentences[index - 1]):
            texts.append(f"{sentences[index - 1]} {sentence}")
    rng.shuffle(texts)
    texts.sort(key=lambda text: len(terms(text)) < INFORMATIVE_TERMS)
    kinds = [[TABLE_LOOK_UP] if _is_row(text) else _kinds(text, rng) for text in texts]
    return [
        Evidence(passage, text, drawn[turn])
        for turn in range(KINDS_PER_SENTENCE)
        for text, drawn in zip(texts, kinds, strict=True)
        if turn < len(drawn)
    ]


def _kinds(text: str, rng: random.Random) -> list[Kind]:
    """Those that fit, in a weighted random order."""
    fitting = [kind for kind in KINDS if re.search(kind.cue, text, re.IGNORECASE)]
    return sorted(fitting, key=lambda kind: rng.expovariate(kind.weight))


def _is_row(line: str) -> bool:
    cells = line.split(" | ")
    return len(cells) > 1 and all(": " in cell for cell in cells) and len(line.split()) in SENTENCE_WORDS


def _is_prose(sentence: str) -> bool:
    parts = sentence.split()
    lettered = sum(part.strip(".,;:()\"'").replace("-", "").isalpha() for part in parts)
    ends = sentence.rstrip("\"')” ").endswith((".", "!"))
    return (
        ends and len(parts) in SENTENCE_WORDS and lettered >= 0.6 * len(parts) and not _STATES_NO_FACT.search(sentence)
    )
