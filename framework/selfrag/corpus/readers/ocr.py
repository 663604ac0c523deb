"""Scans, through RapidOCR, whose models come in its package."""

import io
from functools import cache
from importlib.util import find_spec
from statistics import median
from typing import Any

from selfrag.corpus.readers.layout import add_pages
from selfrag.corpus.readers.outline import PICTURES, Outline
from selfrag.corpus.readers.page import Page, Span
from selfrag.errors import DataError, require
from selfrag.settings.schema import DocumentSettings

ADVICE = 'In the selfrag checkout, run: pip install ".[ocr]", and leave documents.ocr on.'
_SMALLEST_SCAN = 500  # pixels on its longer side: a smaller picture is an icon or a logo


def is_on(settings: DocumentSettings) -> bool:
    return settings.ocr and find_spec("rapidocr") is not None


def read_image(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    from PIL import Image, ImageOps, ImageSequence

    outline = Outline(name, limits)
    try:
        image = Image.open(io.BytesIO(raw))
    except OSError as error:
        raise DataError(f"{name} is damaged, or not a picture. Save it again, or exclude it.") from error
    with image:
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        scans = (ImageOps.exif_transpose(frame) for frame in frames if max(frame.size) >= _SMALLEST_SCAN)
        pages = list(map(read_picture, scans))
    if any(page.spans for page in pages):
        add_pages(pages, outline)
    else:
        outline.unread[PICTURES] += 1
    return outline


def read_picture(image: Any) -> Page:
    found = _engine()(image.convert("RGB"))
    spans = [
        Span(text.strip(), box[:, 0].min(), box[:, 0].max(), -box[:, 1].mean(), 0.8 * (box[3, 1] - box[0, 1]))
        for text, box in (zip(found.txts, found.boxes.astype(float), strict=True) if found.txts else ())
    ]
    scale = 10 / even_out(spans)  # from pixels to the points of 10-point type
    for span in spans:
        span.left, span.right = span.left * scale + 2, span.right * scale - 2
        span.y, span.size = span.y * scale, round(span.size * scale)
    return Page(spans, -image.height * scale, 0)


def even_out(spans: list[Span]) -> float:
    """A line's height depends on its letters, so only a much taller one is in larger type. Returns the usual size."""
    usual = max(median([span.size for span in spans] or [1]), 1)
    for span in spans:
        span.size = 1.5 * usual if span.size > 1.4 * usual else usual
    return usual


@cache
def _engine() -> Any:
    return require("rapidocr", "ocr").RapidOCR(params={"Global.log_level": "error"})
