import itertools

import pytest

from selfrag.corpus.build import build_corpus
from selfrag.corpus.snapshot import Corpus
from selfrag.domain.plugin import Domain


class Project:
    """A plugin in a temporary folder, with its documents under docs/."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "plugin"
        self._builds = itertools.count()
        self.configure()

    def configure(self, data='documents = "docs"'):
        self.write("domain.toml", f'name = "sample"\n[data.main]\n{data}\n')

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def task(self, settings=None):
        return Domain.read(self.folder).task(profile="laptop", overrides=settings)

    def build(self, settings=None, previous=None, **options):
        out = self.root / f"out{next(self._builds)}"
        build_corpus(self.task(settings), out, previous and previous.folder, **options)
        return Corpus(out)

    def read(self, name, content, settings=None):
        """The passages of one file."""
        self.write(f"docs/{name}", content)
        return [passage for passage in self.build(settings).passages()]

    def refusal(self, name, content, settings=None):
        """The one line that names a bad file, which must not stop a good one."""
        self.write("docs/zz-good.txt", "Fine.")
        self.write(f"docs/{name}", content)
        corpus = self.build(settings)
        assert "zz-good.txt" in [passage.doc for passage in corpus.passages()]
        (line,) = corpus.report.skipped
        assert name in line
        return line


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
