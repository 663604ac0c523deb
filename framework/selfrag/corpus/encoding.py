"""Decode users' files to text."""

import codecs
import re
import unicodedata
from contextlib import suppress

from selfrag.errors import DataError
from selfrag.progress import warn

_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# What Western text does not have: a sign or a capital inside a word, three odd characters in a row, or a rare letter.
_NOT_WESTERN = re.compile(
    r"[^\W\d][^\0-\x7fÀ-ÿœšž’‘´“”»–—…·°®™²³\xa0\xad][^\W\d]|[a-z][À-ÖØ-ÞŠŽŒ]|[À-ÿ]{4}|[\ufffdƒˆ¹ðþýÐÞÝ]|[a-z][‚„…][a-z]"
)
_SURE = 0.2


def decode_text(raw: bytes, name: str, encoding: str = "") -> str:
    """Decode ``raw`` to NFC text with ``\\n`` line ends and no byte-order mark. ``name`` leads any message.

    ``encoding`` is for what is not Unicode. Without it, a warning names the guess. Binary data raises ``DataError``.
    """
    text = raw.decode("utf-8", errors="surrogateescape")
    strays = 0 if text.isascii() else len(_STRAY_BYTE.findall(text))
    if "\0" in text[:4096].rstrip("\0") or 2 * strays > len(text) - len(text.encode("ascii", errors="ignore")):
        text = _decode_other(raw, name, encoding, is_utf8=not strays)
    elif strays:  # UTF-8, into which a Windows program pasted a few characters
        text = _STRAY_BYTE.sub(lambda m: bytes([ord(m[0]) - 0xDC00]).decode("cp1252", errors="replace"), text)
    # Fixed-width exports pad their fields with NUL. Binary data has the other control characters too.
    text = text.removesuffix("\x1a")
    if "\0" in text and (len(_CONTROL.findall(text)) * 100 > len(text) or text.count("\0") * 4 > len(text)):
        raise DataError(f"{name} holds binary data, not text. Check its extension, or save it as UTF-8 text.")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "").replace("\0", ""))


def _decode_other(raw: bytes, name: str, stated: str, is_utf8: bool) -> str:
    import chardet

    guess = chardet.detect(raw)
    encoding = codecs.lookup(guess["encoding"] or "cp1252").name
    if encoding.startswith(("utf-16", "utf-32")):
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError as error:
            raise DataError(f"{name} is broken {encoding.upper()} at byte {error.start}. Save it as UTF-8.") from None
    if is_utf8:
        return raw.decode()
    with suppress(LookupError, UnicodeError):
        if not (stated := codecs.lookup(stated).name).startswith("utf"):
            return raw.decode("cp1252" if stated in ("iso8859-1", "ascii") else stated)
    # A few accents are too little for statistics, and are most often Windows's.
    if guess["confidence"] < _SURE and not _NOT_WESTERN.search(raw.decode("cp1252", errors="replace")):
        encoding = "cp1252"
    if b"\0" not in raw:
        warn(f'{name} is not UTF-8, and was read as {encoding}. If that is wrong, set documents.encoding = "NAME".')
    return raw.removeprefix(codecs.BOM_UTF8).decode(encoding, errors="replace")
