"""Full disks, read-only folders, lost mounts and killed exports."""

import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import selfrag
from selfrag.errors import StorageError, storage_errors
from selfrag.files import cache_dir, file_sha256, is_writable, relative_path

QUESTION = "What causes cholera?"


def snapshot(folder):
    return {path: file_sha256(path) for path in folder.rglob("*") if path.is_file()}


@contextmanager
def bound_by_modes():
    """Root writes whatever a file's mode says, so this thread gives up its capabilities for a while."""
    if os.geteuid():
        yield
        return
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective, sets[0] = sets[0], sets[0] & ~0b10  # CAP_DAC_OVERRIDE
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] = effective
        libc.capset(header, sets)


@contextmanager
def read_only(*folders):
    modes = {path: path.stat().st_mode for folder in folders for path in (folder, *folder.rglob("*"))}
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        with bound_by_modes():
            assert not any(map(is_writable, folders))
            yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


@contextmanager
def room_for(size):
    """The kernel refuses to let a file grow past ``size``, whichever library writes it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_reading_needs_no_writing_and_writing_gets_the_right_advice(copied, cli, tmp_path):
    domain, run = copied
    expected = cli("ask", run, QUESTION, "--json")
    with read_only(run, cache_dir()):
        assert cli("ask", run, QUESTION, "--json") == expected
        assert "accurate" in cli("presets", run)
        assert json.loads(cli("eval", run, "--json"))["n"] == 12
        cli("export", run, "exported", "--with-corpus")
        for command in (("refresh", run), ("tune", run), ("presets", run, "--default", "fast")):
            advice = cli(*command, code=2)
            assert "Change its permissions" in advice and "delete" not in advice
        assert "Set SELFRAG_CACHE" in cli("search", domain, "cholera", code=2)
    with read_only(tmp_path / "exported"):
        assert cli("ask", "exported", QUESTION, "--json") == expected


def test_a_read_only_run_with_stale_metrics_is_not_exported(copied, cli):
    cli("presets", copied[1], "--default", "fast")
    with read_only(copied[1]):
        assert "Copy it to a folder that you can write to" in cli("export", copied[1], "exported", code=2)


def test_a_refresh_on_a_full_disk_loses_nothing_and_can_be_repeated(copied):
    domain, run = copied
    (domain / "documents" / "new.md").write_text("# Zorbitis\n\nZorbitis is cured by rest.\n")
    for size in (0, 2_000, 16_000, 32_000):
        with room_for(size), pytest.raises(StorageError, match="Free some disk space"):
            selfrag.Run(run).refresh()
    selfrag.Run(run).refresh()
    model = selfrag.SelfRAG.from_pretrained(run, settings={"decoding.threshold": 0, "decoding.abstain_below": 0})
    assert model.ask("zorbitis").segments[0].passage.doc == "new.md"


def test_the_writers_of_weights_and_checkpoints_get_the_same_advice(tmp_path):
    import torch
    from safetensors.torch import save_file

    with room_for(100), pytest.raises(StorageError, match=f"{tmp_path}. Free some"), storage_errors(tmp_path):
        save_file({"weights": torch.zeros(1000)}, tmp_path / "adapter.safetensors")
    with pytest.raises(ZeroDivisionError), storage_errors(tmp_path):
        raise ZeroDivisionError


@pytest.mark.parametrize("how", ["empty mount point", "broken link"])
def test_a_refresh_that_would_lose_much_of_the_corpus_needs_a_flag(copied, cli, how):
    domain, run = copied
    share = domain / "documents" / "share"
    share.mkdir()
    for path in sorted(share.parent.glob("*.md"))[2:]:
        path.rename(share / path.name)
    assert "9 removed" in cli("refresh", run)  # moved, and not lost
    shutil.rmtree(share)
    share.mkdir() if how == "empty mount point" else share.symlink_to(domain / "unmounted")
    before = snapshot(run)
    advice = cli("refresh", run, code=2)
    assert "2 of 11 documents" in advice and "--allow-removal" in advice and snapshot(run) == before
    assert "9 removed" in cli("refresh", run, "--allow-removal")


def test_a_refresh_that_would_lose_every_fact_needs_a_flag(copied, cli):
    domain, run = copied
    (facts := domain / "facts.jsonl").write_text('{"text": "Cholera is caused by a bacterium.", "source": "WHO"}')
    cli("refresh", run)
    before = snapshot(run)
    for lose in (lambda: facts.write_text("\n"), facts.unlink):
        lose()
        assert "every verified fact" in cli("refresh", run, code=2) and snapshot(run) == before
    assert "facts changed" in cli("refresh", run, "--allow-removal")


def test_the_next_command_removes_what_a_killed_export_left_and_spares_a_live_one(finished, cli, tmp_path):
    code = (
        "import pathlib, sys; from selfrag.run.staging import staging\n"
        "with staging(pathlib.Path(sys.argv[1])) as folder:\n"
        "    (folder / 'passages.jsonl').write_text('Private.'); print(folder, flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:
        own.stdout.readline()
        cli("presets", finished[1].path)
        assert list(tmp_path.glob(".*/passages.jsonl"))
        own.send_signal(signal.SIGKILL)
    cli("presets", finished[1].path)
    assert list(tmp_path.iterdir()) == list((cache_dir() / "staging").iterdir()) == []


def test_a_path_on_another_windows_drive_stays_absolute(monkeypatch, tmp_path):
    import ntpath

    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\domain", "C:\\runs"))
    assert relative_path(tmp_path / "domain", tmp_path) == str(tmp_path / "domain")
