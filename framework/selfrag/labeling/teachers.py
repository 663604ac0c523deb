"""Teacher labels for the four groups of reflection tokens, which the critic is distilled from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Protocol

from selfrag import tokens
from selfrag.decoding.beam import Verify
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.errors import DataError
from selfrag.labeling.cases import Cases, Labelled
from selfrag.labeling.examples import AnswerExample
from selfrag.labeling.gold_override import known_by_construction
from selfrag.labeling.prompted import PromptedTeacher
from selfrag.labeling.rubric import Rubric, Rule
from selfrag.models.chat_cache import CachedChat
from selfrag.models.classifying_critic import case_pair
from selfrag.models.pair_models import Entailment, Reranker
from selfrag.records import Case
from selfrag.settings.schema import Settings
from selfrag.text.words import words

HELD_OUT_EVERY = 5
PASSAGE_END = 10
ENTAILED, PARTLY_ENTAILED = 0.7, 0.3


class Teacher(Protocol):
    def label(self, cases: Sequence[Case]) -> list[str | None]:
        """A token of each case's group, or None where the teacher gave none."""


@dataclass(frozen=True)
class SmallTeacher:
    """Gold labels, then a reranker for IsRel and an NLI model for IsSup. Gold decides the other two groups."""

    settings: Settings

    def label(self, cases: Sequence[Case]) -> list[str | None]:
        config, device, precision = self.settings.teacher, self.settings.device, self.settings.engine.precision
        labels: dict[Case, str] = {}
        if unlabelled := [case for case in cases if not case.gold and case.group == "relevance"]:
            scores = Reranker(config.reranker, device, precision).scores([case_pair(case) for case in unlabelled])
            labels.update(
                (c, tokens.RELEVANT if s > 0 else tokens.IRRELEVANT) for c, s in zip(unlabelled, scores, strict=True)
            )
        if unlabelled := [case for case in cases if not case.gold and case.group == "support"]:
            entailment = Entailment(config.nli, device, precision=precision).probabilities(
                [case_pair(case) for case in unlabelled], "teaching support"
            )
            for case, p in zip(unlabelled, entailment, strict=True):
                labels[case] = (
                    tokens.FULLY if p > ENTAILED else tokens.PARTIALLY if p > PARTLY_ENTAILED else tokens.NO_SUPPORT
                )
        return [case.gold or labels.get(case) for case in cases]


@dataclass(frozen=True)
class GroupLabels:
    labels: dict[str, int]
    from_gold: int
    dropped: int


def open_teacher(task: Task) -> Teacher:
    """The LLM that ``teacher.model`` names, or else the reranker and NLI teacher."""
    config = task.settings.teacher
    if not config.model:
        return SmallTeacher(task.settings)
    return PromptedTeacher(CachedChat.of(task.settings, "teacher"), Prompts(task.domain.folder), config.retries)


def open_rubric(rules: Sequence[Rule], settings: Settings) -> Rubric:
    """Its NLI model loads when a rule is first tested."""
    model = cache(lambda: Entailment(settings.teacher.nli, settings.device, precision=settings.engine.precision))
    return Rubric(rules, lambda pairs: model().probabilities(pairs))


def teach(
    examples: Sequence[AnswerExample],
    teacher: Teacher,
    settings: Settings,
    verify: Verify | None,
    human_labels: Sequence[Labelled] = (),
) -> tuple[list[Labelled], dict[str, GroupLabels]]:
    """Return the critic's labelled cases, ``human_labels`` included, and the teacher's label counts by group.

    The teacher labels up to ``teacher.rows`` cases of each group, skipping those that have a human label. The cases of
    every fifth document are held out. Raises ``DataError`` if a group gets too few labels.
    """
    config = settings.teacher
    closed = settings.answer.style == "closed"
    held_out = _held_out(examples)
    rows: list[Labelled] = []
    report: dict[str, GroupLabels] = {}
    known = {_duplicate_key(row.case) for row in human_labels}
    chosen: list[tuple[Case, AnswerExample]] = []
    for group in tokens.GROUPS:
        candidates = ((case, example) for example in examples for case in Cases(example, closed).examples(group))
        chosen += islice(
            ((case, example) for case, example in candidates if _duplicate_key(case) not in known), config.rows
        )
    blind = config.model and not config.gold
    inputs = [replace(case, gold=None) if blind and not known_by_construction(case) else case for case, _ in chosen]
    # All at once, so that the teacher's estimate of its tokens is of the whole job.
    predictions = list(zip(inputs, teacher.label(inputs), chosen, strict=True))
    for group in tokens.GROUPS:
        cases = [case for case in inputs if case.group == group]
        kept = [
            Labelled(case, _verified(case, label, None if closed else verify), example.question.id in held_out)
            for case, label, (_, example) in predictions
            if label and case.group == group
        ]
        if len(kept) < HELD_OUT_EVERY:
            cause = "Add training questions whose answers are in the documents"
            if len(kept) < len(cases):
                cause = f"{len(cases) - len(kept)} replies named no label: fix prompts/{group}.jinja or teacher.model"
            raise DataError(f"The teacher gave only {len(kept)} {group} labels, too few to train a critic. {cause}.")
        if len({row.held_out for row in kept}) == 1:
            kept = [replace(row, held_out=index % HELD_OUT_EVERY == 0) for index, row in enumerate(kept)]
        counts = Counter(row.label for row in kept)
        labels = {name: counts[name] for name in tokens.GROUPS[group]}
        report[group] = GroupLabels(labels, sum(bool(row.case.gold) for row in kept), len(cases) - len(kept))
        rows += kept
    return [*rows, *human_labels], report


def _duplicate_key(case: Case) -> tuple[str, ...]:
    """Equal for cases that differ only in case, punctuation or the passage's heading, which human labels may omit."""
    texts = case.instruction if case.group != "support" else "", case.sentence, case.passage
    instruction, sentence, passage = map(words, texts)
    return case.group, " ".join(instruction), " ".join(sentence), " ".join(passage[-PASSAGE_END:])


def _verified(case: Case, label: str, verify: Verify | None) -> str:
    """A sentence that breaks one of the plugin's rules is not fully supported."""
    return tokens.PARTIALLY if label == tokens.FULLY and verify and verify(case.sentence, case.passage) else label


def _held_out(examples: Sequence[AnswerExample]) -> set[str]:
    """Ids of the questions of every fifth document, or of every fifth question where documents are few."""
    many = len({example.question.doc for example in examples}) >= 2 * HELD_OUT_EVERY
    owners = {example.question.id: (many and example.question.doc) or example.question.id for example in examples}
    chosen = set(sorted(set(owners.values()))[::HELD_OUT_EVERY])
    return {key for key, owner in owners.items() if owner in chosen}
