import os
from pathlib import Path

import pytest

MIRROR = Path(os.environ.get("SELFRAG_MIRROR") or Path(__file__).parents[2] / "shared" / "mirror").resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SELFRAG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def mirror(monkeypatch):
    """The real data sets, where a local copy of them exists."""
    if not MIRROR.is_dir():
        pytest.skip("no mirror of the real data sets: set SELFRAG_MIRROR")
    monkeypatch.setenv("SELFRAG_MIRROR", str(MIRROR))
    return MIRROR
