"""The study's objective: evaluate one decoding configuration on the dev set, question by question."""

import math
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np

from selfrag.decoding.beam import Decoded, Decoder
from selfrag.decoding.confidence import Calibration
from selfrag.decoding.protocols import Generator
from selfrag.domain.hooks import Hooks
from selfrag.domain.scorer import Scorer
from selfrag.errors import SettingsError
from selfrag.evaluation.citations import Judge, citation_scores
from selfrag.evaluation.scoring import CORRECT, Prediction
from selfrag.records import Answer, Question
from selfrag.segments import Candidate, Probs, Request
from selfrag.settings.schema import DecodingSettings
from selfrag.tuning.costs import Costs
from selfrag.tuning.criteria import METRICS
from selfrag.tuning.replay import Replay

Metric = Callable[[Answer, Question], float]


def plugin_objectives(hooks: Hooks, *, graded: bool = False) -> dict[str, Metric]:
    """A plugin may have its own "right", unless the study is ``graded`` and so measures that itself."""
    reserved = METRICS.keys() - (() if graded else {"right"})
    objectives = hook() if (hook := hooks.get("objectives")) else {}
    if not isinstance(objectives, Mapping) or not all(map(callable, objectives.values())):
        raise SettingsError(f"{hooks.path}: objectives() must return a dict of functions of (answer, question).")
    for name in objectives:
        if name in reserved or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", str(name)):
            raise SettingsError(f'{hooks.path}: rename the objective "{name}" to a new name of a-z, 0-9 and "_".')
    return {name: hooks.blamed()(metric) for name, metric in objectives.items()}


@dataclass
class Objective:
    """``judge`` scores the citations of the answers to the questions whose ids are in ``judged``.

    With ``costs``, quality follows from the grades of all answers. Without, it is the answerable ones' score.
    """

    decoder: Decoder
    questions: Sequence[Question]
    scorer: Scorer
    judge: Judge | None = None
    judged: Collection[str] = ()
    plugin_metrics: Mapping[str, Metric] = field(default_factory=dict)
    calibration: Calibration | None = None
    costs: Costs | None = None

    def __post_init__(self) -> None:
        self._queries = [question.query for question in self.questions]
        self._graded: dict[Hashable, dict[str, float]] = {}
        self.calibrate(self.calibration)

    def calibrate(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        self._replay = Replay(len(self.questions), self._columns, closed=self.decoder.closed)

    @cached_property
    def metric_names(self) -> tuple[str, ...]:
        lacking = {
            "right": not self.costs,
            "wrong": not self.costs,
            "support": not self.judge,
            "precision": not self.judge,
            "refusals": all(question.answers for question in self.questions),
            "evidence": not any(question.answers and question.gold for question in self.questions),
        }
        return (*(name for name in METRICS if not lacking.get(name)), *self.plugin_metrics)

    def decode(self, weights: DecodingSettings) -> list[Decoded]:
        return self.decoder.decode(self._queries, weights, self.calibration)

    def are_correct(self, answers: Sequence[str], questions: Sequence[Question]) -> list[bool]:
        """The event whose probability the calibration estimates."""
        if self.costs:
            return [grade == "right" for grade in self.costs.grade(answers, questions)]
        pairs = zip(answers, questions, strict=True)
        return [bool(q.answers) and self.scorer.score(answer, q) >= CORRECT for answer, q in pairs]

    def scores(self, answers: Sequence[str], question: Question) -> list[float]:
        """What each answer to one question earns, from 0 to 100."""
        if self.costs:
            return list(map(self.costs.quality, self.costs.grade(answers, [question] * len(answers))))
        return [100 * self.scorer.score(answer, question) for answer in answers]

    def measure(self, weights: DecodingSettings) -> np.ndarray:
        """A matrix with a row for each metric and a column for each question; NaN where a metric does not apply."""
        return np.array(self._replay.results(weights), dtype=np.float32).T

    def _columns(self, places: Sequence[int], weights: DecodingSettings) -> list[tuple[Decoded, list[float]]]:
        questions = [self.questions[place] for place in places]
        decoded = self.decoder.decode([self._queries[place] for place in places], weights, self.calibration)
        keys = [
            (place, *[(s.text, s.passage and s.passage.id) for s in d.answer.segments])
            for place, d in zip(places, decoded, strict=True)
        ]
        rows = list(zip(keys, decoded, questions, strict=True))
        self._grade({key: (d.answer, question) for key, d, question in rows if key not in self._graded})
        columns = []
        for key, d, question in rows:
            values = {**self._graded[key], "retrieval_rate": 100 * bool(d.searches), "cost": d.tokens}
            values["searches"] = d.searches
            if d.path and not d.answer.abstained:
                values["fluency"] = 100 * d.path.fluency
            for name, measure in self.plugin_metrics.items():
                values[name] = 100 * _share(name, measure(d.answer, question))
            columns.append((d, [values.get(name, math.nan) for name in self.metric_names]))
        return columns

    def prepare(self, widest: Sequence[DecodingSettings]) -> bool:
        """Cache every first segment of these settings, in full batches, and return whether any answer goes on from one.

        They are judged as well, unless there are ``costs``: the judge then reads only what a trial answers.
        """
        recorder = _RecordingGenerator(self.decoder.generator)
        for weights in widest:
            replace(self.decoder, generator=recorder).decode(self._queries, weights.model_copy(update={"depth": 1}))
        if self.judge and not self.costs:
            judged = {question.text: question for question in self.questions if question.id in self.judged}
            steps = [(c.step, judged[r.instruction]) for r, c in recorder.recorded if r.instruction in judged]
            cited = [(Prediction(s.text, 0, ((s.text, (s.passage,)),)), q) for s, q in steps if s.passage and s.text]
            citation_scores([p for p, _ in cited], [q for _, q in cited], self.judge)
        return not self.decoder.closed and any(candidate.following for _, candidate in recorder.recorded)

    def _grade(self, new: Mapping[Hashable, tuple[Answer, Question]]) -> None:
        """Compute and cache the metrics that depend only on an answer's text and citations."""
        graded: dict[Hashable, dict[str, float]] = {}
        for key, (answer, question) in new.items():
            score = 100 * self.scorer.score(answer.answer, question)
            graded[key] = {"refusals": score}
            if question.answers:
                graded[key] = {"quality": score, "coverage": 100 * (not answer.abstained)}
            if question.answers and question.gold:
                graded[key]["evidence"] = 100 * bool(set(Prediction.of(answer).cited) & set(question.gold))
        if self.costs and new:
            grades = self.costs.grade([answer.answer for answer, _ in new.values()], [q for _, q in new.values()])
            for key, grade in zip(new, grades, strict=True):
                shares = {name: 100.0 * (grade == name) for name in ("right", "wrong")}
                graded[key] |= {"quality": self.costs.quality(grade), **shares}
        to_judge = [
            key for key, (answer, question) in new.items() if question.id in self.judged and not answer.abstained
        ]
        if self.judge and to_judge:
            scores = citation_scores(
                [Prediction.of(new[k][0]) for k in to_judge], [new[k][1] for k in to_judge], self.judge
            )
            for key, recall, precision in zip(to_judge, *scores, strict=True):
                graded[key] |= {"support": 100 * recall, "precision": 100 * precision}
        self._graded |= graded


def means(outcomes: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """The mean over the last axis, or its ``mask``, ignoring NaN. A metric that applies to no question is 0."""
    chosen = outcomes if mask is None else outcomes[..., mask]
    return np.nansum(chosen, -1, dtype=np.float64) / np.maximum((~np.isnan(chosen)).sum(-1), 1)


def _share(name: str, value: object) -> float:
    if not isinstance(value, Real | np.bool_) or not 0 <= float(value) <= 1:
        raise SettingsError(f'The plugin\'s objective "{name}" gave {value!r}. Make it return a number from 0 to 1.')
    return float(value)


@dataclass
class _RecordingGenerator:
    generator: Generator
    recorded: list[tuple[Request, Candidate]] = field(default_factory=list)

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        return self.generator.gates(instructions)

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        candidates = self.generator.segments(requests)
        self.recorded += zip(requests, candidates, strict=True)
        return candidates
