"""Fresh copies of what released versions stored. ``freeze.py`` made each ``format_N`` folder."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from huggingface_hub import constants

FORMATS = sorted(path.name for path in Path(__file__).parent.glob("format_*"))
FAMILIES = ("t5", "llama")


@dataclass(frozen=True)
class Frozen:
    """A user's project folder, which is the working folder, and what its release recorded.

    ``command`` is the arguments of ``selfrag`` that made the run, and ``settings`` are those of its ``--set``.
    Each of ``answers`` has the ``reply`` of ``ask --json``, asked with ``flags``, or in Python with ``options``.
    """

    root: Path
    domain: Path
    run: Path
    export: Path
    command: list[str]
    settings: dict
    presets: dict
    answers: list[dict]

    def assert_answers_as_recorded(self, model):
        for recorded in self.answers:
            question = recorded["reply"]["question"]
            answer = model.ask(question, **recorded["options"])
            self.assert_holds({"question": question, **json.loads(json.dumps(answer.to_dict()))}, recorded["reply"])

    def weights(self):
        """The bytes of each of the run's weight files."""
        return {path.relative_to(self.run).as_posix(): path.read_bytes() for path in self.run.rglob("*.safetensors")}

    @classmethod
    def assert_holds(cls, present, recorded, path=""):
        """Objects may have gained fields, and floats may differ by rounding. All else is exact."""
        if isinstance(recorded, dict):
            assert isinstance(present, dict) and present.keys() >= recorded.keys(), f"{path}: {present!r}"
            for key, value in recorded.items():
                cls.assert_holds(present[key], value, f"{path}.{key}")
        elif isinstance(recorded, list):
            assert isinstance(present, list) and len(present) == len(recorded), f"{path}: {present!r}"
            for index, value in enumerate(recorded):
                cls.assert_holds(present[index], value, f"{path}[{index}]")
        else:
            expected = pytest.approx(recorded, abs=1e-4) if isinstance(recorded, float) else recorded
            assert present == expected, f"{path}: {present!r}, recorded as {recorded!r}"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """``unpack(family, format)`` gives a ``Frozen``. This process and its children then see only its models."""

    def unpack(family, format="format_1"):
        source, target = Path(__file__).with_name(format), tmp_path / f"{format}-{family}"
        with tarfile.open(source / "stored.tar.xz") as archive:
            archive.extractall(target, filter="data")
        monkeypatch.setenv("SELFRAG_CACHE", str(target / "cache"))
        monkeypatch.setenv("HF_HUB_CACHE", str(target / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        # The library reads its variables once, on import.
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(target / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        root = target / family
        monkeypatch.chdir(root)
        recorded = json.loads((source / f"{family}.json").read_text(encoding="utf-8"))
        return Frozen(root, root / "domains" / "workshop", root / "runs" / "workshop", root / "export", **recorded)

    return unpack


@pytest.fixture(params=[(family, format) for format in FORMATS for family in FAMILIES], ids="-".join)
def frozen(request, cli, unpack):
    """Each family of each format. It comes after ``cli``, which changes the working folder too."""
    return unpack(*request.param)
