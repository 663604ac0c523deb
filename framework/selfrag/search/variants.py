"""Other spellings of a text's words, which are indexed beside a passage and searched for beside a query.

They are made here and not by an analyser, so that every back end holds the same terms. Raise ``VERSION`` when a rule
changes: that rebuilds the indexes that hold variants.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, filterfalse

VERSION = 1
_MAX_CHARACTERS = 200  # a longer run without spaces is a key, an image or unspaced prose

_PLAIN = re.compile(r"[(\"]?(?:[A-Z]?[a-z]+|[A-Z]+|\d+)[.,:;?!)\"]*", re.ASCII)  # most runs, which have no variant
_COMPOUND = re.compile(r"[^\W_]+(?:(?:[-_.\u2010\u2011]|['’](?![sS]\b))[^\W_]+)*")
_PART = re.compile(r"[^\W_]+")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
# "ERR42", "50mg" and "v2" are two words. "S3", "EC2" and "H1N1" are one.
_NUMBERED = re.compile(r"([^\W\d]{3,}|[vV])(\d+)|(\d+)([^\W\d]{2,})")
_DOTTED_NUMBER = re.compile(r"\d+(?:\.\d+)+")
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!\d)")
_POWER = re.compile(r"(\d+)⁻?([⁰¹²³⁴-⁹]+)")
_SIGNED = re.compile(r"\b([A-Za-z])(\+\+|#)(?!\w)")
_SIGNS = {"++": "plusplus", "#": "sharp"}
_TRANSLITERATION = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe", "μ": "u"})

# British spellings, each with the American one.
_BRITISH = [
    (r"(?<=[a-z]{3})(?<![ao])is(e[sdr]?|ers|ing|able|ations?|ational)$", r"iz\1"),
    (r"(?<=[a-z]{2}l)ys(e[dr]?|ers|ing)$", r"yz\1"),
    (r"(arm|behavi|col|endeav|fav|flav|harb|hon|hum|lab|neighb|od|parl|rig|rum|sav|tum|vap|vig)our", r"\1or"),
    (r"(calib|cent|fib|lit|met|theat)re(s?)$", r"\1er\2"),
    (r"(def|lic|off|pret)enc(e[sd]?|ing)$", r"\1ens\2"),
    (r"(anal|catal|dial)ogue(s?)$", r"\1og\2"),
    (r"(dial|fuel|signal|total|label|model|travel|cancel|channel|counsel|tunnel)l(ed|ing|[eo]rs?)$", r"\1\2"),
    (r"ae(?=m[aio]|sth|di|col|tiol|sar)", "e"),
    (r"^oe(?=dem|so|str)|(?<=^f)oe(?=t)|(?<=rrh)oe|(?<=pn)oe|(?<=^c)oe(?=liac)", "e"),
    (r"^(enrol|fulfil|instal)(ments?|s|)$", r"\1l\2"),
    (r"^(judg|acknowledg|ag)e(ments?|ing)$", r"\1\2"),
    (r"^programme(s?)$", r"program\1"),
    (r"^practis", "practic"),
    (r"^aluminium", "aluminum"),
    (r"^artefact", "artifact"),
    (r"^cheque", "check"),
    (r"^grey(?!h)", "gray"),
    (r"^jewellery", "jewelry"),
    (r"^mould", "mold"),
    (r"^tyre", "tire"),
    (r"sulph", "sulf"),
]
_RULES = [(re.compile(pattern), american) for pattern, american in _BRITISH]
_ANY_RULE = re.compile("|".join(pattern for pattern, _ in _BRITISH))
# Each rule needs one of these. Most words have none, and one search for them is ten times as quick as the rules.
_MAY_BE_BRITISH = re.compile(r"[iy]s[aei]|ou[rl]|[bty]re|enc|gue|que|[ae]ll|ae|oe|ge[im]|mme|ium|efa|ey|lph|ol|fil|tal")


def variants(text: str, *, british: bool) -> list[str]:
    """Each once, in order: "wifi" for "Wi-Fi", "max Retry Count" for "maxRetryCount", "color" for "colour"."""
    runs = [run for run in text.split() if len(run) <= _MAX_CHARACTERS]
    return list(dict.fromkeys(chain.from_iterable(map(_in_english if british else _in_any_language, runs))))


@lru_cache(maxsize=1 << 16)
def american(word: str) -> str:
    """A lower-case word as Americans spell it."""
    for pattern, replacement in _RULES if _MAY_BE_BRITISH.search(word) and _ANY_RULE.search(word) else ():
        word = pattern.sub(replacement, word)
    return word


@lru_cache(maxsize=1 << 16)
def _in_english(run: str) -> tuple[str, ...]:
    spellings = tuple(_spellings(run))
    words = _PART.findall(" ".join((run, *spellings)).lower())
    return spellings + tuple(other for word in words if (other := american(word)) != word)


@lru_cache(maxsize=1 << 16)
def _in_any_language(run: str) -> tuple[str, ...]:
    return tuple(_spellings(run))


def _spellings(run: str) -> Iterator[str]:
    """``run`` has no spaces."""
    if _PLAIN.fullmatch(run):
        return
    if not run.isascii():  # normalising makes 106 of 10⁶
        yield from (f"{base} {unicodedata.normalize('NFKC', power)}" for base, power in _POWER.findall(run))
        run = unicodedata.normalize("NFKC", run)
    yield from [letter + _SIGNS[sign] for letter, sign in _SIGNED.findall(run)]
    yield from [number.replace(",", "") for number in _THOUSANDS.findall(run)]
    yield from [number.replace(".", "p") for number in _DOTTED_NUMBER.findall(run)]  # one word, and not 123
    for compound in _COMPOUND.findall(run):
        parts = _PART.findall(compound)
        if len(parts) > 1 and not _DOTTED_NUMBER.search(compound) and not (joined := "".join(parts)).isdigit():
            yield joined
            if len(parts) == 3 and (start := parts[0] + parts[1]).isalpha():  # "Wi-Fi-enabled"
                yield start
        for part in filterfalse(_PLAIN.fullmatch, parts):
            if numbered := _NUMBERED.fullmatch(part):
                yield " ".join(filter(None, numbered.groups()))
            if (split := _CASE_CHANGE.sub(" ", part)) != part:
                yield split
            if not part.isascii() and (plain := part.lower().translate(_TRANSLITERATION)) != part.lower():
                yield plain
