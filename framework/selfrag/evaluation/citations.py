"""Citation recall and precision, as ALCE (Gao et al. 2023) defines them, by an entailment model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any, NamedTuple

from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import Prediction
from selfrag.records import Question
from selfrag.text.sentences import claims_in, evidence_window, standalone_claim

ENTAILED = 0.5

# How likely each (premise, claim) is an entailment.
Judge = Callable[[Sequence[tuple[str, str]]], Sequence[float]]


class _Claim(NamedTuple):
    text: str
    cited: tuple[str, ...]

    def on(self, passage: str) -> "_Claim":
        return _Claim(self.text, (passage,))

    def without(self, passage: str) -> "_Claim":
        return _Claim(self.text, tuple(other for other in self.cited if other != passage))


def citation_metrics(
    predictions: Sequence[Prediction], questions: Sequence[Question], judge: Judge, resamples: int, seed: int
) -> dict[str, Any]:
    """Mean citation recall and precision over the answers, with bootstrap intervals."""
    recalls, precisions = citation_scores(predictions, questions, judge)
    draws = resample(questions, resamples, seed)
    return {
        "citation_recall": asdict(interval(recalls, draws)),
        "citation_precision": asdict(interval(precisions, draws)),
        "judged": len(recalls),
    }


def citation_scores(
    predictions: Sequence[Prediction], questions: Sequence[Question], judge: Judge
) -> tuple[list[float], list[float]]:
    """Each answer's recall, and its precision. A sentence with no citation is unsupported."""
    answers = [_claims(p, q) for p, q in zip(predictions, questions, strict=True)]
    entailed = _entailed((claim for claims in answers for claim in claims), judge)
    citations = [(claim, passage) for claim in sorted(entailed) for passage in claim.cited]
    alone = _entailed((claim.on(passage) for claim, passage in citations), judge)
    insufficient = [(claim, passage) for claim, passage in citations if claim.on(passage) not in alone]
    # A citation is irrelevant if it does not entail its claim by itself, and the others do so without it.
    rest = _entailed((claim.without(passage) for claim, passage in insufficient), judge)
    precise = set(citations) - {(claim, passage) for claim, passage in insufficient if claim.without(passage) in rest}
    recalls = [fmean([claim in entailed for claim in claims] or [0]) for claims in answers]
    precisions = [fmean([(c, passage) in precise for c in claims for passage in c.cited] or [0]) for claims in answers]
    return recalls, precisions


def _claims(prediction: Prediction, question: Question) -> list[_Claim]:
    return [
        _Claim(standalone_claim(sentence, question.text), tuple(passage.content for passage in passages))
        for text, passages in prediction.claims or [(prediction.text, ())]
        for sentence in claims_in(text)
    ]


def _entailed(claims: Iterable[_Claim], judge: Judge) -> set[_Claim]:
    cited = [claim for claim in dict.fromkeys(claims) if claim.cited]
    probabilities = judge([(evidence_window("\n".join(claim.cited), claim.text), claim.text) for claim in cited])
    return {claim for claim, probability in zip(cited, probabilities, strict=True) if probability >= ENTAILED}
