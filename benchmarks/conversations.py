"""Follow-up turns on MTRAG, and answers from several passages on MTRAG and QuoteSum.

    python benchmarks/conversations.py search|refusals|several RUN INDEX FILE [--questions N] [--set KEY=VALUE ...]

FILE is a split that ``conversation_data.py`` wrote, and INDEX a domain or a run of the documents beside it. RUN may
have been trained on other documents. Each measurement takes the first N questions of its kind, and is cached in RUN.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

from selfrag.commands.domain_index import open_for_answering
from selfrag.corpus.questions.history import parse_history
from selfrag.decoding.selectors import with_suggested
from selfrag.evaluation.baselines import Recipe
from selfrag.evaluation.citations import citation_scores
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import Prediction
from selfrag.files import read_rows
from selfrag.metrics import auc, rouge_l, wilson
from selfrag.models.device import tune_process
from selfrag.records import Answer, Hit, Query, Question
from selfrag.reporting.tables import spread
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.open import locate_run
from selfrag.run.presets import Presets
from selfrag.settings.layers import nest, parse_overrides

Row = dict[str, Any]
TOP = 3
RAG = Recipe("system-message", TOP)


def question_of(row: Row) -> Question:
    """Its ``gold`` names documents."""
    return Question(row["id"], row["question"], tuple(row["answer"]), gold=tuple(row["gold"])).after(
        parse_history(row["history"])
    )


def report(name: str, values: Sequence[float], questions: Sequence[Question], sign: str = "") -> None:
    print(f"{name}: {spread(asdict(interval(values, resample(questions, 2000, 0))), sign)}", flush=True)


def report_share(name: str, outcomes: Sequence[bool]) -> None:
    low, high = wilson(sum(outcomes), len(outcomes))
    print(f"{name}: {sum(outcomes)} of {len(outcomes)} ({100 * low:.0f}% to {100 * high:.0f}%)", flush=True)


def search(components: Components, rows: Sequence[Row], count: int) -> None:
    """A conversation's first turn stands alone for certain, so those are also asked after another conversation."""
    decoder, w = components.decoder(), components.run.settings.decoding
    follow_ups = [question_of(row) for row in rows if row["answer"] and row["follow_up"]]
    firsts = [question_of(row) for row in rows if row["answer"] and not row["history"]]
    standalone = [first.after(other.history) for first, other in zip(firsts, follow_ups, strict=False)]

    def found(questions: Sequence[Question], results: Sequence[Sequence[Hit]]) -> list[bool]:
        return [any(hit.passage.doc in q.gold for hit in hits) for q, hits in zip(questions, results, strict=True)]

    for kind, questions in (("follow-up", follow_ups[:count]), ("standalone", standalone[:count])):
        rewritten = decoder.standalone([question.query for question in questions], w)
        results = zip(rewritten, decoder.retriever.retrieve([each.query for each in rewritten], TOP), strict=True)
        ours = found(questions, [with_suggested(hits, each.to_read, TOP) for each, hits in results])
        changed = sum(not q.text.endswith(each.query.text) for q, each in zip(questions, rewritten, strict=True))
        report(f"{len(questions)} {kind} turns, {changed} rewritten: selfrag", ours, questions)
        others = {"the last turn alone": [q.text for q in questions]}
        if kind == "follow-up":
            # The latest turn comes first, as the reranker cuts a long query at its end.
            turns = [[q.text, *(t.content for t in reversed(q.history) if t.role == "user")] for q in questions]
            others["the user's turns joined"] = list(map(" ".join, turns))
        for name, texts in others.items():
            theirs = found(questions, decoder.retriever.retrieve(list(map(Query, texts)), TOP))
            report(f"  {name}", theirs, questions)
            report("  selfrag minus that", [a - b for a, b in zip(ours, theirs, strict=True)], questions, "+")


def answers(components: Components, questions: Sequence[Question], abstain: bool, **changes: Any) -> list[Answer]:
    preset = Presets(components.run)[None].changed(**changes)
    queries = [question.query for question in questions]
    return [d.answer for d in components.decoder().decode(queries, preset.weights, preset.calibration, abstain=abstain)]


def refusals(components: Components, rows: Sequence[Row], count: int) -> None:
    confidences, labels = list[float](), list[bool]()
    for kind in ("unanswerable", "answerable"):
        given = answers(components, [question_of(row) for row in rows if row["kind"] == kind][:count], True)
        report_share(f"{kind} turns refused", [answer.abstained for answer in given])
        confidences += [answer.confidence for answer in given]
        labels += [kind == "answerable"] * len(given)
        print("  confidences:", *sorted(f"{answer.confidence:.2f}" for answer in given))
    print(f"AUC of confidence: {100 * auc(confidences, labels):.0f}")


def several(components: Components, rows: Sequence[Row], count: int) -> None:
    """Our abstention is off. ``rag`` has leave to refuse, so ROUGE-L is also compared where it answered."""
    questions = [question_of(row) for row in rows if row["kind"] == "answerable" and len(row["gold"]) > 1][:count]
    variants = {"selfrag": {}, "w_sup=0": {"w_sup": 0.0}, "w_sup=2": {"w_sup": 2.0}}
    systems = {
        name: list(map(Prediction.of, answers(components, questions, False, **v))) for name, v in variants.items()
    }
    ours = systems["selfrag"]
    report_share("cite two or more passages", [len(set(each.cited)) > 1 for each in ours])
    cited = [{passage.doc for _, passages in each.claims for passage in passages} for each in ours]
    report_share(
        "cite two or more gold ones", [len(c & set(q.gold)) > 1 for c, q in zip(cited, questions, strict=True)]
    )
    print("median words:", median(len(each.text.split()) for each in ours), flush=True)

    def rouge(predictions: Sequence[Prediction]) -> list[float]:
        return [max(rouge_l(p.text, gold) for gold in q.answers) for p, q in zip(predictions, questions, strict=True)]

    report("ROUGE-L", rouge(ours), questions)
    components.models.unload()
    precisions = {}
    for name, predictions in systems.items():
        recalls, precisions[name] = citation_scores(predictions, questions, components.judge())
        report(f"{name}: citation precision", precisions[name], questions)
        report(f"{name}: citation recall", recalls, questions)
    rises = [high - low for low, high in zip(precisions["w_sup=0"], precisions["w_sup=2"], strict=True)]
    report("precision from w_sup 0 to 2", rises, questions, "+")
    components.models.unload()
    comparison = Comparison(components, questions)
    rag = comparison._baselines("base", None).predict(RAG, comparison._standalone(questions))
    report("ROUGE-L of rag", rouge(rag), questions)
    gains = [a - b for a, b in zip(rouge(ours), rouge(rag), strict=True)]
    report("selfrag minus rag", gains, questions, "+")
    answered = [index for index, prediction in enumerate(rag) if prediction.text]
    report(
        f"on the {len(answered)} that rag answered", [gains[i] for i in answered], [questions[i] for i in answered], "+"
    )


if __name__ == "__main__":
    measurements = {each.__name__: each for each in (search, refusals, several)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements, nargs="+")
    parser.add_argument("run")
    parser.add_argument("index")
    parser.add_argument("file", type=Path)
    parser.add_argument("--questions", type=int, default=1000)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    tune_process()
    run = open_for_answering(locate_run(arguments.run), False, nest(parse_overrides(arguments.set)), arguments.index)
    opened = Components.of(run)
    opened.indexes.require_current()
    for measurement in arguments.measurement:
        measurements[measurement](opened, list(read_rows(arguments.file)), arguments.questions)
