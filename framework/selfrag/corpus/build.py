"""The corpus stage: from a data set to a folder of passages and split questions."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from selfrag.corpus.chunking.chunker import Chunker
from selfrag.corpus.incremental import LEDGER, IncrementalBuild, digest_of
from selfrag.corpus.inputs import Inputs, reader_versions
from selfrag.corpus.readers.formats import SUFFIXES, Reader, Unread, unknown_kind
from selfrag.corpus.snapshot import FORMAT, GLOSSARY, PASSAGES, QUESTIONS, REPORT, SUMMARY, Corpus, CorpusReport
from selfrag.corpus.sources import Listing, exclusion
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, RunError
from selfrag.files import read_rows, write_json, write_rows
from selfrag.progress import note, track, warn
from selfrag.records import SPLITS, Passage
from selfrag.settings.schema import DocumentSettings

__all__ = ["CorpusReport", "build_corpus", "describe_unread", "source_fingerprint"]

_SHOWN = 20


def source_fingerprint(task: Task, readers: Sequence[str] = ()) -> str:
    """Changes when any input of the corpus stage does, except the content of a team's existing index."""
    return Inputs(task).fingerprint(readers or reader_versions())


def build_corpus(
    task: Task, out: Path, previous: Path | None = None, *, passages: Iterable[Passage] | None = None
) -> CorpusReport:
    """Write the corpus into ``out``, for ``snapshot.Corpus`` to read.

    ``previous`` is an earlier ``out``, or ``out`` itself: what has not changed since is copied from it, and the result
    is that of a fresh build. ``passages``, from a team's own index, take the place of documents and chunking.
    """
    scratch = out / ".building"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        report = _build(task, scratch, previous, passages)
        (out / SUMMARY).unlink(missing_ok=True)
        for name in (PASSAGES, LEDGER, QUESTIONS, GLOSSARY, REPORT, SUMMARY):
            (scratch / name).replace(out / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return report


def _build(task: Task, folder: Path, previous: Path | None, passages: Iterable[Passage] | None) -> CorpusReport:
    from selfrag.corpus.questions.prepare import prepare_questions

    inputs = Inputs(task)
    # Questions come first: an error in their file should not wait for the chunking.
    documents, questions = inputs.load() if task.data.loader else (None, inputs.questions(folder))
    skipped: list[str] = []
    unread: Unread = defaultdict(Counter)
    with ExitStack() as stack:
        build = IncrementalBuild(folder, previous, inputs.recipe, Chunker(task.settings.chunking, task.hooks), stack)
        if passages is not None:
            build.add_passages(track(passages, "reading the index"))
        elif documents is not None:
            for document in track(documents, "chunking"):
                build.add(document, "")
        else:
            listing = inputs.document_files(folder.parent)
            skipped = _add_files(listing, build, task.settings.documents, folder, unread, _unread_of(previous))
        removed = build.removed()
    left_out = {kind: dict(sorted(files.items())) for kind, files in sorted(unread.items())}
    if not build.passages:
        fix = "Check index.existing." if passages is not None else f"selfrag reads {', '.join(SUFFIXES)} files."
        causes = "".join(f"\n  {line}" for line in (*skipped[:_SHOWN], *describe_unread(left_out)))
        raise DataError(f'The data set "{task.data_name}" has no document with any text. {fix}{causes}')
    for line in skipped[:_SHOWN]:
        warn(line)
    if len(skipped) > _SHOWN:
        warn(f"{len(skipped) - _SHOWN} more files could not be read; {REPORT}, in the corpus folder, names them all.")
    if left_out:
        counts_by_kind = (f"{kind}: {sum(files.values()):,}" for kind, files in left_out.items())
        note(f'Not read: {"; ".join(counts_by_kind)}. "selfrag check" names the files.')

    prepared = prepare_questions(
        questions, lambda: (Passage(**row) for row in read_rows(folder / PASSAGES)), task.settings
    )
    counts: dict[str, int] = {
        split: sum(question.split == split for question in prepared.questions) for split in SPLITS
    }
    problems = tuple(skipped), tuple(prepared.unresolved), tuple(prepared.overlap)
    report = CorpusReport(build.documents, build.passages, build.changed, removed, counts, *problems, left_out)
    write_rows(folder / QUESTIONS, prepared.questions)
    write_json(folder / GLOSSARY, build.glossary())
    write_json(folder / REPORT, report)
    digests = {"digest": PASSAGES, "questions_digest": QUESTIONS, "ledger": LEDGER}
    write_json(
        folder / SUMMARY, {"format": FORMAT.version, **{key: digest_of(folder / name) for key, name in digests.items()}}
    )
    return report


def describe_unread(unread: Mapping[str, Mapping[str, int]], shown: int = 5) -> list[str]:
    """A line for each kind, with the files that have most of it."""
    lines = []
    for kind, files in unread.items():
        most = [name + f" ({count:,})" * (count > 1) for name, count in Counter(files).most_common(shown)]
        more = f" and {len(files) - shown:,} more files" * (len(files) > shown)
        lines.append(f"{kind}: {sum(files.values()):,}, in {', '.join(most)}{more}")
    return lines


def _unread_of(previous: Path | None) -> Mapping[str, list[tuple[str, str, int]]]:
    """What an earlier build left out of each source, which holds for as long as the source is copied from it."""
    by_source = defaultdict(list)
    with suppress(RunError, OSError, ValueError, KeyError):
        for kind, files in Corpus(previous).report.unread.items() if previous else ():
            for name, count in files.items():
                by_source[re.sub(r"(?i)(?<=\.zip)/.*", "", name)].append((kind, name, count))
    return by_source


def _add_files(
    listing: Listing,
    build: IncrementalBuild,
    settings: DocumentSettings,
    scratch: Path,
    unread: Unread,
    earlier: Mapping[str, list[tuple[str, str, int]]],
) -> list[str]:
    """Add every file's documents, count in ``unread`` what is left out, and return a line for each bad file."""
    skipped, excluded = list(listing.problems), exclusion(settings)
    for name in listing.ignored:
        unread[unknown_kind(name)][name] = 1
    for name in listing.left:
        unread["question files (to read one as an FAQ too, add it to documents)"][name] = 1
    names: set[str] = set()
    for source in track(listing.sources, "reading documents"):
        digest = source.digest(settings)
        # Two splits of one Hub set share a name, and neither may be copied for the other.
        key = source.name if source.name not in names else f"{source.name} {digest}"
        names.add(source.name)
        if build.copy_source(key, digest):
            for kind, name, count in earlier.get(source.name, ()):
                unread[kind][name] = count
            continue
        reader = Reader(settings, scratch, excluded)
        clashes = sum(not build.add(document, key) for document in reader.documents(source.location, source.name))
        if clashes:
            note(f'{source.name}: {clashes:,} ids were taken. Exact copies are dropped; the others end in "~2" and up.')
        elif not reader.problems:
            build.record_source(key, digest)
        skipped += reader.problems
        for kind, files in reader.unread.items():
            unread[kind].update(files)
    return skipped
