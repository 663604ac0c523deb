"""CPU time and peak memory of building a corpus, from copies of a folder's Markdown files or from generated PDFs.

    python benchmarks/reading.py --markdown FOLDER --files 2000
    python benchmarks/reading.py --pages 500 [--files 10]

Each PDF has ``--pages`` pages, with a running header, a heading, 40 lines of text, a ruled table and a page number.
"""

import argparse
import random
import resource
import shutil
import tempfile
import time
from itertools import cycle
from pathlib import Path

from selfrag.corpus.build import build_corpus
from selfrag.domain.plugin import Domain

WORDS = ["pump", "valve", "is", "the", "checked", "before", "each", "shift", "and", "drained", "when", "oil", "runs"]


def page(number: int, rng: random.Random) -> str:
    lines = [(9, 50, 765, "Service manual"), (16, 50, 720, f"Part {number}"), (9, 300, 30, f"Page {number}")]
    lines += [(10, 50, 695 - 13 * n, " ".join(rng.choices(WORDS, k=18)).capitalize() + ".") for n in range(40)]
    lines += [(10, 50 + 120 * x, 150 - 18 * y, f"{rng.choice(WORDS)} {y}") for y in range(4) for x in range(4)]
    rules = "".join(f"45 {163 - 18 * y} m 520 {163 - 18 * y} l S\n" for y in range(5))
    return rules + "".join(f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n" for size, x, y, text in lines)


def pdf(pages: int, rng: random.Random) -> bytes:
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(pages))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {pages}/MediaBox[0 0 612 792]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for n in range(pages):
        stream = page(n + 1, rng)
        objects.append(f"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{n} 0 obj\n{value}\nendobj\n" for n, value in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markdown", type=Path, help="its first 2,000 files are copied in turn")
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--pages", type=int, default=500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (documents := Path(name) / "documents").mkdir()
        (Path(name) / "domain.toml").write_text('name = "reading"\n[data.main]\ndocuments = "documents"\n')
        sources = cycle(sorted(arguments.markdown.rglob("*.md"))[:2000]) if arguments.markdown else None
        for number in range(arguments.files):
            if sources:
                shutil.copyfile(next(sources), documents / f"{number}.md")
            else:
                (documents / f"{number}.pdf").write_bytes(pdf(arguments.pages, random.Random(number)))
        task = Domain.read(Path(name)).task(profile="laptop")
        import spacy  # noqa: F401 (its import is not reading)

        start = time.process_time()
        report = build_corpus(task, Path(name) / "out")
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{report.documents:,} documents, {report.passages:,} passages: {seconds:.1f} CPU seconds, {peak:.0f} MB")
