"""Answer metrics, each from 0 to 1, over whole normalised words."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence

from selfrag.text.words import normalise, words

Metric = Callable[[str, str], float]


def exact_match(prediction: str, gold: str) -> float:
    return float((normalise(prediction) or prediction) == (normalise(gold) or gold))


def token_f1(prediction: str, gold: str) -> float:
    """SQuAD's F1 over the bags of normalised words."""
    predicted, reference = normalise(prediction).split(), normalise(gold).split()
    shared = (Counter(predicted) & Counter(reference)).total()
    return 2 * shared / (len(predicted) + len(reference)) if shared else 0.0


def rouge_l(prediction: str, gold: str) -> float:
    """The F-measure of the longest common subsequence of lower-case words, without stemming."""
    predicted, reference = words(prediction), words(gold)
    # Bit-parallel LCS (Crochemore et al. 2001): each zero bit is one matched word of the gold answer.
    masks: dict[str, int] = {}
    for index, word in enumerate(reference):
        masks[word] = masks.get(word, 0) | 1 << index
    row = full = (1 << len(reference)) - 1
    for word in predicted:
        matched = row & masks.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    shared = len(reference) - row.bit_count()
    return 2 * shared / (len(predicted) + len(reference)) if shared else 0.0


def macro_f1(predictions: Sequence[str], golds: Sequence[str]) -> float:
    """The mean F1 over the classes that occur in ``golds``."""
    true_positives = Counter(gold for label, gold in zip(predictions, golds, strict=True) if label == gold)
    predicted, actual = Counter(predictions), Counter(golds)
    return sum(2 * true_positives[label] / (predicted[label] + actual[label]) for label in actual) / len(actual)


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """ROC AUC: the probability that a positive outscores a negative, with ties as halves. Both kinds must occur."""
    negatives = sorted(score for score, label in zip(scores, labels, strict=True) if not label)
    positives = [score for score, label in zip(scores, labels, strict=True) if label]
    wins = sum(bisect_left(negatives, score) + bisect_right(negatives, score) for score in positives)
    return wins / (2 * len(positives) * len(negatives))


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    z = 1.96
    centre = (successes + z * z / 2) / (trials + z * z)
    margin = z * (successes * (trials - successes) / trials + z * z / 4) ** 0.5 / (trials + z * z)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


METRICS: dict[str, Metric] = {"f1": token_f1, "rouge_l": rouge_l, "accuracy": exact_match}
