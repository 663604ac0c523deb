"""FLARE (Jiang et al. 2023): draft the next sentence, and search if the model is unsure of a word in it."""

from dataclasses import replace
from itertools import accumulate

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage, Segment
from selfrag.segments import Generation
from selfrag.strategies.plans import Episode, Plan, Thresholds, cited
from selfrag.text.sentences import sentence_spans
from selfrag.text.words import normalise

MASKED_BELOW = 0.4
# More than most sentences have. A longer one is written in parts.
SENTENCE_WORDS = 48


def flare(episode: Episode, thresholds: Thresholds) -> Plan[Decoded]:
    segments, probabilities, answer = list[Segment](), list[float](), ""
    for _ in range(episode.tools.weights.depth):
        sentence, passages = _sentence((yield from episode.write((), answer, SENTENCE_WORDS))), list[Passage]()
        min_probability = min(sentence.probabilities, default=0.0)
        episode.log(
            "draft",
            f'Drafted "{sentence.text}"; its least likely word has {min_probability:.2f}.',
            drafted=sentence.text,
        )
        if min_probability < thresholds["flare_below"] or not sentence.words:
            pairs = zip(sentence.words, sentence.probabilities, strict=True)
            hits = yield from episode.search("".join(word for word, p in pairs if p >= MASKED_BELOW).strip())
            if not (passages := [hit.passage for hit in hits[:1]]):
                break
            sentence = _sentence((yield from episode.write(passages, answer, SENTENCE_WORDS)))
            episode.log("rewrite", f'Wrote it again from the best passage: "{sentence.text}"', corrected=sentence.text)
        if not sentence.words or f" {normalise(sentence.text)} " in f" {normalise(answer)} ":
            break
        segments.append(cited(sentence.text, passages))
        probabilities += sentence.probabilities
        answer = f"{answer} {sentence.text}".strip()
        if sentence.end is not None:
            break
    return (yield from episode.finish(segments, probabilities))


def _sentence(generation: Generation) -> Generation:
    spans = sentence_spans("".join(generation.words))
    if len(spans) < 2:
        return generation
    count = max(sum(end <= spans[0][1] for end in accumulate(map(len, generation.words))), 1)
    return replace(generation, words=generation.words[:count], probabilities=generation.probabilities[:count], end=None)
