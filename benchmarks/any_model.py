"""A chat server's model under the domain's critic, against the same model and prompt in plain RAG.

    python benchmarks/any_model.py SET OUT --url URL --model NAME [--questions 150] [--dev 90] [--k 3] [--rag-k 1 3]

SET is a folder that ``folder_data.py`` wrote, with dev questions. Those are split: 90 to tune and calibrate on, and the
rest to train the critic, with the default teacher. A third of the dev and test questions are unanswerable. Replies are
cached, so a second command with more questions pays only for the new ones.
"""

import argparse
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import selfrag
from folders import BOLD, LOWER_THRESHOLD
from selfrag.commands.question_file import read_question_file
from selfrag.evaluation.ablations import ABLATIONS
from selfrag.evaluation.compare import System
from selfrag.evaluation.scoring import Prediction
from selfrag.evaluation.setup_rule import SetupRule
from selfrag.files import read_rows, to_json, write_json, write_rows, write_text
from selfrag.models.device import tune_process
from selfrag.records import Question
from selfrag.reporting.tables import markdown, spread
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets

Row = dict[str, Any]
DEV, TEST = 90, 150
OURS = "self-rag-tuned"
COLUMNS = {
    "right": "right_interval",
    "wrong": "wrong_interval",
    "right, against rag": "right_versus_rag",
    "wrong, against rag": "wrong_versus_rag",
}


def a_third_unanswerable(rows: list[Row], count: int) -> list[Row]:
    """In an order in which any first part has that share."""
    answerable, unanswerable = ([row for row in rows if bool(row["answer"]) is kind] for kind in (True, False))
    return list(chain.from_iterable(zip(answerable[::2], answerable[1::2], unanswerable, strict=False)))[:count]


def write_domain(data: Path, folder: Path) -> None:
    rows = list(read_rows(data / "dev.jsonl"))
    dev, test = a_third_unanswerable(rows, DEV), a_third_unanswerable(list(read_rows(data / "test.jsonl")), TEST)
    splits = {"train": [row for row in rows if row not in dev], "dev": dev, "test": test}
    write_rows(folder / "questions.jsonl", [row | {"split": split} for split, part in splits.items() for row in part])
    write_rows(folder / "test.jsonl", test)
    documents = to_json(str((data / "documents").resolve()))
    write_text(
        folder / "domain.toml",
        f'name = "{data.name}"\n[data.own]\ndocuments = {documents}\nquestions = "questions.jsonl"\n',
    )


def plain_rag(components: Components, questions: list[Question], k: int) -> list[Prediction]:
    """The top ``k`` passages in the prompt that writes Self-RAG's candidates. "I don't know" is a refusal here too."""
    found = components.retriever().retrieve([question.query for question in questions], k)
    asked = [(question.text, [hit.passage for hit in hits]) for question, hits in zip(questions, found, strict=True)]
    answers = components.models.llm("llm").write(asked)
    return [Prediction("" if answer.rejected else answer.text, 1.0, searched=True) for answer in answers]


def measure(run: Path, file: Path, count: int, rag_ks: list[int]) -> dict[str, Any]:
    components = Components.of(open_run(locate_run(str(run)), False, {}))
    settings, preset = components.run.settings, Presets(components.run)[None]
    dev, rule = components.run.questions("dev", settings.tune.questions), SetupRule(components.grader(), settings)
    k = max(rag_ks, key=lambda k: rule.merit(plain_rag(components, dev, k), dev))
    test = [replace(question, split="test") for question in read_question_file(file, components.run)[:count]]
    comparison = Comparison(components, test)
    comparison.systems["rag"] = System(plain_rag(components, test, k), refuses=True)
    decoder = components.decoder(comparison.retriever)
    comparison.add_self_rag(OURS, decoder, preset)
    for name in ("no-reflection", "never-abstain"):
        comparison.add_self_rag(name, decoder, preset.changed(**ABLATIONS[name]))
    comparison.add_self_rag(BOLD, decoder, preset.changed(abstain_below=LOWER_THRESHOLD))
    return comparison.metrics() | {"rag_k": k, "answers": comparison.graded.rows()}


def table(results: dict[str, Any]) -> list[list[str]]:
    rows = [["", *COLUMNS, "unanswerable refused", "answerable refused"]]
    for name, system in results["systems"].items():
        cells = [spread(system[key], "+" * ("versus" in key)) if key in system else "" for key in COLUMNS.values()]
        refused = [spread(system[kind]["refused_interval"]) for kind in ("unanswerable", "answerable")]
        rows.append([f"rag, k={results['rag_k']}" if name == "rag" else name, *cells, *refused])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--questions", type=int, default=TEST)
    parser.add_argument("--dev", type=int, default=DEV, help="questions to tune and calibrate on")
    parser.add_argument("--k", type=int, default=3, help="candidates for each question")
    parser.add_argument("--rag-k", type=int, nargs="+", default=[1, 3], help="the best on dev is taken")
    arguments = parser.parse_args()
    tune_process()
    domain, run = arguments.out / "domain", arguments.out / "run"
    write_domain(arguments.set, domain)
    given = {"llm.url": arguments.url, "llm.model": arguments.model, "llm.role": "answer", "llm.max_tokens": 96}
    given |= {"decoding.k": arguments.k, "tune.questions": arguments.dev, "tune.judged": 0}
    selfrag.adapt(domain, out=run, profile="laptop", until="tune", settings=given)
    results = measure(run, domain / "test.jsonl", arguments.questions, arguments.rag_k)
    write_json(arguments.out / "results.json", results)
    print(f"{results['n']} answerable and {results['unanswerable']} unanswerable questions")
    print(markdown(table(results)))
