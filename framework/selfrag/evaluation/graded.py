"""Every system's answers with their grades, and its shares of right, wrong and refused."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

import numpy as np

from selfrag.evaluation.compare import System
from selfrag.evaluation.grader import GRADES, Grade, Grader
from selfrag.evaluation.intervals import auc_interval, interval, resample
from selfrag.evaluation.risk_coverage import calibration_error
from selfrag.records import Question

_REFERENCES = {"rag": "versus_rag", "self-rag-tuned": "versus_tuned"}
_AUC_RESAMPLES = 300


class GradedAnswers:
    def __init__(self, systems: Mapping[str, System], questions: Sequence[Question], grader: Grader) -> None:
        self._systems, self._questions = systems, questions
        self._texts = {name: system.texts for name, system in systems.items()}
        self._never_abstaining = {
            name: grader.grade([prediction.text for prediction in system.predictions], questions)
            for name, system in systems.items()
        }
        self.grades: dict[str, list[Grade]] = {
            name: [grade if text else "refused" for grade, text in zip(grades, self._texts[name], strict=True)]
            for name, grades in self._never_abstaining.items()
        }

    def metrics(self, name: str, resamples: int, seed: int) -> dict[str, Any]:
        """Shares of all questions, and of the answerable and the unanswerable ones apart. No text is among them."""
        answerable = np.array([bool(question.answers) for question in self._questions])
        row = self._shares(name, np.arange(len(answerable)), resamples, seed)
        for kind, chosen in {"answerable": answerable, "unanswerable": ~answerable}.items():
            if chosen.any():
                row[kind] = self._shares(name, np.flatnonzero(chosen), resamples, seed)
        given = zip(self._texts[name], self.grades[name], strict=True)
        row["median_words"] = median([len(text.split()) for text, grade in given if grade != "refused"] or [0])
        return row | self._confidence_auc(name, seed)

    def calibration_error(self, name: str) -> float:
        """Of a confidence that claims to be the probability of a right answer."""
        confidences = np.array([prediction.confidence for prediction in self._systems[name].predictions])
        return calibration_error(confidences, np.array(self._never_abstaining[name]) == "right")

    def rows(self) -> list[dict[str, Any]]:
        """Each question with every system's answer, which is empty where it abstained."""
        return [
            {
                "id": question.id,
                "question": question.text,
                "gold": list(question.answers),
                "systems": {
                    name: {
                        "answer": self._texts[name][index],
                        "grade": self.grades[name][index],
                        "confidence": system.predictions[index].confidence,
                    }
                    for name, system in self._systems.items()
                },
            }
            for index, question in enumerate(self._questions)
        ]

    def _shares(self, name: str, indices: np.ndarray, resamples: int, seed: int) -> dict[str, Any]:
        draws = resample([self._questions[index] for index in indices], resamples, seed)

        def has(system: str, grade: Grade) -> np.ndarray:
            return (np.array(self.grades[system])[indices] == grade).astype(float)

        row: dict[str, Any] = {}
        for grade in GRADES:
            share = interval(has(name, grade), draws)
            row |= {grade: share.score, f"{grade}_interval": asdict(share)}
            for other, key in _REFERENCES.items():
                if other != name and other in self.grades:
                    row[f"{grade}_{key}"] = asdict(interval(has(name, grade) - has(other, grade), draws))
        return row

    def _confidence_auc(self, name: str, seed: int) -> dict[str, Any]:
        """Right against wrong, with abstention off. A system that refuses in its own words cannot be made to answer."""
        system, grades = self._systems[name], np.array(self._never_abstaining[name])
        indices = np.flatnonzero(grades != "refused")
        right = grades[indices] == "right"
        confidences = np.array([system.predictions[index].confidence for index in indices])
        if system.refuses or len(set(right)) < 2 or len({p.confidence for p in system.predictions}) < 2:
            return {}
        draws = resample([self._questions[index] for index in indices], _AUC_RESAMPLES, seed)
        return {"confidence_auc": {**asdict(auc_interval(confidences, right, draws)), "n": len(indices)}}
