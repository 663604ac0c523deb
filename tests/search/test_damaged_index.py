import re
import shutil

import pytest

from selfrag.errors import SearchError
from selfrag.records import Passage, Query
from selfrag.search.segment_files import Verifier

PASSAGES = [Passage(f"p{i}", f"d{i % 7}", "Fruit", f"apple river n{i} " + "piano " * (i % 5)) for i in range(60)]
QUERIES = [Query("apple river piano"), Query("n7 fruit", {"doc": "d0"})]


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek((size := path.stat().st_size) // 4)
        file.write(bytes(size // 2))


def cut(path):
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)


DAMAGES = {
    "deleted": lambda path: path.unlink(),
    "cut": cut,
    "partly zeroed": zero_the_middle,
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


def found(index):
    return [[hit.passage.id for hit in hits] for hits in index.search(QUERIES, 5)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_to_any_file_of_an_open_index_is_named_and_a_sync_mends_it(make_index, tmp_path, tiny_encoder, damage):
    options, edited = {"mode": "hybrid", "embedder": tiny_encoder}, PASSAGES[1:]
    sound = make_index(folder="sound", **options)
    sound.sync(lambda: PASSAGES, "v1")
    sound.sync(lambda: edited, "v2")  # which adds a list of deletions
    expected, index, refused = found(sound), make_index(**options), set()
    files = [path.relative_to(tmp_path / "sound") for path in (tmp_path / "sound").rglob("*") if path.is_file()]
    for file in (file for file in files if file.suffix != ".lock"):
        shutil.rmtree(tmp_path / "index", ignore_errors=True)
        shutil.copytree(tmp_path / "sound", tmp_path / "index")
        assert found(index) == expected
        DAMAGES[damage](tmp_path / "index" / file)
        try:
            assert found(index) == expected
        except SearchError as error:
            assert re.search(f"{re.escape(str(tmp_path / 'index'))} .*damaged.*selfrag refresh", str(error))
            assert index.digest() is None
            refused.add(file.suffix or "vectors")
        index.sync(lambda: edited, "v3")
        assert index.digest() == "v3" and found(index) == expected, file
    assert refused >= {".json", ".idx", ".pos", ".term", ".store", ".fast", ".fieldnorm", ".del", "vectors"}


def test_a_panic_in_tantivy_becomes_our_error(make_index, tmp_path, monkeypatch):
    index = make_index()
    index.sync(lambda: [Passage(f"p{i}", "d0", "", "apple river piano " * (1 + i % 9)) for i in range(2000)], "v1")
    monkeypatch.setattr(Verifier, "verify", lambda self, folder: None)  # as if the damage came during a search
    [postings] = (tmp_path / "index").rglob("*.idx")
    with postings.open("r+b") as file:
        file.seek(16)
        file.write(b"\x7f" * 300)
    with pytest.raises(SearchError, match=r"damaged.*selfrag refresh") as raised:
        found(index)
    assert not isinstance(raised.value.__cause__, Exception | None)
