"""Inline marks that bear meaning, as plain text: exponents, note marks, formulas and symbol fonts."""

import re
from html.entities import html5

# Readers put these noncharacters around raised and lowered text, whose meaning depends on what stands before it.
RAISED, LOWERED, END = "\ufdd2", "\ufdd3", "\ufdd4"
_MARKED = re.compile(f"([{RAISED}{LOWERED}])([^{RAISED}{LOWERED}{END}]*){END}")
_SPLIT_MARK = re.compile(f"([{RAISED}{LOWERED}])(?:[^{RAISED}{LOWERED}{END}]*+{END}\\1)+")
_TAKES_NO_POWER = re.compile(r"(?:^|[\s.,;:!?%\"”’\]]|[^\W\d]{4}|[$€£¥] ?[\d.,]+|\b(?:19|20)\d\d)$")
_COMMANDS = {"cdot": "·", "infty": "∞", "neq": "≠", "sqrt": "√", "to": "→", "circ": "°", "ldots": "…", "quad": " "}
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle|text\w*|math\w+|operatorname)\b|\\(?=[ ,;%$&_#])")
# Adobe's Symbol encoding from 0x20 and from 0xA1, and the ticks and bullets of Wingdings.
_SYMBOL = dict(
    enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x20)
) | dict(enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…||↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA1))
_WINGDINGS = dict(zip(b"\xfb\xfc\xfd\xfe\xa8\x6f\xdf\xe0\xe8\xa7\x6c\x6e\xd8", "✗✓☒☑☐☐←→→••••", strict=True))
SYMBOL_FONTS = {"symbol": _SYMBOL, "wingdings": _WINGDINGS}


def plain(text: str) -> str:
    """One line, with "10^6" for a power, "$250 [1]" for a note's mark, and "H2O"."""
    if END in text:
        text = re.sub(f"[{RAISED}{LOWERED}{END}]", "", _MARKED.sub(_unmarked, join_marks(text)))
    return " ".join(text.split())


def join_marks(text: str) -> str:
    """Files often split one raised or lowered text into several."""
    return _SPLIT_MARK.sub(lambda run: run[0].replace(END + run[1], ""), text) if END in text else text


def _unmarked(match: re.Match[str]) -> str:
    mark, before = match[2].strip(), match.string[max(match.start() - 16, 0) : match.start()]
    after = " " * match[2].endswith(" ")
    if match[1] == LOWERED:
        return "_" * (before[-1:].isdigit() and mark[:1].isdigit()) + match[2]
    if not any(map(str.isalnum, mark)) or re.fullmatch(r"st|nd|rd|th|è?re|er|è?me|TM|SM|\[.*\]", mark):
        return " " * mark.startswith("[") + match[2]
    if mark in ("2", "3") and re.search(r"(?<![^\W\d])(?:[kcdm]?m|ft|in|yd|mi|/s)$", before):
        return "²³"[mark == "3"] + after
    if _TAKES_NO_POWER.search(before):
        return f" [{mark}]{after}"
    return (f"^{mark}" if re.fullmatch(r"[-−–+]?[\w.]+[-−+]?", mark) else f"^({mark})") + after


def note(text: str) -> str:
    """A footnote's text, as it stands in the place of its mark."""
    return f" ({text})" if (text := plain(text)) else ""


def symbols(text: str, font: str) -> str:
    """What characters look like in one of ``SYMBOL_FONTS``. Files store them as they are, or above U+F000."""
    return "".join(SYMBOL_FONTS[font].get(ord(char) & ~0xF000, char) for char in text)


def formula(latex: str) -> str:
    """LaTeX as it would be typed in a sentence."""
    text = re.sub(r"([\^_])\{(-?\w+)\}", r"\1\2", _LAYOUT.sub("", latex))
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)", text)
    text = re.sub(r"(\^|_|\\sqrt)\{([^{}]*)\}", r"\1(\2)", text)
    text = re.sub(r"\\([A-Za-z]+) ?", lambda m: _COMMANDS.get(m[1]) or html5.get(f"{m[1]};", f"{m[1]} "), text)
    return text.replace("}{", ")/(" if "frac" in text else " ").translate({ord("{"): "(", ord("}"): ")"}).strip()
