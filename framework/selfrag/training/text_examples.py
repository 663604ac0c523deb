"""Gold answers as examples that teach their words and where they end, and no reflection token.

Copying is easy, so an answer has two hard tokens: its first, and its end. Beside them an annotated row has a dozen
reflection labels, whose gradients drown theirs. Steps on these examples alone let the model learn what to say.
"""

from collections.abc import Sequence
from statistics import fmean

from selfrag import tokens
from selfrag.models.prompt_format import PromptFormat, RestrictedTarget, TokenizedExample
from selfrag.segments import Annotated, Request

# Such a step's loss, against its mean over tokens. Its gradient is then about as long as any other step's.
EMPHASIS = 3.0


def text_examples(
    rows: Sequence[Annotated], layout: PromptFormat, mean_weight: float, reflection_weight: float
) -> list[TokenizedExample]:
    """One for each segment of a gold answer. On average its weights sum to ``EMPHASIS * mean_weight``."""
    codec, segments = layout.codec, []
    for row in (row for row in rows if not row.decoy and layout.tokenize(row, 1.0)):
        for index, step in enumerate(row.steps):
            if step.text:
                prompt = layout.prompt(Request(row.instruction, row.steps[:index], step.mode, step.passage))
                start = [*prompt.target, *([codec.token(tokens.RELEVANT)] if step.relevance else [])]
                segments.append((prompt.source, start, codec.encode(step.text)[: layout.max_new_tokens]))
    weight = EMPHASIS * mean_weight / fmean([len(ids) + 1 for _, _, ids in segments] or [1])
    examples = []
    for source, start, ids in segments:
        examples.append(example := TokenizedExample(source))
        example.add(start, 0.0)
        example.add(ids, weight)
        # Any reflection token ends a text. Their joint probability is one's, over its share among them.
        share = RestrictedTarget(len(example.target), tokens.FULLY, tokens.ALL_TOKENS, -weight / reflection_weight)
        example.restricted.append(share)
        example.add([codec.token(tokens.FULLY)], weight)
    return examples
