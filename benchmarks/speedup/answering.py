"""Answering from passages that were found beforehand. Every system writes one segment, under the paper's weights."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from selfrag import Run
from selfrag.api import QUESTIONS_AT_ONCE
from selfrag.commands.question_file import read_question_file
from selfrag.decoding.beam import Decoder
from selfrag.evaluation.plain_rag import RAG_PROMPTS, Reader, Reading
from selfrag.inference.chat_generator import ChatGenerator
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.models.device import matrix_rate, prepare_for_inference
from selfrag.models.generator_files import read_config
from selfrag.models.loading import is_instruct
from selfrag.progress import track
from selfrag.records import Hit, Query, user_filter
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.stored_run import StoredRun
from selfrag.segments import Request
from selfrag.settings.schema import DecodingSettings
from speedup.pack import Pack
from speedup.peer import Peer
from speedup.sides import Side, operations
from speedup.stock import StockEngine, generate, load_stock


@dataclass(frozen=True)
class Asked:
    text: str
    hits: list[Hit]


@dataclass(frozen=True)
class _Found:
    asked: Sequence[Asked]

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        return [self.asked[int(query.filter["row"])].hits for query in queries]


def opened(run: Path) -> StoredRun:
    return open_run(locate_run(run), False, {"engine": {"kind": "transformers"}})


def threads() -> int:
    return torch.get_num_threads()


def sample_questions(run: StoredRun, count: int, file: Path | None) -> list[Query]:
    """Those of ``file``, or else the run's own. None comes twice."""
    own = (question for split in ("test", "dev", "train") for question in run.questions(split))
    distinct = {q.text: Query(q.text, user_filter(q.filter)) for q in (read_question_file(file, run) if file else own)}
    return list(distinct.values())[:count]


def ratios(pairs: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
    """Their seconds over ours, with an interval from resampling the turns."""
    intervals = {}
    for name, (theirs, own) in pairs.items():
        draws = np.random.default_rng(0).integers(len(own), size=(2000, len(own)))
        intervals[name] = np.percentile(theirs[draws].sum(1) / own[draws].sum(1), [2.5, 97.5]).round(2).tolist()
    return {"speedup": {name: round(t.sum() / own.sum(), 2) for name, (t, own) in pairs.items()}, "interval": intervals}


def _decode(generator: Any, asked: Sequence[Asked]) -> tuple[float, list[str]]:
    queries = [Query(each.text, {"row": str(row)}) for row, each in enumerate(asked)]
    decoder, weights = Decoder(generator, _Found(asked)), DecodingSettings(k=100, depth=1)
    start, answers = time.perf_counter(), []
    for first in range(0, len(queries), QUESTIONS_AT_ONCE):
        answers += [done.answer.answer for done in decoder.decode(queries[first : first + QUESTIONS_AT_ONCE], weights)]
    return time.perf_counter() - start, answers


class Ours:
    """The decoder of ``selfrag ask``, which has no candidate store."""

    def __init__(self, run: Path) -> None:
        self._run = opened(run)
        self.start_afresh()

    def start_afresh(self) -> None:
        """A new engine remembers no prompt."""
        self._generator = None
        self._generator = Components.of(self._run).models.generator()

    def ours(self, asked: Sequence[Asked]) -> tuple[float, list[str]]:
        return _decode(self._generator, asked)


class Stock:
    def __init__(self, run: Path, weights: str) -> None:
        settings = opened(run).settings
        own = settings.generator
        self._backbone = load_stock(weights or own.model, own.max_tokens, settings.decoding.max_new_tokens)
        if weights:
            stored = read_config(opened(run).folder / "generator")
            self._backbone.chat, self._backbone.codec.continuing = stored["chat"], stored["continuing"]
        prepare_for_inference(self._backbone.model, settings.engine.precision, settings.device)

    def loop(self, asked: Sequence[Asked]) -> tuple[float, list[str]]:
        return _decode(self._generator(batched=False), asked)

    def batch(self, asked: Sequence[Asked]) -> tuple[float, list[str]]:
        return _decode(self._generator(batched=True), asked)

    def _generator(self, *, batched: bool) -> Any:
        engine = StockEngine(self._backbone, batched=batched)
        return ChatGenerator(engine, engine.layout) if self._backbone.chat else ReflectiveGenerator(engine)

    def rag(self, asked: Sequence[Asked]) -> tuple[float, list[str]]:
        backbone, start = self._backbone, time.perf_counter()
        reading = Reading(RAG_PROMPTS["context-first"], asked[0].text, tuple(hit.passage for hit in asked[0].hits))
        prompt = backbone.layout.plain(Reader(backbone.layout, ()).prompt(reading))
        written = generate(backbone, [prompt], backbone.max_new_tokens)
        return time.perf_counter() - start, backbone.codec.tokenizer.decode(written, skip_special_tokens=True)

    def work(self, asked: Sequence[Asked], answers: Sequence[str]) -> float:
        """The operations that a question needs, if every candidate is as long as the answer and nothing is shared."""
        layout, (source, target, head) = self._backbone.layout, operations(self._backbone.model)
        total = 0
        for each, answer in zip(asked, answers, strict=True):
            for hit in each.hits:
                prompt = layout.prompt(Request(each.text, (), "[Retrieval]", hit.passage))
                total += source * len(prompt.source) + target * len(prompt.target)
                total += (target + head) * (len(layout.codec.encode(answer)) + 2)
        return total / len(asked)

    def rate(self) -> float:
        model = self._backbone.model
        return matrix_rate(str(model.device), model.dtype, 100)


class _PeerSide:
    """It has its own process already."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def call(self, _: str, asked: Sequence[Asked]) -> tuple[float, list[str]]:
        start, answer = time.perf_counter(), self._peer.answer(asked[0].text, asked[0].hits)
        return time.perf_counter() - start, [answer]


def has_peer(run: Path) -> bool:
    return is_instruct(opened(run).settings.generator.model)


def measure(run: Path, count: int, in_file: int, pack: bool, questions: Path | None) -> dict[str, Any]:
    with closing(Components.of(stored := opened(run))) as components:
        queries = sample_questions(stored, in_file, questions)
        found = components.retriever().retrieve(queries, stored.settings.decoding.k)
    file = [Asked(query.text, hits) for query, hits in zip(queries, found, strict=True)]
    places = sorted(stored.rng("speed").sample(range(len(file)), min(count, len(file))))
    with ExitStack() as stack:
        weights = Run(run).merge(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = stack.enter_context(Side(Ours, run))
        stock, base = (stack.enter_context(Side(Stock, run, name)) for name in (str(weights), ""))
        sides = {"ours": ours, "loop": stock, "batch": stock, "rag": base}
        if pack:
            gguf = Run(run).merge(stack.enter_context(tempfile.TemporaryDirectory()), gguf=True)
            sides["pack"] = stack.enter_context(Side(Pack, str(gguf)))
        if has_peer(run):
            stack.enter_context((peer := Peer(stored.settings, threads())).started())
            sides["peer"] = _PeerSide(peer)
        for name, side in sides.items():
            side.call(name, [replace(file[0], text="What is this?", hits=file[0].hits[:1])])  # warms it up
        rate = stock.call("rate")
        # They take turns, so that a slow minute falls on all alike.
        turns = [{name: side.call(name, [file[i]]) for name, side in sides.items()} for i in track(places, "asking")]
        peaks = {name: side.peak_mb() for name, side in sides.items() if name != "peer"}
        ours.call("start_afresh")
        file_seconds, file_answers = ours.call("ours", file)
        peaks["file"] = ours.peak_mb()
        seconds = {name: np.array([turn[name][0] for turn in turns]) for name in sides}
        answers = {name: [turn[name][1][0] for turn in turns] for name in sides}
        work = dict.fromkeys(("ours", "loop", "batch"), stock.call("work", [file[i] for i in places], answers["ours"]))
        work["file"] = stock.call("work", file, file_answers)
    seconds["file"], answers["file"] = np.full(len(places), file_seconds / len(file)), [file_answers[i] for i in places]
    pairs = {name: (seconds[name], seconds["ours"]) for name in sides if name != "ours"}
    pairs["file"] = seconds["loop"], seconds["file"]
    return ratios(pairs) | {
        "seconds_a_question": {name: round(times.mean(), 3) for name, times in seconds.items()},
        "peak_mb": peaks,
        "same_answer": {n: sum(map(str.__eq__, answers[n], answers["ours"])) for n in answers if n != "ours"},
        "words": {name: round(fmean(len(text.split()) for text in answers[name]), 1) for name in sides},
        "share_of_rate": {name: round(needed / seconds[name].mean() / rate, 2) for name, needed in work.items()},
        "setup": {"questions": len(places), "file": len(file), "threads": threads(), "gflops": round(rate / 1e9)},
    }
