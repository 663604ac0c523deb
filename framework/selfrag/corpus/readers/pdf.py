"""The text layer of a PDF, page by page."""

import re
from contextlib import closing

import pypdfium2 as pdfium

from selfrag.corpus.chunking.sections import one_line
from selfrag.corpus.readers.outline import literal, title_from_name
from selfrag.errors import DataError
from selfrag.progress import warn
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_NO_TITLE = re.compile(r"^(\(?(untitled|anonymous|unspecified)\)?|microsoft \w+ - .*|.*\.[a-z]{3,4})$", re.IGNORECASE)
_OCR = "Run it through an OCR tool, such as ocrmypdf."


def read_pdf(raw: bytes, name: str, limits: DocumentSettings) -> Document:
    texts, scans, size = [], [], 0
    try:
        with closing(pdfium.PdfDocument(raw)) as pdf:
            title = one_line(pdf.get_metadata_value("Title"))
            for index in range(len(pdf)):
                with closing(pdf[index]) as page, closing(page.get_textpage()) as layer:
                    texts.append(_paragraphs(layer.get_text_range()))
                    if not texts[-1] and next(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]), None):
                        scans.append(str(index + 1))
                size += len(texts[-1])
                if size > limits.max_expanded_mb * 1e6:
                    raise DataError(f"{name} expands past the limit of {limits.max_expanded_mb:g} MB. Split it.")
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise DataError(f"{name} is encrypted. Save a copy with no password.") from error
        raise DataError(f"{name} is not a readable PDF. Export it again.") from error
    if scans and not size:
        raise DataError(f"{name} is a scan with no text, and needs OCR. {_OCR}")
    if scans:
        warn(f"{name}: these pages have only images, and need OCR to be found: {', '.join(scans[:20])}. {_OCR}")
    title = title if title and not _NO_TITLE.match(title) else title_from_name(name)
    return Document(name, "".join(f"{text}\f" for text in texts), title)


def _paragraphs(text: str) -> str:
    """A PDF marks no paragraphs: a line well short of the page's width is taken to end one."""
    # PDFium writes a hyphen that breaks a word at a line's end as U+FFFE or U+0002.
    lines = [one_line(line) for line in re.sub("[\x02\ufffe]\\s*", "", text).translate(_LIGATURES).splitlines()]
    width = max(map(len, lines), default=0)
    ends = [len(a) < 0.6 * width and not b[:1].islower() for a, b in zip(lines, [*lines[1:], ""], strict=False)]
    return literal("".join(line + ("\n\n" if end else "\n") for line, end in zip(lines, ends, strict=True)).strip())
