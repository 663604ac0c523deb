"""Make the tables of docs/results.md and the bundled model cards, from one set of runs.

    python benchmarks/results.py DATA OUT [--only NAME...] [--without NAME...]

DATA holds the public sets, as docs/results.md lists them. OUT gets the runs and each measurement's output. One that is
there is not made again, so the command resumes, and several can share the work by --only. Timings need a quiet machine.
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from result_tables import CARDS, SEEDS, TABLES
from selfrag.files import write_text

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"

# The answer metric needs no judge, which would take as long again for the ablations' answers.
UNJUDGED = "--set eval.judged=0"
EVAL = "selfrag eval runs/{} --baselines all --ablations --json"
# Small, as it is trained three times. With one reranker for all, the seeds share their searches.
SLEEPQA = (
    f"selfrag run sleepqa-labelled --profile extractive {UNJUDGED} --set chunking.words=150 --set search.adapt=never "
    "--set teacher.rows=100 --set annotate.questions=400 --set listwise.questions=200 --set tune.wrong_cost=0 "
    "--set tune.judged=0 --set eval.rag_k=[1,3] --set eval.setup_questions=40"
)
FOLDERS = "sleepqa", "aws-docs", "clapnq", "django"
FOLDER, FOLDER_TEST = "runs/sleepqa", "folders/sleepqa/test.jsonl"
SMALL_JUDGES = " ".join(f"cross-encoder/nli-{n}" for n in ("MiniLM2-L6-H768", "deberta-v3-xsmall", "deberta-v3-base"))

# Each measurement's commands, of which the last prints it. They run in OUT, and in this order.
MEASUREMENTS = {
    **{
        run: [f"selfrag run {domain} --out runs/{run} {UNJUDGED}", f"{EVAL.format(run)} --reflection"]
        for domain, run in CARDS.items()
    },
    "sleepqa-labelled": [
        "sleepqa.py {data}/sleepqa sleepqa-labelled",
        "selfrag new sleepqa-labelled --docs sleepqa-labelled/documents --questions sleepqa-labelled/questions.jsonl",
        SLEEPQA,
        EVAL.format("sleepqa-labelled"),
    ],
    **{
        f"sleepqa-seed-{seed}": [
            f"copy runs/sleepqa-labelled runs/sleepqa-seed-{seed}",
            f"{SLEEPQA} --out runs/sleepqa-seed-{seed} --set seed={seed}",
            EVAL.format(f"sleepqa-seed-{seed}"),
        ]
        for seed in SEEDS
    },
    "folder": [
        "folder_data.py {data} folders",
        *(f"selfrag new {name} --docs folders/{name}/documents" for name in FOLDERS),
        *(f"selfrag run {name} --until tune" for name in FOLDERS),
        f"folders.py folders {' '.join(f'runs/{name}' for name in FOLDERS)} --questions 150",
    ],
    "float32": [f"shortcuts.py {FOLDER} {FOLDER_TEST} --set engine.precision=float32 --questions 80"],
    "write-above": [f"shortcuts.py {FOLDER} {FOLDER_TEST} --set engine.write_above=0.05 --questions 80"],
    "judges": [f"judges.py {FOLDER} {FOLDER_TEST} {SMALL_JUDGES} --questions 150"],
    "gate": [f"gate.py {FOLDER}"],
    "ragtruth": [f"ragtruth.py {FOLDER} {{data}}/ragtruth/ragtruth_qa.jsonl --questions 60"],
    "speed": [f"speed.py {FOLDER} --from folders/sleepqa/dev.jsonl --only answering --questions 6 --file 6 --json"],
    "speed-t5": ["speed.py runs/cuad --only answering --questions 8 --file 48 --json"],
    "study": ["study.py runs/covid-qa --more 1000"],
}


def execute(command: str, data: Path, out: Path) -> str:
    """A script of this folder, ``selfrag``, or ``copy``. A domain or a copy that is there is kept."""
    program, *words = (word.format(data=data) for word in command.split())
    if program == "copy" and not (out / words[1]).is_dir():
        shutil.copytree(out / words[0], out / words[1])
    if program == "copy" or (words[0] == "new" and (out / "domains" / words[1]).is_dir()):
        return ""
    start = ["-m", program] if program == "selfrag" else [str(HERE / program)]
    print(command, file=sys.stderr, flush=True)
    return subprocess.run(
        [sys.executable, *start, *words], cwd=out, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def measure(name: str, data: Path, out: Path) -> None:
    if not (output := out / "outputs" / name).exists():
        *_, printed = (execute(command, data, out) for command in MEASUREMENTS[name])
        write_text(output, printed)


def write_page(out: Path) -> None:
    """Each table lies between two comments, of which the first names it."""

    def filled(match: re.Match[str]) -> str:
        try:
            table = TABLES[match[1]](out).strip()
        except FileNotFoundError:
            table = "This has not been measured."
        return f"<!-- {match[1]} -->\n\n{table}\n\n<!-- end -->"

    page = DOCS / "results.md"
    write_text(page, re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", filled, page.read_text("utf-8"), flags=re.DOTALL))


def copy_cards(out: Path) -> None:
    """A card is written again first, as ``rag-finetuned`` came after its run."""
    for domain, name in CARDS.items():
        execute(f"selfrag card runs/{name}", Path(), out)
        run, card = out / "runs" / name, DOCS / "cards" / domain
        for file in ("README.md", *re.findall(r"!\[.*?\]\((.+?)\)", (run / "README.md").read_text("utf-8"))):
            (card / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(run / file, card / file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, help="measure these, and leave the docs as they are")
    parser.add_argument("--without", nargs="+", choices=MEASUREMENTS, default=[], help="leave these unmeasured")
    arguments = parser.parse_args()
    (arguments.out / "outputs").mkdir(parents=True, exist_ok=True)
    for name in arguments.only or [name for name in MEASUREMENTS if name not in arguments.without]:
        measure(name, arguments.data.resolve(), arguments.out)
    if not arguments.only:
        copy_cards(arguments.out)
        write_page(arguments.out)
