"""A model with no reflection tokens, answering from the passages in its prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from selfrag.inference.plain import Reply, reply
from selfrag.inference.protocol import Engine
from selfrag.models.prompt_format import DecoderOnly, PromptFormat, passage_ids
from selfrag.records import Passage
from selfrag.segments import GenerationRequest

PROMPT_TOKENS = 128  # more than any prompt below takes, with a chat template around it
RAG_PROMPTS = {
    "context-first": "Answer the question from the context.\n\nContext: {context}\n\nQuestion: {question}{options}",
    "question-first": "Question: {question}\n\nContext: {context}{options}\n\nAnswer:",
    "in-full": (
        "{context}\n\nAnswer this question in detail, by copying the whole sentences of the text above "
        "that answer it: {question}{options}"
    ),
}
CLOSED_BOOK_PROMPTS = {
    "plain": "Answer the question.\n\n{question}{options}",
    "in-full": "Answer this question with a complete sentence: {question}{options}",
}
_MAY_REFUSE = (
    "Answer from the passages in one or two sentences. If they do not contain the answer, reply: I don't know."
)
# An instruct model's prompts, with leave to refuse. Of those that do equally well on dev, the first is taken.
CHAT_RAG_PROMPTS = {
    "system-message": "{context}\n\nQuestion: {question}{options}",
    "user-turn": _MAY_REFUSE + "\n\n{context}\n\nQuestion: {question}{options}",
}
CHAT_CLOSED_BOOK_PROMPTS = {
    "may-refuse": "Answer in one or two sentences. If you do not know, reply: I don't know.\n\n{question}{options}"
}
SYSTEM_MESSAGES = {"system-message": _MAY_REFUSE}


@dataclass(frozen=True)
class Reading:
    template: str
    question: str
    passages: tuple[Passage, ...]
    system: str = ""

    def prompt(self, choices: Sequence[str], shown: Callable[[Passage], str] = lambda passage: passage.content) -> str:
        options = f"\n\nOptions: {', '.join(choices)}" if choices else ""
        return self.template.format(
            question=self.question, options=options, context="\n\n".join(map(shown, self.passages))
        )


def reading_of(request: GenerationRequest, *, long: bool) -> Reading:
    """The prompt of a strategy on a model with no reflection tokens."""
    prompts, short = (RAG_PROMPTS, "context-first") if request.passages else (CLOSED_BOOK_PROMPTS, "plain")
    return Reading(prompts["in-full" if long else short], request.instruction, request.passages)


@dataclass(frozen=True)
class Reader:
    layout: PromptFormat
    choices: Sequence[str]

    def read(self, engine: Engine, readings: Sequence[Reading]) -> list[Reply]:
        return [
            each
            for system, group in groupby(readings, lambda reading: reading.system)
            for each in reply(engine, [self.prompt(reading) for reading in group], self.choices, "", system)
        ]

    @property
    def is_chat(self) -> bool:
        return isinstance(self.layout, DecoderOnly) and bool(self.layout.codec.tokenizer.chat_template)

    def prompt(self, reading: Reading) -> str:
        return reading.prompt(self.choices, lambda passage: self._truncated(passage, reading))

    def count(self, reading: Reading, answer: str) -> int:
        """The number of prompt and generated tokens."""
        return len(self.layout.plain(self.prompt(reading), reading.system)) + len(self.layout.codec.encode(answer))

    def _truncated(self, passage: Passage, reading: Reading) -> str:
        """The passage, truncated as for the trained generator, and to its share of a decoder's context window."""
        tokenizer, budget, layout = self.layout.codec, self.layout.max_tokens, self.layout
        if isinstance(layout, DecoderOnly):
            spare = layout.window - layout.max_new_tokens - len(tokenizer.encode(reading.question)) - PROMPT_TOKENS
            budget = min(budget, spare // len(reading.passages))
        ids = passage_ids(tokenizer, passage, budget)
        return passage.content if len(ids) < budget else tokenizer.decode(ids, passage.content)
