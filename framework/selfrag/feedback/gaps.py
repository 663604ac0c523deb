"""What the documents may lack: the questions that were refused, doubted or rated down, grouped by topic."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.feedback.entries import Feedback
from selfrag.feedback.question_log import Logged
from selfrag.feedback.rewording import spelling
from selfrag.text.words import keywords, terms

MOST_QUESTIONS = 2000
SAME_TOPIC = 0.5  # a question's mean cosine with those of a topic
NAME_WORDS = 3


@dataclass(frozen=True)
class Gap:
    """A question, and how often each thing happened to it."""

    question: str
    refused: int
    doubtful: int
    rated_down: int

    @property
    def count(self) -> int:
        """An answer that was rated down may be in the log too."""
        return max(self.refused + self.doubtful, self.rated_down)


@dataclass(frozen=True)
class Topic:
    name: str
    count: int
    questions: tuple[Gap, ...]


def find_gaps(logged: Sequence[Logged], feedback: Sequence[Feedback]) -> list[Gap]:
    """The most frequent first. A refusal stops counting once its question has been answered."""
    counts, texts = defaultdict[str, Counter[str]](Counter), dict[str, str]()
    for entry in logged:
        texts[key := spelling(entry.question)] = entry.question
        if entry.outcome == "answered":
            counts.pop(key, None)
        else:
            counts[key][entry.outcome] += 1
    for given in feedback:
        if not given.helpful and given.status != "rejected":
            texts.setdefault(key := spelling(given.question), given.question)
            counts[key]["rated down"] += 1
    gaps = [Gap(texts[key], n["refused"], n["doubtful"], n["rated down"]) for key, n in reversed(counts.items())]
    return sorted(gaps, key=lambda gap: -gap.count)[:MOST_QUESTIONS]


def by_topic(gaps: Sequence[Gap], embed: Callable[[Sequence[str]], np.ndarray]) -> list[Topic]:
    """Each question joins the topic that it is most like, or else starts one. The largest topics come first."""
    if not gaps:
        return []
    vectors, groups = embed([gap.question for gap in gaps]), list[list[Gap]]()
    means = np.zeros_like(vectors)
    for gap, vector in zip(gaps, vectors, strict=True):
        likeness = means[: len(groups)] @ vector
        if groups and likeness.max() >= SAME_TOPIC:
            groups[index := int(likeness.argmax())].append(gap)
        else:
            index = len(groups)
            groups.append([gap])
        means[index] += (vector - means[index]) / len(groups[index])
    topics = [Topic(_name(group), sum(gap.count for gap in group), tuple(group)) for group in groups]
    return sorted(topics, key=lambda topic: -topic.count)


def _name(group: Sequence[Gap]) -> str:
    """The words that most of its questions share."""
    counts = Counter(word for gap in group for word in keywords(gap.question) if terms(word))
    commonest = counts.most_common(NAME_WORDS)
    return ", ".join(word for word, count in commonest if 2 * count > commonest[0][1]) or group[0].question
