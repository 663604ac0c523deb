"""A model with no reflection tokens, answering from the passages in its prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Reading:
    template: str
    question: str
    passages: tuple[Passage, ...]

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
        return reply(engine, [self.prompt(reading) for reading in readings], self.choices, "")

    def prompt(self, reading: Reading) -> str:
        return reading.prompt(self.choices, lambda passage: self._truncated(passage, reading))

    def count(self, reading: Reading, answer: str) -> int:
        """The number of prompt and generated tokens."""
        return len(self.layout.plain(self.prompt(reading))) + len(self.layout.codec.encode(answer))

    def _truncated(self, passage: Passage, reading: Reading) -> str:
        """The passage, truncated as for the trained generator, and to its share of a decoder's context window."""
        tokenizer, budget, layout = self.layout.codec, self.layout.max_tokens, self.layout
        if isinstance(layout, DecoderOnly):
            spare = layout.window - layout.max_new_tokens - len(tokenizer.encode(reading.question)) - PROMPT_TOKENS
            budget = min(budget, spare // len(reading.passages))
        ids = passage_ids(tokenizer, passage, budget)
        return passage.content if len(ids) < budget else tokenizer.decode(ids, passage.content)
