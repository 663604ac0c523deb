"""FLARE (Jiang et al. 2023): draft the next sentence, and search if the model is unsure of a word in it."""

from dataclasses import replace
from itertools import accumulate

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage, Segment
from selfrag.segments import Generation
from selfrag.strategies.plans import Attempt, Plan, Thresholds, cited
from selfrag.text.sentences import sentence_spans
from selfrag.text.words import normalise

MASKED_BELOW = 0.4
# More than most sentences have. A longer one is written in parts.
SENTENCE_WORDS = 48


def flare(attempt: Attempt, thresholds: Thresholds) -> Plan[Decoded]:
    segments, probabilities, said = list[Segment](), list[float](), ""
    for _ in range(attempt.tools.weights.depth):
        sentence, read = _sentence((yield from attempt.write((), said, SENTENCE_WORDS))), list[Passage]()
        least = min(sentence.probabilities, default=0.0)
        attempt.tell(
            "draft", f'Drafted "{sentence.text}"; its least likely word has {least:.2f}.', drafted=sentence.text
        )
        if least < thresholds["flare_below"] or not sentence.words:
            pairs = zip(sentence.words, sentence.probabilities, strict=True)
            hits = yield from attempt.search("".join(word for word, p in pairs if p >= MASKED_BELOW).strip())
            if not (read := [hit.passage for hit in hits[:1]]):
                break
            sentence = _sentence((yield from attempt.write(read, said, SENTENCE_WORDS)))
            attempt.tell("rewrite", f'Wrote it again from the best passage: "{sentence.text}"', corrected=sentence.text)
        if not sentence.words or f" {normalise(sentence.text)} " in f" {normalise(said)} ":
            break
        segments.append(cited(sentence.text, read))
        probabilities += sentence.probabilities
        said = f"{said} {sentence.text}".strip()
        if sentence.end is not None:
            break
    return attempt.conclude(segments, probabilities)


def _sentence(written: Generation) -> Generation:
    spans = sentence_spans("".join(written.words))
    if len(spans) < 2:
        return written
    count = max(sum(end <= spans[0][1] for end in accumulate(map(len, written.words))), 1)
    return replace(written, words=written.words[:count], probabilities=written.probabilities[:count], end=None)
