import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfrag.errors import FilterError, SearchError
from selfrag.run.cached import GATE
from selfrag.serving import batcher as batching
from selfrag.serving.batcher import Batcher, Crashed, Ticket


class Panic(BaseException):
    """As PyO3's PanicException, it is no Exception."""


def caller(batcher, compute):
    wrapped = batcher.wrap(GATE, None, compute)

    def call(item):
        with batcher.serving(Ticket()):
            return wrapped([item])[0]

    return call


def failing_on_bad(error):
    def compute(items):
        if "bad" in items:
            raise error
        return [item.upper() for item in items]

    return compute


@pytest.mark.parametrize(
    ("error", "raised", "is_fault"),
    [
        (Panic("index out of range"), Crashed, True),
        (SystemExit(1), Crashed, True),
        (SearchError("down"), SearchError, True),
        (FilterError("no such key"), FilterError, False),
        (ValueError("this request alone"), ValueError, False),
    ],
)
def test_the_model_thread_outlives_any_error_and_reports_those_that_affect_everyone(error, raised, is_fault):
    batcher = Batcher()
    call = caller(batcher, failing_on_bad(error))
    with pytest.raises(raised):
        call("bad")
    assert caller(batcher, list)("another kind") == "another kind"
    assert bool(batcher.fault()) == is_fault
    assert (call("good"), batcher.fault()) == ("GOOD", None)


def test_a_fault_lapses_with_no_further_request(monkeypatch):
    batcher = Batcher()
    with pytest.raises(Crashed):
        caller(batcher, failing_on_bad(Panic()))("bad")
    monkeypatch.setattr(batching, "FAULT_SECONDS", 0)
    assert batcher.fault() is None


def test_a_batch_that_never_ends_is_a_fault(monkeypatch):
    batcher, started, release = Batcher(), threading.Event(), threading.Event()
    request = threading.Thread(target=caller(batcher, lambda _: [started.set(), release.wait(30)][:1]), args=["x"])
    request.start()
    assert started.wait(30) and batcher.fault() is None
    monkeypatch.setattr(batching, "STUCK_SECONDS", 0)
    assert isinstance(batcher.fault(), TimeoutError)
    release.set()
    request.join()
    assert batcher.fault() is None


def test_calls_that_are_left_to_the_engine_overlap_and_are_cached():
    batcher, both_inside, seen = Batcher(), threading.Barrier(2, timeout=30), []
    batcher.leave_to_engine(GATE)
    call = caller(batcher, lambda items: (both_inside.wait(), seen.extend(items), [i.upper() for i in items])[-1])
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(call, "ab")) == ["A", "B"]
    assert (call("a"), sorted(seen), batcher.fault()) == ("A", ["a", "b"], None)
