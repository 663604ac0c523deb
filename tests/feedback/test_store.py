import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from selfrag.errors import DataError, RunError
from selfrag.feedback import store as module
from selfrag.feedback.entries import Feedback
from selfrag.feedback.store import FeedbackStore, InboxFull
from selfrag.records import Turn
from selfrag.serving.rate_limit import RateLimit


@pytest.fixture
def store(tmp_path):
    (folder := tmp_path / "a run? #1 100%").mkdir()
    return FeedbackStore(folder)


def statuses(store):
    return [feedback.status for feedback in store.entries()]


def test_reading_and_deciding_make_no_file(store):
    assert (store.entries(), store.last_decision(), store.decide(["all"])) == ([], "", [])
    assert not store.path.exists()


def test_feedback_comes_back_as_it_was_given_with_the_end_of_its_conversation(store):
    turns = tuple(Turn("user", str(number)) for number in range(9))
    added = store.add(Feedback(" '); DROP TABLE feedback; \0 병원? ", "007", False, "1e3", {"doc": "a.md"}, turns))
    assert store.entries() == [added]
    assert (added.question, added.correction, added.history) == ("'); DROP TABLE feedback; \0 병원?", "1e3", turns[3:])


def test_all_is_what_is_pending_and_not_named_and_a_decision_can_be_reversed(store):
    first, second, third = (store.add(Feedback(f"Q{n}?", "A", True)).id for n in range(3))
    store.decide(reject=[first])
    before = store.last_decision()
    assert set(store.decide(["all"], [third])) == {second, third}
    assert statuses(store) == ["rejected", "accepted", "rejected"] and store.last_decision() != before
    store.decide([first], correction=" B ")
    assert [(each.id, each.correction) for each in store.accepted()] == [(second, ""), (first, "B")]


def test_a_faulty_decision_changes_nothing(store):
    known = store.add(Feedback("Q?", "A", True)).id
    for arguments in ([[known, "nope"]], [[known], [known]], [["all"], [], "B"], [[known], [], "B" * 2001]):
        with pytest.raises(DataError):
            store.decide(*arguments)
    assert statuses(store) == ["pending"]


@pytest.mark.parametrize(
    "fields",
    [(" ", "A", True), ("Q", "A" * 8001, True), ("Q", "A", "yes"), ("Q", "A", False, "\ud800"), ("Q", None, True)],
)
def test_bad_feedback_is_refused(store, fields):
    with pytest.raises(DataError):
        store.add(Feedback(*fields))
    assert store.entries() == []


def test_the_inbox_is_bounded_under_concurrent_writers_and_rejecting_frees_it(store, monkeypatch):
    monkeypatch.setattr(module, "MAX_PENDING", 10)
    monkeypatch.setattr(module, "REJECTED_KEPT", 4)
    with ThreadPoolExecutor(4) as pool:
        errors = [f.exception() for f in [pool.submit(store.add, Feedback(f"Q{n}", "", True)) for n in range(14)]]
    assert [type(error) for error in errors if error] == [InboxFull] * 4
    store.decide(reject=["all"])
    store.add(Feedback("Q", "", True))
    assert statuses(store) == ["rejected"] * 4 + ["pending"]


def test_all_that_was_acknowledged_survives_a_kill(store):
    program = (
        "import pathlib, sys\nfrom selfrag.feedback.store import *\nstore = FeedbackStore(pathlib.Path(sys.argv[1]))\n"
        "while True: print(store.add(Feedback('Q?', 'A' * 8000, False)).id, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program, store.folder], stdout=subprocess.PIPE, text=True) as writer:
        ids = [writer.stdout.readline().strip() for _ in range(20)]
        writer.send_signal(signal.SIGKILL)
    assert [feedback.id for feedback in store.entries()][:20] == ids
    assert store.add(Feedback("After?", "", True)) in store.entries()


def test_a_newer_or_damaged_file_is_named_and_left_alone(store):
    store.add(Feedback("Q?", "A", True))
    with closing(sqlite3.connect(store.path)) as sql:
        sql.execute("PRAGMA user_version = 2")
    with pytest.raises(RunError, match="Upgrade selfrag"):
        store.entries()
    store.path.write_bytes(b"not a database" * 100)
    with pytest.raises(RunError, match=r"is damaged.*Restore"):
        store.add(Feedback("Q?", "A", True))
    assert store.path.read_bytes() == b"not a database" * 100


def test_a_rate_limit_is_for_each_client_and_slides():
    times = iter([0, 10, 20, 21, 60, 61, 200])
    limit = RateLimit(2, 60, lambda: next(times))
    assert [limit.wait(client) for client in "aaabaac"] == [0, 0, 40, 0, 0, 9, 0]
