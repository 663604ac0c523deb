"""The support plugin: a loader for E-Manual, customers' words in the manual's terms, and checks on instructions."""

import hashlib
import itertools
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from selfrag import Document, Question

# The loader. Each section of a manual is a document.

CHAPTERS = (
    "Quick Guides",
    "Connections",
    "Remote Control and Peripherals",
    "Smart Features",
    "TV Viewing",
    "Picture and Sound",
    "System and Support",
    "Troubleshooting",
    "Precautions and Notes",
    "Accessibility Guidance",
)


def load_e_manual(folder: Path) -> tuple[list[Document], list[Question]]:
    """The questions are all on the TV. The phone's manual is there for search to be misled by."""
    television = list(_sections(folder / "smart_tv_remote_manual_corpus.json", "tv"))
    phone = list(_sections(folder / "s10_manual_corpus.json", "phone"))
    pairs = {section.id: _word_pairs(section.text) for section in television}
    records = list(_records(folder / "smart_remote_QA.zip"))
    golds = [_gold_section(record, television, pairs) for record in records]
    splits = _splits([record["Question"] for record in records], [section.title for section in golds])
    questions = []
    for number, (record, section, split) in enumerate(zip(records, golds, splits, strict=True), 1):
        answer = record["Answer"]
        sentences = re.split(r"(?<=[.!?])['\"]*\s*(?=[A-Z])", answer)
        words = f" {_words(section.text)} "
        evidence = tuple(s for s in sentences if len(s.split()) > 2 and f" {_words(s)} " in words)
        questions.append(Question(f"q{number}", record["Question"], (answer,), section.id, evidence, split=split))
    return television + phone, questions


def _sections(path: Path, product: str) -> Iterator[Document]:
    chapter = ""
    for key, section in json.loads(path.read_bytes()).items():
        title = section["title"].strip()
        chapter = title if product == "tv" and title in CHAPTERS else chapter
        lines = [line.strip() for line in section["text"] if not re.fullmatch(r"\s*(- \d+ -)?\s*", line)]
        if lines := lines[1:] if lines[:1] == [title] else lines:
            meta = {"product": product} | ({"chapter": chapter} if chapter else {})
            yield Document(f"{product}/{key}", _rejoin(lines), title, section.get("section_url"), meta)


def _rejoin(lines: list[str]) -> str:
    """Lines break at the page's edge, and around every icon and bold word. Keep only the breaks that mean something."""
    text = lines[0]
    for last, line in itertools.pairwise(lines):
        # A label, such as a menu path or a subheading, stands above the sentences that explain it.
        label = len(last.split()) < 8 and not re.search(r"(,|\b(the|a|to|and|or|in|of|for|select))$", last, re.I)
        if line[0].isupper() and (last[-1] in ".:?!" or (label and len(line.split()) > 5)):
            text += "\n\n"
        elif line[0] not in ".,:;)":
            text += " "
        text += line
    return text


def _records(archive: Path) -> Iterator[dict[str, str]]:
    """The files only look like JSON: quotes go unescaped and commas are missing. So read them line by line."""
    with zipfile.ZipFile(archive) as files:
        for name in sorted(files.namelist()):
            for block in re.split(r'(?="Section Hierarchy")', files.read(name).decode("utf-8"))[1:]:
                fields = re.findall(r'^\s*"([A-Za-z ]+)"\s*:\s*"(.*?)"?,?\s*$', block, re.MULTILINE)
                yield {key: " ".join(value.replace('"', " ").split()) for key, value in fields}


def _gold_section(record: dict[str, str], sections: list[Document], pairs: dict[str, set[tuple[str, str]]]) -> Document:
    """The section that holds most of the answer. The stated path, often inexact, settles close calls."""
    path = [_words(part) for part in record["Section Hierarchy"].split(">")]
    wanted = _word_pairs(record["Answer"])  # none for a bare "Yes"

    def score(section: Document) -> float:
        title = _words(section.title)
        overlap = len(wanted & pairs[section.id]) / max(len(wanted), 1)
        named = 0.2 + 0.02 * path.index(title) if title in path else 0
        return overlap + named + 0.05 * (_words(section.meta.get("chapter", "")) == path[0])

    return max(sections, key=score)


def _splits(questions: list[str], titles: list[str]) -> list[Literal["train", "dev", "test"]]:
    """60/20/20 by section, which keeps a paraphrase with its original.

    The manual repeats some sections in other chapters, so those that share a title or a question count as one.
    """
    groups = [_words(title) for title in titles]
    first: dict[str, int] = {}
    for index, question in enumerate(questions):
        old, new = groups[index], groups[first.setdefault(_words(question), index)]
        groups = [new if group == old else group for group in groups]
    fifths = [int(hashlib.sha256(group.encode()).hexdigest(), 16) % 5 for group in groups]
    return ["train" if fifth < 3 else "dev" if fifth == 3 else "test" for fifth in fifths]


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(itertools.pairwise(_words(text).split()))


# Search. Customers describe a symptom and ask politely; a manual names a function.

FRAMING = re.compile(
    r"\b(?:(?:can|could) you (?:please )?(?:explain|tell me)|(?:please )?explain"
    r"|i (?:want|need|would like) to(?: know)?|is it possible to"
    r"|what (?:are the steps|is the procedure) (?:to|for)|what (?:is|are) the uses? of)\b",
    re.IGNORECASE,
)
MANUAL_WORDS = {
    r"\b(not|isn't|doesn't|stopped) work": "troubleshooting problem",
    r"\bno (sound|audio)|can't hear": "volume speaker mute",
    r"\btoo (dark|dim|bright)": "brightness backlight",
    r"\b(won't|doesn't|not) (turn|switch|power) on": "power cable",
    r"\b(forgot|lost) .{0,20}(password|pin)\b": "reset",
    r"\bwipe\b|start over": "factory reset",
    r"\blog ?(in|out)\b": "sign account",
    r"\bhook up\b": "connect cable",
}


def expand_query(query: str, glossary: Mapping[str, str]) -> str:
    """Drop the polite framing, and add the manual's words for a symptom."""
    asked = query.lower().replace("’", "'")
    added = [words for pattern, words in MANUAL_WORDS.items() if re.search(pattern, asked)]
    bare = FRAMING.sub("", query)
    return " ".join([*(bare if _words(bare) else query).split(), *added])


# Verification. A customer will look for exactly the menu or button that an answer names.

NAME = r"\b[A-Z][\w+-]*(?: [A-Z][\w+-]*){0,4}"  # a run of capitalised words, such as "Expert Settings"
MENU_PATH = re.compile(rf"{NAME}(?: ?[>→] ?{NAME})+")
CONTROL = re.compile(rf"\b(?i:press|hold|tap|select|click|choose) (?:the )?({NAME})|\b[Tt]he ({NAME}) (?:button|key)\b")
NUMBER = r"\d+(?:[.,]\d+)*"
COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"


def verify(sentence: str, passage: str) -> list[str]:
    """Menu paths must be in the passage in the same order, and buttons and numbers must be in it at all."""
    if f" {' '.join(sentence.split()).rstrip('.')} " in f" {' '.join(passage.split())} ":
        return []  # a quotation
    source = f" {_words(passage)} "
    broken = []
    for path in MENU_PATH.findall(sentence):
        first, *rest = [_words(item) for item in re.split("[>→]", path)]
        # The first item may have caught a verb, as in "Open Settings".
        if not _in_order([first.split()[-1], *rest], source):
            broken.append(f'the menu path "{path}"')
    for after_verb, before_noun in CONTROL.findall(sentence):
        if f" {_words(name := after_verb or before_noun)} " not in source:
            broken.append(f'the button or option "{name}"')
    numbers = {number.replace(",", "") for number in re.findall(NUMBER, passage)}
    numbers |= {str(value) for value, word in enumerate(COUNTING.split()) if f" {word} " in source}
    step = re.sub(r"^\s*\d\d?[.)] (?=\w)", "", sentence)  # an answer may number its own steps
    broken += [f'the number "{n}"' for n in re.findall(NUMBER, step) if n.replace(",", "") not in numbers]
    return [f"{what} is not in the passage" for what in dict.fromkeys(broken)]


def _in_order(items: list[str], source: str) -> bool:
    place = 0
    for item in items:
        if (place := source.find(f" {item} ", place)) < 0:
            return False
        place += len(item) + 1
    return True
