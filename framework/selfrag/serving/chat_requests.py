"""The question and its history, from the messages of a chat client."""

import re
from collections.abc import Sequence

from selfrag.corpus.questions.history import parse_history
from selfrag.errors import DataError
from selfrag.records import Turn
from selfrag.serving.chat_replies import bare_answer
from selfrag.serving.openai_schemas import Item, Message
from selfrag.text.chat_markup import without_thinking

# A client sends the whole chat with each turn, and only its end is read.
TURNS_KEPT, TURN_CHARACTERS = 32, 8000
_TEXT_PARTS = ("text", "input_text", "output_text")
# As LlamaIndex spells a chat for a completions route.
_SPEAKER = re.compile(r"^(system|developer|user|assistant|tool):(?: |$)", re.MULTILINE)


def conversation(messages: Sequence[Message | Item]) -> tuple[str, tuple[Turn, ...]]:
    """The user's last message, and the turns before it. Only an image in the question itself is refused."""
    last = next((place for place in reversed(range(len(messages))) if messages[place].role == "user"), None)
    if last is None or (content := messages[last].content) is None:
        raise DataError('No message has the role "user" and some content. Send the question in one.')
    if isinstance(content, list) and any(part.type not in _TEXT_PARTS for part in content):
        raise DataError('This model reads text only. Leave out the parts whose type is not "text".')
    earlier = [message for message in messages[:last] if message.role in ("user", "assistant")][-TURNS_KEPT:]
    turns = [{"role": message.role, "content": said} for message in earlier if (said := _said(message))]
    return _text(messages[last]), parse_history(turns, "The messages")


def prompt_messages(prompt: str | Sequence[str]) -> list[Message]:
    """A prompt is one question, unless it is a transcript that ends with the assistant's turn."""
    if not isinstance(prompt, str):
        if len(prompt) != 1:
            raise DataError(f"There are {len(prompt)} prompts. Send one in each request.")
        (prompt,) = prompt
    opening, *parts = _SPEAKER.split(prompt)
    if opening or parts[-2:-1] != ["assistant"] or parts[-1].strip():
        return [Message(role="user", content=prompt)]
    return [Message(role=role, content=text.strip()) for role, text in zip(parts[::2], parts[1::2], strict=True)]


def _said(message: Message | Item) -> str:
    text = _text(message)[:TURN_CHARACTERS]
    return bare_answer(without_thinking(text)) if message.role == "assistant" else text.strip()


def _text(message: Message | Item) -> str:
    if isinstance(message.content, list):
        return "\n".join(part.text for part in message.content if part.type in _TEXT_PARTS)
    return message.content or ""
