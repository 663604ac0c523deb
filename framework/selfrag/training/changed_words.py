"""IsSup labels inside a falsified answer, as in replaced token detection (Clark et al. 2020).

One label at the end of a long text does not say which word is wrong, and a small model never finds out. So the
falsified text is also labelled just after its change and at growing distances, and the true text at the same places.
"""

from collections.abc import Sequence

from selfrag import tokens
from selfrag.models.prompt_format import RestrictedTarget, TokenizedExample, shared_prefix

DISTANCES = (1, 2, 3, 5, 8, 14, 24)  # in tokens, from the first one that differs
WEIGHT = 0.5


def label_changed_words(group: Sequence[TokenizedExample]) -> None:
    """Add those labels to the examples of one prompt, in place."""
    true = [example for example in group if example.support == tokens.FULLY]
    for wrong in (example for example in group if true and example.support == tokens.NO_SUPPORT):
        shared = [shared_prefix([each.target, wrong.target]) for each in true]
        change = max(shared)
        right = true[shared.index(change)]
        # A text that differs from its first word is another answer, and may go wrong anywhere.
        for position in (change + distance for distance in DISTANCES if change > wrong.text.start):
            if position in wrong.text and position in right.text:
                for example in (wrong, right):
                    label = RestrictedTarget(position, example.support, tokens.GROUPS["support"], WEIGHT)
                    example.restricted.append(label)
