"""Requests that quote the documents. No gold data says whether they need a search, so the Retrieve critic does."""

import random
from collections.abc import Iterable
from itertools import cycle, islice

from selfrag.records import Passage
from selfrag.text.sentences import rough_sentences

COUNT, PASSAGES = 24, 400
MIN_WORDS, MAX_WORDS = 5, 25
_TEMPLATES = (
    "Is this right? {}",
    "Make this shorter: {}",
    "Explain this: {}",
    "Put this in plain words: {}",
    "Where does it say this? {}",
    "Fix the grammar: {}",
)


def undecided_requests(passages: Iterable[Passage], rng: random.Random) -> list[str]:
    sentences = {
        " ".join(words)
        for passage in islice(passages, PASSAGES)
        for words in map(str.split, rough_sentences(passage.text))
        if MIN_WORDS <= len(words) <= MAX_WORDS
    }
    chosen = rng.sample(sorted(sentences), min(COUNT, len(sentences)))
    return [template.format(sentence) for template, sentence in zip(cycle(_TEMPLATES), chosen, strict=False)]
