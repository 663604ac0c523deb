"""How the default teacher, which follows no instructions, reads a plugin's prompts.

Gold data and two classifiers already stand for the generic prompts. Each condition that a plugin's rubric adds to those
is a rule, which an NLI model tests as a hypothesis (zero-shot classification; Yin et al. 2019). Each example that the
plugin adds is a labelled case.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from selfrag import tokens
from selfrag.domain.prompts import GENERIC, Prompts
from selfrag.labeling.cases import Labelled
from selfrag.labeling.gold_override import Critic
from selfrag.labeling.prompted import spelled_label
from selfrag.records import Case
from selfrag.tokens import Group

HOLDS = 0.7  # the probability of entailment at which a rule applies
MIN_WORDS = 3

_RUBRIC_LINE = re.compile(r"^\W*?(\[[^\]]+\])\W*?[:=–—-]\s*(.+)$", re.MULTILINE)
_BETWEEN_CONDITIONS = re.compile(r"[.;](?:\s+|$)|,? or (?=(?:it|the) )")
# The NLI model reads one text. Asked whether that "differs" or "lacks" something, it says yes at random.
_COMPARES = re.compile(r"\b(?:differs?|silent|lacks?|adds?|omits?|leaves out|contradicts?)\b", re.IGNORECASE)
_SUBJECT = re.compile(r"(?:(?:also|or|if|when|whenever),? )*(?:it|the (\w+)) ", re.IGNORECASE)
# A case's field by the words that a prompt has for it.
_FIELDS = {
    **dict.fromkeys(("request", "question"), "instruction"),
    **dict.fromkeys(("passage", "current passage"), "passage"),
    **dict.fromkeys(("answer", "sentence", "next sentence"), "sentence"),
    "answer so far": "preceding",
}
_JUDGED: dict[Group, str] = {"retrieve": "request", "relevance": "passage", "support": "sentence", "utility": "answer"}
# Each group's grades from the worst up. A rule can only lower one: what is wrong stays wrong, whatever else it is.
_ORDER: dict[Group, Sequence[str]] = {
    "relevance": tokens.GROUPS["relevance"],
    "support": tokens.GROUPS["support"][::-1],
    "utility": tokens.UTILITY,
}


@dataclass(frozen=True)
class Rule:
    """A case gets ``label`` if its ``field`` entails the ``hypothesis``."""

    label: str
    field: str
    hypothesis: str

    def would_change(self, case: Case, label: str) -> bool:
        if case.group != tokens.group_of(self.label) or label == self.label or not getattr(case, self.field):
            return False
        if order := _ORDER.get(case.group):
            return order.index(self.label) < order.index(label)
        return self.label != tokens.CONTINUE or bool(case.passage)


@dataclass
class Rubric:
    """``entailment`` gives the probability for each (premise, hypothesis). ``changed`` counts each rule's effect."""

    rules: Sequence[Rule]
    entailment: Callable[[Sequence[tuple[str, str]]], list[float]]
    changed: Counter[Rule] = field(default_factory=Counter)

    def apply(self, cases: Sequence[Case], labels: Sequence[str]) -> list[str]:
        labels = list(labels)
        for rule in self.rules:
            places = [place for place, case in enumerate(cases) if rule.would_change(case, labels[place])]
            texts = list(dict.fromkeys(getattr(cases[place], rule.field) for place in places))
            chances = self.entailment([(text, rule.hypothesis) for text in texts]) if texts else []
            matching = {text for text, chance in zip(texts, chances, strict=True) if chance > HOLDS}
            for place in places:
                if getattr(cases[place], rule.field) in matching:
                    labels[place] = rule.label
                    self.changed[rule] += 1
        return labels


@dataclass(frozen=True)
class UnderRubric:
    """A source of labels, gold ones too, on which a rubric has the last word."""

    source: Critic
    rubric: Rubric

    def label(self, cases: Sequence[Case]) -> list[str]:
        return self.rubric.apply(cases, self.source.label(cases))


def added_rules(prompts: Prompts) -> list[Rule]:
    generic = set(_rules(Prompts(GENERIC.parent)))
    return [rule for rule in dict.fromkeys(_rules(prompts)) if rule not in generic]


def added_examples(prompts: Prompts) -> list[Labelled]:
    generic = set(_examples(Prompts(GENERIC.parent)))
    return [row for row in _examples(prompts) if row not in generic]


def _rules(prompts: Prompts) -> Iterator[Rule]:
    """Lines such as "[Utility:1]: it is off the topic. It states a price." have a rule for each condition."""
    for group in tokens.GROUPS:
        for name, conditions in _RUBRIC_LINE.findall(prompts.render(Case(group, ""))):
            if (label := spelled_label(name)) and label in tokens.GROUPS[group]:
                for condition in _BETWEEN_CONDITIONS.split(conditions.strip()):
                    if len(condition.split()) >= MIN_WORDS and not _COMPARES.search(condition):
                        yield _rule(label, _JUDGED[group], condition)


def _rule(label: str, judged: str, condition: str) -> Rule:
    subject = _SUBJECT.match(condition)
    noun = (subject[1] or judged).lower() if subject else ""
    if subject and noun in _FIELDS:
        return Rule(label, _FIELDS[noun], f"The {noun} {condition[subject.end() :]}.")
    return Rule(label, _FIELDS[judged], f"{condition[0].upper()}{condition[1:]}.")


def _examples(prompts: Prompts) -> Iterator[Labelled]:
    """Runs of lines such as "Passage: ...", up to one of "Label: ..."."""
    for group in tokens.GROUPS:
        values: dict[str, str] = {}
        for line in prompts.render(Case(group, "")).splitlines():
            name, _, value = (part.strip() for part in line.partition(":"))
            if name.lower() in _FIELDS:
                values[_FIELDS[name.lower()]] = value
                continue
            label = spelled_label(value) if name.lower() == "label" else None
            if values and label and label in tokens.GROUPS[group]:
                yield Labelled(Case(group, values.pop("instruction", ""), **values), label, held_out=False)
            values = {}
