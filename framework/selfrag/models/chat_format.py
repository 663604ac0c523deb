"""The prompts of an instruct generator: its own chat template, so that it writes as its base model does.

Reflection tokens are read from the logits and never fed back. Retrieve and IsRel are read where the reply starts,
IsSup and IsUse where it ends. A reply is one segment, of one or more whole sentences.
"""

from dataclasses import dataclass
from typing import Any, Self

from selfrag import tokens
from selfrag.models.prompt_format import (
    SPARE_TOKENS,
    DecoderOnly,
    Prompt,
    PromptFormat,
    TokenizedExample,
    passage_ids,
    prompt_format_for,
)
from selfrag.models.tokenizer import Codec
from selfrag.records import Passage
from selfrag.segments import Annotated, Request
from selfrag.settings.schema import AnswerSettings
from selfrag.text.refusals import I_DO_NOT_KNOW

TEMPLATE_TOKENS = 96  # more than a chat template and either system message take


@dataclass(frozen=True)
class ChatPrompts:
    """A generator stores the prompts that it was trained under. ``options`` follows a closed set's question."""

    with_passage: str
    without_passage: str
    options: str = ""

    @classmethod
    def for_answers(cls, answer: AnswerSettings) -> Self:
        length = "a few sentences" if answer.style == "long" else "one or two sentences"
        return cls(
            f"Answer from the passage in {length}. If it does not contain the answer, reply: {I_DO_NOT_KNOW}",
            "You are an assistant that answers questions from a team's documents. Reply in one short sentence.",
            f"\n\nOptions: {', '.join(answer.choices)}" if answer.choices else "",
        )

    def user_turn(self, question: str, passage: str) -> str:
        return f"{passage}\n\nQuestion: {question}{self.options}"


@dataclass(frozen=True)
class ChatFormat(DecoderOnly):
    prompts: ChatPrompts

    @property
    def refusal_id(self) -> int:
        """The first token of the refusal that the prompt offers. Its probability is the prior of [Irrelevant]."""
        return self.codec.encode(I_DO_NOT_KNOW)[0]

    def opening(self, instruction: str) -> Prompt:
        return self.plain(instruction, self.prompts.without_passage)

    def prompt(self, request: Request) -> Prompt:
        if not request.passage:
            return self.opening(request.instruction)
        turn = self.prompts.user_turn(request.instruction, self._shown(request.passage, request.instruction))
        return self.plain(turn, self.prompts.with_passage)

    def text_prompt(self, request: Request) -> Prompt:
        return self.prompt(request)

    def tokenize(self, row: Annotated, reflection_weight: float) -> list[TokenizedExample]:
        """Only reflection tokens are labels. A weight marks a position that must keep the base's distribution."""
        step, example = row.steps[0], TokenizedExample(())
        example.add(self.prompt(Request(row.instruction, (), step.mode, step.passage)).target, 0.0)
        if not step.passage:
            example.add_restricted(step.mode, (tokens.NO_RETRIEVAL, tokens.RETRIEVAL))
        elif step.relevance:
            example.add_restricted(step.relevance, tokens.GROUPS["relevance"])
        example.add(self.codec.encode(step.text)[: self.max_new_tokens] if step.passage else [], 1.0)
        if step.passage and step.text:
            for label in filter(None, (step.support, row.utility)):
                example.add_restricted(label, tokens.GROUPS[tokens.group_of(label)])
        example.add([self.codec.tokenizer.eos_token_id], 1.0)
        return [example]

    def _shown(self, passage: Passage, question: str) -> str:
        """The passage is what gets cut, never the question."""
        limit = min(self.max_tokens, self.window - self.max_new_tokens - SPARE_TOKENS - TEMPLATE_TOKENS)
        room = limit - len(self.codec.encode(question))
        ids = passage_ids(self.codec, passage, room)
        return passage.content if len(ids) < room else self.codec.decode(ids, passage.content)


def format_of(
    config: Any, codec: Codec, max_tokens: int, max_new_tokens: int, chat: ChatPrompts | None
) -> PromptFormat:
    """The chat format where a generator has ``chat`` prompts, and otherwise its family's own."""
    return with_chat(prompt_format_for(config, codec, max_tokens, max_new_tokens), chat)


def with_chat(layout: PromptFormat, chat: ChatPrompts | None) -> PromptFormat:
    return ChatFormat(**vars(layout), prompts=chat) if chat and isinstance(layout, DecoderOnly) else layout
