"""The markup of chat models: a reply's thinking, and text that a server would read as control tokens."""

import re

_THINK = r"(?:think|thinking|thought|reasoning)"
_OPENS_THINKING = re.compile(rf"\s*(?:<{_THINK}>|\[THINK\])")
_CLOSES_THINKING = re.compile(rf"</{_THINK}>|\[/THINK\]")
# The first character of a marker of ChatML, Llama, Granite, DeepSeek, Gemma or Mistral.
_MARKER = re.compile(
    rf"<(?=[|｜]\S|\w+\|>|/?(?:s|bos|eos|pad|(?:start|end)_of_\w+|tool_\w+|{_THINK})>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_\w+|AVAILABLE_TOOLS)\])"
)


def without_thinking(reply: str) -> str:
    """What follows a model's thinking; empty if that never ends. Some chat templates write the opening tag."""
    rest = _CLOSES_THINKING.split(reply)[-1]
    return "" if _OPENS_THINKING.match(rest) else rest.strip()


def without_control_tokens(text: str) -> str:
    """With a space inside each marker such as ``<|im_end|>``, which llama.cpp and vLLM parse within a message."""
    return _MARKER.sub(r"\g<0> ", text)
