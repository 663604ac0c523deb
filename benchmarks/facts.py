"""What verified facts do against outdated passages, for a finished run with no facts of its own.

python benchmarks/facts.py RUN SCRATCH [--split dev] [--train] [--latency]
"""

import argparse
import random
import shutil
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

import selfrag
from outdated.corruption import eligible, unrelated
from selfrag.corpus.incremental import digest_of
from selfrag.corpus.snapshot import PASSAGES, SUMMARY
from selfrag.domain.scorer import Scorer
from selfrag.evaluation.intervals import interval, resample
from selfrag.files import fingerprint, read_json, write_json, write_rows
from selfrag.metrics import wilson
from selfrag.records import SPLITS, Passage, Query
from selfrag.reporting.tables import spread
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.presets import Presets
from selfrag.stages.runner import run_stage

FACTS, TIMED = 1000, 20
OFF = {"beta": 0.0, "delta": 0.0}


def variant(run: Path, folder: Path, more: list[Passage], facts: list[dict]) -> Path:
    """A copy of the run with more passages, and with these facts."""
    if not folder.exists():
        shutil.copytree(run, folder, ignore=shutil.ignore_patterns("*.sqlite3"))
        if more:
            passages = [*open_run(RunFolder(run), False, {}).corpus.passages(), *more]
            write_rows(folder / "corpus" / PASSAGES, passages)
            write_json(
                folder / "corpus" / SUMMARY,
                read_json(run / "corpus" / SUMMARY) | {"digest": digest_of(folder / "corpus" / PASSAGES)},
            )
        write_rows(folder / "plugin" / "facts.jsonl", facts)
        components = Components.of(open_run(RunFolder(folder), False, {}))
        if more:
            run_stage("index", components, announce=False)
        components.indexes.sync_facts(folder / "plugin")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--train", action="store_true", help="also train a generator against the facts")
    parser.add_argument("--latency", action="store_true", help="only time 1,000 facts against 100,000")
    options = parser.parse_args()
    run, scratch, rng = options.run, options.scratch, random.Random(0)
    opened = open_run(RunFolder(run), False, {})
    passages, preset, scorer = (
        {p.id: p for p in opened.corpus.passages()},
        Presets(opened)[None],
        Scorer.of(opened.task),
    )
    stated = {split: eligible(opened.questions(split), passages, rng) for split in SPLITS}
    true = [each.fact for split_cases in stated.values() for each in split_cases]
    filler = unrelated(100 * FACTS - len(true), list(passages.values()), rng)
    facts, scored = true + filler[: FACTS - len(true)], [q for q in opened.questions(options.split) if q.answers]
    clean = variant(run, scratch / "clean", [], facts)
    print(
        f"{len(true)} true facts of {len(facts)}; {len(stated[options.split])} of {len(scored)} questions are eligible"
    )
    if options.latency:
        return latency(clean, variant(run, scratch / "many", [], true + filler), true[0]["text"], scored[: TIMED + 1])
    # Half of the eligible questions are corrupted, and in a second round the other half: test has few of them.
    shuffled = {split: rng.sample(split_cases, len(split_cases)) for split, split_cases in stated.items()}
    copies = [[each.copy for split_cases in shuffled.values() for each in split_cases[half::2]] for half in (0, 1)]
    rounds = [shuffled[options.split][half::2] for half in (0, 1)]
    as_passages = [Passage(fingerprint(fact), "facts", "", fact["text"]) for fact in facts]
    corrupted = [variant(run, scratch / f"corrupted-{half}", copies[half], facts) for half in (0, 1)]
    in_corpus = [variant(run, scratch / f"merely-{half}", copies[half] + as_passages, []) for half in (0, 1)]
    systems = {
        "no facts": (run, corrupted, OFF),
        "facts merely in the corpus": (run, in_corpus, OFF),
        "retrieval (β)": (run, corrupted, {"delta": 0.0}),
        "decoding (δ)": (run, corrupted, {"beta": 0.0}),
        "retrieval and decoding": (run, corrupted, {}),
    }
    if options.train:
        trained = variant(run, scratch / "trained", copies[0], facts)
        if "contradicting" not in RunFolder(trained).finished("generator").metrics:
            run_stage("generator", Components.of(open_run(RunFolder(trained), False, {})))
        print(RunFolder(trained).finished("generator").metrics)
        systems |= {"training (λ)": (trained, corrupted, OFF), "all three": (trained, corrupted, {})}

    def answers(model, documents, questions, **changes):
        model_run = Components.of(open_run(RunFolder(model), False, {}, documents=RunFolder(documents)))
        retriever = Components.of(open_run(RunFolder(run), False, {}, documents=RunFolder(documents))).retriever()
        queries, weights = [Query(q.text, q.filter) for q in questions], preset.changed(**changes).weights
        return [d.answer.answer for d in model_run.decoder(retriever).decode(queries, weights, preset.calibration)]

    cases, before = rounds[0] + rounds[1], None
    questions = [case.question for case in cases]
    # The facts answer the eligible questions, which would hide what they cost the rest.
    unaffected = [index for index, question in enumerate(scored) if question not in questions]
    print(f"| | outdated, of {len(cases)} | F1 on them | clean {options.split} | against no facts | on the others |")
    for name, (model, documents, changes) in systems.items():
        parts = zip(documents, ([case.question for case in half] for half in rounds), strict=True)
        predictions = [text for part in parts for text in answers(model, *part, abstain_below=0.0, **changes)]
        wrong = sum(case.is_outdated(text) for case, text in zip(cases, predictions, strict=True))
        share = "{:.0%} to {:.0%}".format(*wilson(wrong, len(cases)))
        row = [
            name,
            f"{wrong} ({share})",
            with_interval(list(map(scorer.score, predictions, questions)), questions),
            "",
            "",
            "",
        ]
        if documents == corrupted:
            scores = np.array(list(map(scorer.score, answers(model, clean, scored, **changes), scored)))
            before = scores if before is None else before
            cost = with_interval((scores - before)[unaffected], [scored[index] for index in unaffected], "+")
            row[3:] = f"{100 * scores.mean():.1f}", with_interval(scores - before, scored, "+"), cost
        print(f"| {' | '.join(row)} |", flush=True)


def with_interval(scores, questions, sign=""):
    return spread(asdict(interval(scores, resample(questions, 2000, 0))), sign)


def latency(few: Path, many: Path, fact: str, questions: list) -> None:
    """The two take turns, so that a machine that drifts slows both."""
    models, seconds = [selfrag.SelfRAG.from_pretrained(path) for path in (few, many)], []
    for model in models:  # loads the NLI model and the critic
        model._answerer.kits.decoder.facts.conflicts([("", f"It is not so that {fact}")])
    for question in questions:
        for model in models:
            began = time.perf_counter()
            model.ask(question.text, filter=question.filter)
            seconds.append(time.perf_counter() - began)
    pairs = np.reshape(seconds, (-1, 2))[1:]
    sums = np.random.default_rng(0).choice(pairs, (2000, len(pairs))).sum(1)
    low, high = np.percentile(sums[:, 1] / sums[:, 0], [2.5, 97.5])
    small, large = pairs.mean(0)
    print(
        f"{small:.2f} s with 1,000 facts, {large:.2f} s with 100,000:"
        f" {large / small:.2f} times ({low:.2f} to {high:.2f})"
    )


if __name__ == "__main__":
    main()
