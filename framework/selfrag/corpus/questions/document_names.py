"""Fuzzy matching of the document names in a question file (path, URL or title) to document ids."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self
from urllib.parse import unquote

from selfrag.corpus.tables.reader import TABLE_SUFFIXES
from selfrag.records import Passage

_EXTENSION = re.compile(r"\.(md|markdown|mdx|txt|text|rst|x?html?|pdf|docx?|jsonl?|csv|tsv|parquet|aspx|php)$")
_SCHEME = re.compile(r"^[a-z][a-z0-9+]*://(www\.)?")
_ROUGH_PATH, _URL, _PATH, _ID = range(4)

Rank = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class _Name:
    path: str
    folders: tuple[str, ...]
    stem: str
    extension: str

    @classmethod
    def parse(cls, text: str) -> Self:
        folded = _SCHEME.sub("", unicodedata.normalize("NFKC", unquote(text)).casefold().strip(" \"'<>"))
        *folders, file = [part for part in re.split(r"[\\/]", folded) if part not in ("", ".", "..")] or [""]
        suffix = _EXTENSION.search(file)
        extension = suffix[0] if suffix else ""
        stem = _spelling(file.removesuffix(extension))
        return cls("/".join((*folders, file)), tuple(map(_spelling, folders)), stem, extension)


_Document = tuple[str, _Name]


class _Namesakes:
    """The documents that share a file name, such as every ``index.md``, indexed by their paths and folders."""

    def __init__(self) -> None:
        self._all: list[_Document] = []
        self._by_path: dict[str, list[_Document]] = defaultdict(list)
        self._by_folder: dict[str | None, list[_Document]] = defaultdict(list)

    def add(self, doc: str, path: _Name) -> None:
        self._all.append(entry := (doc, path))
        self._by_path[path.path].append(entry)
        for folder in set[str | None](path.folders) or {None}:
            self._by_folder[folder].append(entry)

    def ranked(self, given: _Name) -> Iterator[tuple[str, Rank]]:
        """Documents with their ranks, among them all that fit best. The rarest of the given folders is tried first."""
        if given.path in self._by_path or not given.folders:
            yield from ((doc, _path_rank(given, path)) for doc, path in self._by_path.get(given.path, self._all))
            return
        folders = sorted(set(given.folders), key=lambda folder: len(self._by_folder.get(folder, ())))
        most_shared = 0
        for tried, folder in enumerate([*folders, None]):
            if most_shared > len(folders) - tried:  # no document that is still unseen shares as many folders
                return
            for doc, path in self._by_folder.get(folder, ()):
                if rank := _path_rank(given, path):
                    most_shared = max(most_shared, rank[1])
                    yield doc, rank


def match_documents(names: Iterable[str], passages: Iterable[Passage]) -> dict[str, list[str]]:
    """For each name, the sorted ids of the documents that fit it best: one, none, or several if it is ambiguous."""
    best: dict[str, tuple[Rank, set[str]]] = {name: ((), set()) for name in names}
    by_path: dict[str, list[tuple[str, _Name, bool]]] = defaultdict(list)
    by_title: dict[str, list[str]] = defaultdict(list)
    namesakes: dict[str, _Namesakes] = {}
    for name in best:
        by_title[_spelling(name)].append(name)
        # A link's "#section" or "?query" may belong to the id, so the whole name ranks first.
        for form in dict.fromkeys((name, re.sub(r"[#?].*", "", name))):
            parsed = _Name.parse(form)
            by_path[parsed.path].append((name, parsed, form == name))
            namesakes[parsed.stem] = _Namesakes()

    def offer(name: str, doc: str, rank: Rank) -> None:
        if rank > best[name][0]:
            best[name] = rank, {doc}
        elif rank and rank == best[name][0]:
            best[name][1].add(doc)

    last = None
    for passage in passages if best else ():
        if last == (last := passage.doc):
            continue
        if passage.doc in best:
            offer(passage.doc, passage.doc, (True, _ID))
        path = _Name.parse(passage.doc)
        if path.stem and path.stem in namesakes:
            namesakes[path.stem].add(passage.doc, path)
        for name, _, whole in by_path.get(_Name.parse(passage.url).path, ()) if passage.url else ():
            offer(name, passage.doc, (whole, _URL))
        for name in by_title.get(title, ()) if (title := _spelling(passage.title)) else ():
            # As good as a bare file name: if the two point to different documents, the name is ambiguous.
            offer(name, passage.doc, (True, _ROUGH_PATH, 0, False, False))
    for name, given, whole in chain.from_iterable(by_path.values()):
        for doc, rank in namesakes[given.stem].ranked(given):
            offer(name, doc, (whole, *rank))
    return {name: sorted(docs) for name, (_, docs) in best.items()}


def match_keys(*paths: str, title: str) -> set[str]:
    """A name can only fit a document with which it shares one of these."""
    return {_spelling(title), *(_Name.parse(path).stem for path in paths)}


def name_problem(what: str, name: str, docs: list[str]) -> str:
    """Why a name that fits ``docs`` means no single document; empty if it does."""
    if not docs and name.lower().endswith(TABLE_SUFFIXES):
        return f'its {what} "{name}" is not in the corpus. Each row of a table is a document: give its id or title.'
    if not docs:
        return f'its {what} "{name}" is not in the corpus. Give the path below the documents folder, or the title.'
    if len(docs) > 1:
        listed = ", ".join(docs[:3]) + (", …" if len(docs) > 3 else "")
        return f'its {what} "{name}" is ambiguous: it fits {len(docs)} documents ({listed}). Give the whole path.'
    return ""


def _path_rank(given: _Name, real: _Name) -> Rank:
    """Empty where the folders contradict each other: ``a/x.md`` never means ``b/x.md``."""
    if given.path == real.path:
        return (_PATH,)
    rest = iter(given.folders)
    contained = all(folder in rest for folder in real.folders)
    if given.folders and given.folders[-1] not in real.folders and not contained:
        return ()
    shared = len(set(given.folders) & set(real.folders))
    return _ROUGH_PATH, shared, contained, bool(given.extension) and given.extension == real.extension


def _spelling(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+[+#]*", unicodedata.normalize("NFKC", text).casefold()))
