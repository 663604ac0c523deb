"""Worker processes on one study, in a real PostgreSQL."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna
import psycopg
import pytest

NOBODY = 65534
PASSWORD = "planted-secret"


@pytest.fixture(scope="module")
def database():
    if not (prefix := os.environ.get("SELFRAG_TEST_POSTGRESQL")):
        pytest.skip("set SELFRAG_TEST_POSTGRESQL to what scripts/install-server.sh postgresql prints")
    as_root = os.geteuid() == 0  # which the server refuses
    with tempfile.TemporaryDirectory(dir="/tmp" if as_root else None) as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(home, "password").write_text(PASSWORD)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if as_root else {}
        if as_root:
            os.chown(home, NOBODY, NOBODY)

        def call(program, *arguments):
            subprocess.run([f"{prefix}/bin/{program}", "-D", "data", *arguments], cwd=home, check=True, **user)

        call(
            "initdb",
            "-U",
            "tuner",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "--no-sync",
            "--locale",
            "C",
            "-E",
            "UTF8",
        )
        call("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home} -F")
        try:
            yield f"postgresql://tuner:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def worker(run, url, trials):
    command = ["-c", "from selfrag.cli.main import main; main()", "tune", run, "--json", "--trials", str(trials)]
    environment = os.environ | {"SELFRAG_STORAGE": url, "OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, *command], env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def count(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM trials").fetchone()[0]


def test_two_workers_share_a_study_and_a_killed_one_loses_no_finished_trial(database, copied):
    run = copied[1]
    workers = [worker(run, database, 40) for _ in range(2)]
    printed = [process.communicate(timeout=240) for process in workers]
    assert [process.returncode for process in workers] == [0, 0], printed
    found = [json.loads(out) for out, _ in printed]
    assert (max(row["trials"] for row in found), found[0]["study"]) == (80, found[1]["study"])
    assert json.loads((run / "tune" / "stage.json").read_bytes())["metrics"]["trials"] == 80

    with worker(run, database, 100_000) as doomed:
        while (seen := count(database)) < 85 and doomed.poll() is None:
            time.sleep(0.05)
        doomed.kill()
    assert doomed.returncode == -signal.SIGKILL
    trials = optuna.load_study(study_name=found[0]["study"], storage=database.replace(":", "+psycopg:", 1)).trials
    assert len({repr(sorted(trial.params.items())) for trial in trials}) == len(trials) >= seen
    assert {trial.state for trial in trials} == {optuna.trial.TrialState.COMPLETE}
    assert not any(PASSWORD.encode() in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_a_refused_password_is_reported_and_not_shown(database, cli, copied):
    error = cli("tune", copied[1], "--storage", database.replace(PASSWORD, "wrong-secret"), code=2)
    assert "password authentication failed" in error and "wrong-secret" not in error
