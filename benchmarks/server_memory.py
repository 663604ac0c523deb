"""A server's memory, on Linux, under a cap on its data: python benchmarks/server_memory.py RUN load|largest

load: different questions from 16 clients, made of the run's own passages. Every fourth has a history.
largest: the peak memory of ordinary requests, and of the largest that the limits let through.
"""

import argparse
import random
import re
import resource
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import httpx
import psutil

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.corpus.snapshot import Corpus
from selfrag.files import to_json
from selfrag.serving.guards import MAX_BODY_BYTES

CLIENTS, REPORTS = 16, 20
SEARCH = {"threshold": 0.0}
# A ligature that tokenizers read as three to six tokens.
DENSE = "\ufdfa"


def megabytes(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024 / 1e6


def questions(texts, rng):
    seen = set()
    while True:
        words = rng.choice(texts).split()
        start = rng.randrange(len(words))
        opening = rng.choice(["What is", "Why is", "When is", "Who says", "How is", "Is it true that"])
        if (question := f"{opening} {' '.join(words[start : start + rng.randint(3, 14)])}?") not in seen:
            seen.add(question)
            yield question


def load(server, http, texts, count):
    rng, sizes, statuses = random.Random(0), [], Counter()
    asked = list(islice(questions(texts, rng), count))

    def ask(place):
        turns = [{"role": "user", "content": asked[place - 1]}, {"role": "assistant", "content": texts[0][:200]}]
        body = {"question": asked[place], "weights": SEARCH, "history": turns * (place % 4 == 3)}
        return http.post("/ask", json=body).status_code

    with ThreadPoolExecutor(CLIENTS) as pool:
        for done, status in enumerate(pool.map(ask, range(count)), 1):
            statuses[status] += 1
            sizes.append(megabytes(server, "RssAnon"))  # a busy system takes back the libraries' pages
            if done % max(count // REPORTS, 1) == 0:
                print(f"{done} questions: {sizes[-1]:.0f} MB, {sum(server.cpu_times()[:2]):.0f} CPU s", flush=True)
    half, last, later = sizes[count // 2 - 1], sizes[-1], sizes[count // 2 :]
    print(f"statuses {dict(statuses)}; {half:.0f} MB at half and {last:.0f} MB at the end: {last / half - 1:+.1%}")
    tenth = max(count // 10, 1)
    means = [sum(part) / tenth for part in (sizes[count // 2 - tenth : count // 2], sizes[-tenth:])]
    print(f"over the {tenth} before each: {means[0]:.0f} and {means[1]:.0f} MB: {means[1] / means[0] - 1:+.1%}")
    print(f"second half: from {min(later):.0f} to {max(later):.0f} MB; peak {megabytes(server, 'VmHWM'):.0f} MB")


def largest(server, http, texts):
    def peak(name, body):
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # resets the peak
        began, content = sum(server.cpu_times()[:2]), to_json(body | {"weights": SEARCH}).encode()
        reply = http.post("/ask", content=content, headers={"Content-Type": "application/json"})
        size, seconds = megabytes(server, "VmHWM"), sum(server.cpu_times()[:2]) - began
        print(f"{name}, {len(content):,} bytes: {reply.status_code}, {size:.0f} MB, {seconds:.1f} CPU s", flush=True)
        return size, reply

    ordinary = max(peak("ordinary", {"question": text})[0] for text in islice(questions(texts, random.Random(0)), 2))
    opening, length = " ".join(texts[0].split()[:6]), MAX_QUESTION_CHARACTERS
    turn = {"role": "user", "content": f"{opening} {DENSE * 2000}"}
    turns = [turn, turn | {"role": "assistant"}] * (MAX_BODY_BYTES // 2 // len(to_json(turn).encode()) - 1)
    while True:
        question = f"And {opening} {DENSE * length}"[: length - 1] + "?"
        size, reply = peak(f"{length} characters", {"question": question, "history": turns})
        if not (over := re.search(r"has ([\d,]+) tokens; the limit is ([\d,]+\d)", reply.text)):
            break
        count, limit = (int(number.replace(",", "")) for number in over.groups())
        length = max(length * limit // count + len(opening), 1) if length == MAX_QUESTION_CHARACTERS else length - 1
    print(f"{size / ordinary:.2f} times the memory of an ordinary request")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("test", choices=["load", "largest"])
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--cap", type=float, default=6.0, help="in GB")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    texts = [passage.text for passage in Corpus(options.run / "corpus").passages()]
    command = [sys.executable, "-m", "selfrag", "serve", options.run, "--port=0", *(f"--set={s}" for s in options.set)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.rlimit(resource.RLIMIT_DATA, (int(options.cap * 1e9),) * 2)
            while not (url := re.search(r"http://[\d.:]+", line := next(server.stderr))):
                print(line, end="", file=sys.stderr)
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
            with httpx.Client(base_url=url[0], timeout=3600, trust_env=False) as http:
                if options.test == "load":
                    load(server, http, texts, options.questions)
                else:
                    largest(server, http, texts)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
