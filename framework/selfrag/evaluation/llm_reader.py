"""The baselines on a chat server's model: the same prompts as a local instruct model gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from selfrag.evaluation.plain_rag import Reading
from selfrag.inference.plain import Reply
from selfrag.models.chat_cache import CHARACTERS_PER_TOKEN, CachedChat
from selfrag.text.llm_replies import answer_in
from selfrag.text.sentences import whole_sentences


@dataclass(frozen=True)
class LlmReader:
    """Replies are read as Self-RAG's are. They have no probability, so all are equally sure."""

    chat: CachedChat
    choices: Sequence[str]
    max_tokens: int
    is_chat = True

    def read(self, readings: Sequence[Reading]) -> list[Reply]:
        replies = []
        for system, group in groupby(readings, lambda reading: reading.system):
            prompts = [reading.prompt(self.choices) for reading in group]
            replies += self.chat.replies(prompts, self.max_tokens, label="baseline" * (len(prompts) > 1), system=system)
        return [Reply(answer_in(whole_sentences(r.text) if r.cut else r.text, self.choices), 1.0) for r in replies]

    def count(self, reading: Reading, answer: str) -> int:
        """About how many tokens it reads and writes."""
        return len(reading.system + reading.prompt(self.choices) + answer) // CHARACTERS_PER_TOKEN
