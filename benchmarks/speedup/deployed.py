"""The whole question, search and reranker included, beside the peer: for one client, for many, and from cold.

The peer gets our own search. Its start is that of its server alone, as if its search cost nothing.
"""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from selfrag.progress import track
from selfrag.records import Query
from selfrag.run.components import Components
from speedup.answering import opened, ratios, sample_questions, threads
from speedup.peer import Peer, running

CLIENTS, ROUNDS, COLD_STARTS = 16, 2, 2
SELFRAG = [sys.executable, "-m", "selfrag"]


def _seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _from_many_clients(ask: Callable[[Query], object], queries: Sequence[Query]) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(ask, queries))


def _wait_until_idle() -> None:
    """Our server begins by trying out example questions for its page."""
    while any(child.cpu_percent(0.5) > 10 for child in psutil.Process().children()):
        pass


def measure(run: Path, count: int, in_round: int, file: Path | None) -> dict[str, Any]:
    """No question is asked twice of one server."""
    stored = opened(run)
    first, *queries = sample_questions(stored, 1 + count + ROUNDS * in_round, file)
    alone, rounds = queries[:count], [queries[count + start :: ROUNDS] for start in range(ROUNDS)]
    peer, http, searching = Peer(stored.settings, threads()), httpx.Client(timeout=600), threading.Lock()
    seconds: dict[str, list[tuple[float, float]]] = {}
    with closing(Components.of(stored)) as components:
        retriever, k = components.indexes.retriever(), stored.settings.decoding.k

        def theirs(query: Query) -> None:
            with searching:
                (hits,) = retriever.retrieve([query], k)
            peer.answer(query.text, hits)

        def ours(query: Query) -> None:
            http.post(f"{url}/ask", json={"question": query.text, "filter": query.filter}).raise_for_status()

        with running([*SELFRAG, "serve", run]) as url:
            _wait_until_idle()
            with peer.started():
                theirs(first), ours(first)
                seconds["peer_whole"] = [
                    (_seconds(theirs, query), _seconds(ours, query)) for query in track(alone, "one client")
                ]
            with peer.started(CLIENTS):
                theirs(first)
                seconds["peer_clients"] = [
                    (_seconds(_from_many_clients, theirs, part), _seconds(_from_many_clients, ours, part))
                    for part in track(rounds, "many clients")
                ]
        found = retriever.retrieve(alone[:COLD_STARTS], k)

    def start_and_answer(query: Query, hits: Any) -> None:
        with peer.started():
            peer.answer(query.text, hits)

    def ask(query: Query) -> None:
        subprocess.run([*SELFRAG, "ask", run, query.text], check=True, capture_output=True)

    cold = zip(alone, found, strict=False)
    seconds["peer_cold"] = [(_seconds(start_and_answer, query, hits), _seconds(ask, query)) for query, hits in cold]
    pairs = {name: tuple(np.array(times).T) for name, times in seconds.items()}
    each = {"peer_clients": (len(queries) - count) / ROUNDS}
    return ratios(pairs) | {
        "seconds_a_question": {
            name: {"peer": round(peer.mean() / each.get(name, 1), 2), "ours": round(own.mean() / each.get(name, 1), 2)}
            for name, (peer, own) in pairs.items()
        },
        "setup": {"questions": len(alone), "from_many_clients": len(queries) - count, "threads": threads()},
    }
