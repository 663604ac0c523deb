"""An LLM teacher: an instruct model that labels cases by the domain's prompts."""

import re
from collections.abc import Sequence

from selfrag.domain.prompts import Prompts
from selfrag.models.chat import Chat
from selfrag.records import Case
from selfrag.text.chat_markup import without_thinking
from selfrag.text.words import words
from selfrag.tokens import GROUPS, NO_SUPPORT, Group

REPLY_TOKENS = 24

LABELS = [label for labels in GROUPS.values() for label in labels]
# Each label's words, with brackets, case and punctuation gone.
_SPELLINGS = {" ".join(words(label)): label for label in LABELS} | {"no support": NO_SUPPORT}
_LEAD = re.compile(r"^\W*(?:label|answer|rating|verdict)\W*?:", re.IGNORECASE)
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
# Marks that wrap a label without changing it, unlike "?", "!" before it, "~~" or a cross.
_BARE = re.compile(r"""[\s\[(*_`"'“”#>-]*(\w[\w\s:/]*)[\s\])*_`"'“”.!]*""")


def read_label(reply: str, group: Group) -> str | None:
    """The label that is the whole first line of ``reply``, if it is of ``group`` and no other label follows."""
    first, *rest = _LEAD.sub("", without_thinking(reply)).strip().splitlines() or [""]
    label = spelled_label(first)
    later_labels = {spelled_label(text) for line in rest for text in (_LEAD.sub("", line), *_BRACKETED.findall(line))}
    return label if label in GROUPS[group] and later_labels <= {label, None} else None


def spelled_label(text: str) -> str | None:
    """The label that the whole text spells, in any case and with or without its brackets."""
    bare = _BARE.fullmatch(" ".join(text.split())[:200])
    return _SPELLINGS.get(" ".join(words(bare[1]))) if bare else None


class PromptedTeacher:
    def __init__(self, chat: Chat, prompts: Prompts, retries: int) -> None:
        self._chat = chat
        self._prompts = prompts
        self._retries = retries

    def label(self, cases: Sequence[Case]) -> list[str | None]:
        """Each case's gold label, or else the model's. None where no attempt gave one label of the case's group."""
        return [label for label, _ in self.replies(cases)]

    def replies(self, cases: Sequence[Case]) -> list[tuple[str | None, str]]:
        """Each label with the last reply to its case."""
        labels, texts = [case.gold for case in cases], [""] * len(cases)
        for attempt in range(self._retries + 1):
            pending = [index for index, label in enumerate(labels) if label is None]
            if not pending:
                break
            replies = self._chat.complete(
                [self._prompts.render(cases[index]) for index in pending],
                max_tokens=REPLY_TOKENS,
                attempt=attempt,
                label=f"teacher, retry {attempt}" if attempt else "teacher",
            )
            for index, reply in zip(pending, replies, strict=True):
                labels[index], texts[index] = read_label(reply, cases[index].group), reply
        return list(zip(labels, texts, strict=True))
