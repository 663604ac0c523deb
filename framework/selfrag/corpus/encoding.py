"""Decode users' files to text, detecting their encoding."""

import codecs
import re
import unicodedata

from selfrag.errors import DataError

# UTF-32's little-endian byte-order mark starts with UTF-16's, so it goes first.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LATIN = ("cp1252", "mac_roman", "cp850", "cp1250")
_OTHER = ("cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "euc_jp", "cp949", "gb18030")
_SAMPLE = 200_000
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_SIGNS_IN_WORDS = "’‘´“”„«»–—…·°µ®™×\xa0\xad"


def decode_text(raw: bytes, name: str) -> str:
    """Decode ``raw`` to NFC text with ``\\n`` line ends and no byte-order mark. ``name`` leads any error.

    Unicode encodings are recognised exactly; a legacy one is a best guess. Binary data raises ``DataError``.
    """
    if wide := _wide_encoding(raw):
        try:
            text = raw.decode(wide)
        except UnicodeDecodeError as error:
            raise DataError(f"{name} is broken {wide.upper()} at byte {error.start}. Save it again as UTF-8.") from None
    else:
        text = _decode_narrow(raw.removeprefix(codecs.BOM_UTF8))
    text = text.removesuffix("\x1a")  # the end-of-file mark of DOS
    if "\0" in text:
        # Fixed-width exports pad their fields with NUL. Binary data has the other control characters too.
        if len(_CONTROL.findall(text, 0, _SAMPLE)) * 100 > min(len(text), _SAMPLE) or text.count("\0") * 4 > len(text):
            raise DataError(f"{name} holds binary data, not text. Check its extension, or save it as UTF-8 text.")
        text = text.replace("\0", "")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", ""))


def _wide_encoding(raw: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if raw.startswith(bom):
            return encoding
    # With no mark, the zero bytes of spaces, digits and Latin letters fall at regular places.
    head = raw[:4096]
    if b"\0" not in head.rstrip(b"\0") or len(raw) % 2:
        return None
    zeros = [head[start::4].count(0) / max(len(head[start::4]), 1) for start in range(4)]
    if zeros[3] == 1 and zeros[2] > 0.8:
        return "utf-32-le"
    if zeros[0] == 1 and zeros[1] > 0.8:
        return "utf-32-be"
    even, odd = zeros[0] + zeros[2], zeros[1] + zeros[3]
    if odd > max(0.1, 5 * even):
        return "utf-16-le"
    return "utf-16-be" if even > max(0.1, 5 * odd) else None


def _decode_narrow(raw: bytes) -> str:
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        text = raw.decode("utf-8", errors="surrogateescape")
    strays = len(_STRAY_BYTE.findall(text))
    if len(text) - len(text.encode("ascii", errors="ignore")) >= 2 * strays:
        # UTF-8, into which a Windows program pasted a few characters.
        return _STRAY_BYTE.sub(lambda m: bytes([ord(m[0]) - 0xDC00]).decode("cp1252", errors="replace"), text)
    return raw.decode(_legacy_encoding(raw), errors="replace")


def _legacy_encoding(raw: bytes) -> str:
    sample = b"\n".join(line for line in raw.splitlines() if not line.isascii())[:_SAMPLE]
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    # Statistical detectors misjudge a few accents among ASCII, so they get only the scripts with no ASCII letters.
    if b"\0" not in sample and 2 * sum(run for run in runs if run > 2) > sum(runs):
        from charset_normalizer import from_bytes

        if best := from_bytes(raw, cp_isolation=[*_OTHER, "big5"]).best():
            return best.encoding
    return min(_LATIN, key=lambda encoding: _implausibility(sample.decode(encoding, errors="replace")))


def _implausibility(text: str) -> int:
    """Count the signs of a wrong encoding, such as a symbol or a capital inside a word."""
    count = 0
    for match in re.finditer(r"[^\x00-\x7f]", text):
        char, before, after = match[0], text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        if char in "\ufffdƒˆ" or "\u2500" <= char <= "\u25ff":
            count += 1
        elif char.isalpha():
            count += char.isupper() and before.islower()
        elif before.isalpha():
            count += char in "‚„" or (after.isalpha() and char not in _SIGNS_IN_WORDS)
    return count
