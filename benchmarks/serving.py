"""Throughput with one client and with 16, and the time that a slider takes: python benchmarks/serving.py RUN

No question is asked twice in the load, so nothing comes from the server's memory. The sliders are moved in Chromium,
which SELFRAG_TEST_CHROMIUM names, and are timed from the input event to the new answer on the page.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import httpx
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from selfrag.corpus.snapshot import Corpus

CLIENTS, SLID, ROUNDS = 16, 5, 5
MOVE = """async ([name, value]) => {
  const slider = document.querySelector(`[name=${name}]`), evidence = document.querySelector(".evidence");
  const began = performance.now();
  const shown = new Promise((done) => new MutationObserver(done).observe(evidence, { childList: true }));
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
  await shown;
  evidence.offsetHeight;
  return performance.now() - began;
}"""


def load(url, questions, clients):
    with httpx.Client(timeout=300) as http, ThreadPoolExecutor(clients) as pool:
        began = time.perf_counter()
        replies = list(
            pool.map(lambda q: http.post(f"{url}/ask", json={"question": q.text, "filter": q.filter}), questions)
        )
        rate = len(questions) / (time.perf_counter() - began)
    seconds, errors = [reply.elapsed.total_seconds() for reply in replies], sum(not r.is_success for r in replies)
    print(f"{clients} clients, {len(questions)} questions: {rate:.2f} a second, {errors} errors")
    print(f"  latency {np.mean(seconds):.2f} s ± {1.96 * np.std(seconds) / len(seconds) ** 0.5:.2f}", flush=True)
    return rate


def slide(url, questions, rng):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=os.environ["SELFRAG_TEST_CHROMIUM"]).new_page()
        moves = []
        for question in questions:
            page.goto(f"{url}/#{urlencode({'ask': question.text, 'filter': json.dumps(question.filter)})}")
            page.locator(".turn", has_text=question.text).get_by_text("Why this answer?").click()
            page.wait_for_selector("[name=w_rel]")
            for name in ["w_rel", "w_sup", "w_use", "w_rank"] * 3:
                with page.expect_response("**/ask") as reply:
                    took = page.evaluate(MOVE, [name, 3 * rng.random()])
                moves.append((took, not reply.value.json()["model_calls"]))
    times = [took for took, free in moves if free]
    print(
        f"{len(times)} of {len(moves)} moves needed no model: median {np.median(times):.0f} ms, most {max(times):.0f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--alone", type=int, default=40)
    parser.add_argument("--together", type=int, default=500)
    parser.add_argument("--set", action="append", default=[])
    options, rng = parser.parse_args(), random.Random(0)
    distinct = {(q.text, *q.filter.values()): q for q in Corpus(options.run / "corpus").questions()}
    questions = rng.sample(list(distinct.values()), SLID + options.alone + options.together)
    command = [sys.executable, "-m", "selfrag", "serve", options.run, "--port=0", *(f"--set={s}" for s in options.set)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://[\d.:]+", line)))
            slide(url, questions[:SLID], rng)
            few, many, ratios = questions[SLID : SLID + options.alone], questions[SLID + options.alone :], []
            for turn in range(ROUNDS):  # they take turns, so that a machine that drifts slows both
                alone = load(url, few[turn::ROUNDS], 1)
                ratios.append(load(url, many[turn::ROUNDS], CLIENTS) / alone)
                print(f"  memory {server.memory_info().rss / 1e9:.2f} GB")
            print(f"{np.mean(ratios):.2f} times, from {min(ratios):.2f} to {max(ratios):.2f} by round")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
