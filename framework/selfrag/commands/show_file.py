"""One file's passages, as the model will see them."""

import tempfile
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from selfrag.corpus.chunking.chunker import Chunker
from selfrag.corpus.inputs import Inputs
from selfrag.corpus.readers.formats import SUFFIXES, Reader, suffix_of
from selfrag.corpus.sources import Source, exclusion
from selfrag.domain.plugin import Task
from selfrag.errors import DataError
from selfrag.records import Document, Passage


@dataclass(frozen=True)
class ShownFile:
    """``unread`` counts what was left out, by kind and file. ``problems`` says what a run would warn of."""

    passages: tuple[Passage, ...]
    unread: dict[str, dict[str, int]]
    problems: tuple[str, ...]


def show_file(task: Task, file: str | Path) -> ShownFile:
    """``file`` is a path, or a document's name in the data set, or the end of one. No other file is read."""
    settings, inputs, name = task.settings.documents, Inputs(task), str(file).replace("\\", "/")
    with tempfile.TemporaryDirectory() as scratch:
        reader, notes = Reader(settings, Path(scratch), exclusion(settings)), list[str]()
        if task.data.loader:
            documents = _loaded(inputs.load()[0], name)
        else:
            source, member, notes = _find(inputs, name)
            documents = [each for each in reader.documents(source.location, source.name) if each.id.startswith(member)]
    chunker = Chunker(task.settings.chunking, task.hooks)
    passages = tuple(passage for document in documents for passage in chunker.passages(document))
    if not passages and not reader.unread:
        raise DataError("\n".join(reader.problems) or f"{name} has no text, or is not in its archive. Check the name.")
    return ShownFile(passages, {kind: dict(files) for kind, files in reader.unread.items()}, (*notes, *reader.problems))


def _loaded(documents: list[Document], name: str) -> list[Document]:
    if found := [document for document in documents if name in (document.id, document.title)]:
        return found
    raise DataError(f'The loader gives no document "{name}". {_hint(name, [each.id for each in documents])}')


def _hint(name: str, names: list[str]) -> str:
    close = get_close_matches(name, names[:10_000], n=1, cutoff=0.4)
    return f'Did you mean "{close[0]}"?' if close else "Give its path."


def _find(inputs: Inputs, name: str) -> tuple[Source, str, list[str]]:
    """The source, the id of the member that is meant if it is an archive, and a warning if a run would not read it."""
    listing = inputs.document_files()
    sources, paths = listing.sources, [Path(name).expanduser(), inputs.folder / name]
    path = next((path for path in paths if path.is_file()), None)
    found = [s for s in sources if path and isinstance(s.location, Path) and s.location.resolve() == path.resolve()]
    found = found or [s for s in sources if s.name == name or name.startswith(f"{s.name}/")]
    found = found or [s for s in sources if not path and s.name.endswith(f"/{name}")]
    if len(found) > 1:
        raise DataError(f'"{name}" could be {", ".join(s.name for s in found[:10])}. Give more of its path.')
    if found:
        return found[0], name * name.startswith(f"{found[0].name}/"), []
    if (path or name in listing.ignored) and suffix_of(name) not in SUFFIXES:
        raise DataError(f"{name} is not read, as its type is unknown. Save it as one of {', '.join(SUFFIXES)}.")
    if not path:
        raise DataError(f'There is no file or document "{name}". {_hint(name, [s.name for s in sources])}')
    return Source(path.name, path), "", [f"{name} is not among this data set's documents, so a run will not read it."]
