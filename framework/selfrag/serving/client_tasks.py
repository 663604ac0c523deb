"""The prompts that Open WebUI sends beside each question, for a chat's title, tags and the like.

They are no questions, and the documents hold no answer to them. So they get their JSON at once, from no model.
"""

import re
from typing import Any

from selfrag.files import to_json
from selfrag.text.sentences import shortened

TITLE_WORDS = 6
_FIRST_QUESTION = re.compile(r"^USER: *(.+)", re.MULTILINE)
# Each task shows the key of the object that it wants.
_WANTED_KEY = re.compile(r'\{\s*"(title|tags|follow_ups|queries|text|prompt)"\s*:')


def task_reply(prompt: str, tag: str) -> str | None:
    """None if the prompt is no such task. ``tag`` is the one that every chat gets."""
    instructions, has_chat, chat = prompt.partition("<chat_history>")
    if not (has_chat and instructions.lstrip().startswith("### Task:")):
        return None
    question = match[1].removesuffix("</chat_history>").strip() if (match := _FIRST_QUESTION.search(chat)) else tag
    title = shortened(question, TITLE_WORDS)[:100]
    if not (wanted := _WANTED_KEY.search(instructions)):
        return title if "title" in instructions.lower() else "{}"
    values: dict[str, Any] = {"title": title, "tags": [tag], "follow_ups": [], "queries": []}
    return to_json({wanted[1]: values.get(wanted[1], "")}).encode(errors="replace").decode()
