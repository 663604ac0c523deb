"""The five labelled steps of a self-search answer: rendering them, and parsing a model's output."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfrag.text.words import keywords, words

STEPS = ("IDENTIFY_CONCEPTS", "SEARCH_MEMORY", "GATHER_EVIDENCE", "SYNTHESIZE", "VERIFY")
CONCEPTS, MEMORY, EVIDENCE, SYNTHESIS, VERIFY = STEPS
FINAL = "Answer:"
_LABEL = re.compile(rf"\[ ?({'|'.join(STEPS).replace('_', '[_ ]')}) ?\]:?", re.IGNORECASE | re.ASCII)
_FINAL = re.compile(r"\b(?:final )?answer ?:", re.IGNORECASE)
# They sound like evidence or thought, and hold none.
_STOCK = re.compile(
    r"\b(?:according to|based on|as (?:stated|shown|mentioned|noted)(?: in| by| above)?|it is (?:well )?known"
    r"|(?:the |my )?(?:sources?|evidence|documents?|manuals?|memory|research|stud(?:y|ies)|experts?|literature|data)"
    r"(?: (?:says?|shows?|states?|suggests?|indicates?))?|therefore|in conclusion|clearly|verified|n/?a|none|todo"
    r"|i (?:do not|don't) know)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Steps:
    """``order`` has every label as generated. Of a repeated step, the first that is not empty counts."""

    texts: Mapping[str, str]
    order: tuple[str, ...]
    answer: str

    def __getitem__(self, step: str) -> str:
        return self.texts.get(step, "")

    def real(self, question: str) -> list[str]:
        """The steps with content of their own: no stock phrase, no echo of the question, no copy of another step."""
        distinct: dict[tuple[str, ...], str] = {}
        for step in STEPS:
            text = self.answer if step == VERIFY else self[step]
            if step == CONCEPTS:
                has_content = bool(substance(text)) and words(text) != words(question)
            else:
                has_content = bool(substance(text) - substance(question)) or (
                    step != EVIDENCE and names_an_option(text, question)
                )
            if has_content:
                distinct.setdefault(tuple(words(_FINAL.sub("", self[step]) if step != VERIFY else self[step])), step)
        return list(distinct.values())

    def is_well_formed(self, question: str) -> bool:
        return self.order == STEPS and len(self.real(question)) == len(STEPS)


def substance(text: str) -> set[str]:
    bare = _STOCK.sub(" ", text)
    return set(keywords(bare)) | {"yes", "no"} & set(words(bare))


def names_an_option(text: str, question: str) -> bool:
    """A few of the question's own words can answer it, as in "Is it a virus or a bacterium?"."""
    return 0 < 2 * len(substance(text)) <= len(substance(question))


def parse(text: str) -> Steps:
    """A text with no labels is all answer. With labels, the answer is what VERIFY has after its first "Answer:"."""
    head, *rest = _LABEL.split(text)
    order = tuple(label.upper().replace(" ", "_") for label in rest[::2])
    texts: dict[str, str] = {}
    for label, content in zip(order, rest[1::2], strict=True):
        texts[label] = texts.get(label) or content.strip()
    return Steps(texts, order, _FINAL.split(texts.get(VERIFY, "") if order else head, maxsplit=1)[-1].strip())


def render(contents: Sequence[str]) -> str:
    """The first steps, one for each of ``contents``. A label within them becomes plain words."""
    lines = (_LABEL.sub(r"(\1)", " ".join(content.split())) for content in contents)
    return "\n".join(f"[{step}] {line}".rstrip() for step, line in zip(STEPS, lines, strict=False))


def revision(question: str, answer: str, failed: Sequence[str]) -> str:
    """The instruction of a later pass."""
    last = " ".join(answer.split()[:12]) or "nothing"
    return f'{question}\n\nYou answered "{last}". Revise it: {"; ".join(failed)}.'
