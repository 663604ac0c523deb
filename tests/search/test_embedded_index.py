import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selfrag.errors import SearchError, SettingsError
from selfrag.records import Passage, Query
from selfrag.search.analysis import STEMMERS
from selfrag.search.elastic.existing_documents import MAX_CHARACTERS, MAX_WORDS, _chunks
from selfrag.search.protocol import SyncReport
from selfrag.search.vectors import Vectors

quick = settings(derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
SYNC_FOREVER = """
import itertools, pathlib, sys
from selfrag.settings.schema import IndexSettings
from selfrag.records import Passage
from selfrag.search.embedded import EmbeddedIndex
index = EmbeddedIndex(IndexSettings(), pathlib.Path(sys.argv[1]), None)
for v in itertools.count():
    index.sync(lambda: [Passage(f"p{i}", "d", "", f"word n{i}") for i in range(v * 4, v * 4 + 100)], str(v))
    print(flush=True)
"""


def numbered(start, count=100):
    return [Passage(f"p{i}", "d", "", f"word n{i}") for i in range(start, start + count)]


def held(index):
    return {hit.passage.id for hit in index.search([Query("word")], 1000)[0]}


def test_a_kill_at_any_point_leaves_a_whole_index(make_index, tmp_path):
    rng = random.Random(0)
    for _ in range(3):
        with subprocess.Popen(
            [sys.executable, "-c", SYNC_FOREVER, tmp_path / "index"], stdout=subprocess.PIPE
        ) as child:
            assert child.stdout.readline()
            time.sleep(rng.uniform(0, 0.2))
            child.kill()
        index = make_index()
        assert len(held(index)) == 100
        if index.digest() is not None:
            assert held(index) == {passage.id for passage in numbered(int(index.digest()) * 4)}
        index.sync(lambda: numbered(2), "after")
        assert held(index) == {passage.id for passage in numbered(2)}


def test_a_commit_that_was_killed_before_its_last_step_can_be_repeated(make_index, tmp_path):
    make_index().sync(lambda: numbered(0), "v1")
    saved = {path: path.read_bytes() for path in (tmp_path / "index").rglob("*") if path.is_file()}
    make_index().sync(lambda: numbered(1), "v2")
    for path, content in saved.items():
        if path.name != ".managed.json":
            path.write_bytes(content)
    assert make_index().sync(lambda: numbered(1), "v2") == SyncReport(1, 1, 100)


def test_a_moved_folder_that_cannot_be_locked_is_read(make_index, tmp_path):
    make_index().sync(lambda: numbered(0), "v1")
    shutil.move(tmp_path / "index", tmp_path / "moved")
    assert len({path.stat().st_mode for path in (tmp_path / "moved").rglob("*.json")}) == 1  # none is private
    for lock in list((tmp_path / "moved").rglob("*.lock")):  # permissions would not stop root
        lock.unlink()
        lock.mkdir()
    index = make_index(folder="moved")
    assert index.sync(list, "v1") == SyncReport(0, 0, 100) and len(held(index)) == 100


@pytest.mark.parametrize("damage", ["index.json", "terms-a/meta.json", "terms-a/*.idx", "format"])
def test_a_damaged_or_other_format_is_refused_and_then_rebuilt(make_index, tmp_path, damage):
    make_index().sync(lambda: numbered(0), "v1")
    if damage == "format":
        saved = json.loads((tmp_path / "index/index.json").read_bytes())
        saved["state"]["format"] += 1
        (tmp_path / "index/index.json").write_text(json.dumps(saved), encoding="utf-8")
    for path in (tmp_path / "index").glob(damage):
        path.unlink()  # a thread of the first index may still have it mapped
        path.touch()
    index = make_index()
    with pytest.raises(SearchError, match="Build it again"):
        held(index)
    assert index.sync(lambda: numbered(0), "v1").added == 100 and len(held(index)) == 100


def test_deleted_passages_do_not_make_their_words_look_common(make_index):
    rare = [Passage(f"r{i}", "d", "", "rare thing") for i in range(8)]
    updated, fresh = make_index(), make_index(folder="fresh")
    updated.sync(lambda: numbered(0) + rare, "v1")
    reader = make_index()
    assert reader.digest() == "v1"
    for index in (updated, fresh):
        index.sync(lambda: numbered(0) + rare[:1], "v2")
    queries = [Query("rare thing word"), Query("n3")]
    assert reader.search(queries, 5) == fresh.search(queries, 5)


def test_title_boost_favours_headings(make_index):
    passages = [Passage("a", "d", "Other", "billing billing notes"), Passage("b", "d", "Billing", "some more notes")]
    for boost, first in ((0.1, "a"), (10, "b")):
        index = make_index(title_boost=boost)
        index.sync(lambda: passages, "v1")
        assert index.search([Query("billing")], 1)[0][0].passage.id == first


def test_half_a_vector_is_dropped_and_finished_ones_are_kept(tmp_path):
    asked = []
    vectors, path, unit = Vectors(tmp_path / "vectors"), tmp_path / "vectors", np.eye(5, dtype=np.float32)
    vectors.sync([1, 2, 3], lambda keys: asked.append(keys) or unit[keys])
    path.write_bytes(path.read_bytes()[:-5])
    vectors.sync([1, 2, 3, 4], lambda keys: asked.append(keys) or unit[keys])
    assert asked == [[1, 2, 3], [3, 4]]
    assert [vectors.nearest(row, 1, None) for row in unit[1:]] == [[(i, 1.0)] for i in range(1, 5)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_vectors_are_not_mapped_while_their_file_is_replaced_or_written(tmp_path, monkeypatch):
    """Windows refuses both."""
    vectors, unit, mapped = Vectors(tmp_path / "vectors"), np.eye(5, dtype=np.float32), []

    def look():
        mapped.append(str(tmp_path) in Path("/proc/self/maps").read_text(encoding="utf-8"))

    vectors.sync([1, 2, 3], lambda keys: unit[keys])
    assert vectors.nearest(unit[1], 1, None) == [(1, 1.0)]
    rename = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: look() or rename(*paths))
    vectors.sync([2, 3, 4], lambda keys: look() or unit[keys])
    assert mapped == [False, False] and vectors.keys().tolist() == [2, 3, 4]


def test_wrong_analysis_settings_are_refused(make_index):
    for stemmer in STEMMERS:
        make_index(stemmer=stemmer)
    with pytest.raises(SettingsError, match='Did you mean "english"'):
        make_index(stemmer="englsh")
    for rule in ("alone", "a =>", "a => b => c", ", ,"):
        with pytest.raises(SettingsError, match=r"index\.synonyms"):
            make_index(synonyms=[rule])


def test_any_text_is_a_query_whose_hits_are_a_prefix_of_more(make_index):
    index = make_index(synonyms=["a b, word", "n1 => the"])
    index.sync(lambda: numbered(0, 30), "v1")

    @quick
    @given(st.lists(st.text() | st.sampled_from(["word", "n1", "n2", "a b", "the", '"', "AND"])), st.integers(1, 40))
    def check(words, k):
        query = Query(" ".join(words))
        assert index.search([query], k)[0] == index.search([query], 50)[0][:k]

    check()


@quick
@given(st.lists(st.tuples(st.text(max_size=8), st.integers(1, 400)), max_size=5))
def test_a_long_text_is_cut_to_size_and_nothing_is_lost(runs):
    text = "".join(run * times for run, times in runs)
    chunks = list(_chunks(text))
    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert all(0 < len(chunk) <= MAX_CHARACTERS and len(chunk.split()) <= MAX_WORDS for chunk in chunks)
