"""The independent judge of citations, behind the candidate store."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from selfrag.cache import Namespace
from selfrag.evaluation.citations import Judge
from selfrag.files import fingerprint
from selfrag.models.loading import identity, pin
from selfrag.pipeline.context import Context
from selfrag.pipeline.pins import require_independent_judge

if TYPE_CHECKING:
    from selfrag.models.cross_encoder import Entailment


def stored_judge(context: Context, questions: int) -> Judge | None:
    """None where nothing is to be judged. A word from a closed set is no claim that a passage could entail."""
    settings = context.settings
    if not questions or settings.answer.choices:
        return None
    name = pin(settings.eval.judge)
    require_independent_judge(name, settings)
    namespace = Namespace(context.store, "judged", fingerprint(identity(name)))

    @cache
    def model() -> "Entailment":
        from selfrag.models.cross_encoder import Entailment

        return Entailment(name, settings.device, "eval.judge", quick=True)

    def judge(pairs: Sequence[tuple[str, str]]) -> list[float]:
        items = {fingerprint(pair): pair for pair in sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))}
        known = namespace.fetch(
            items, lambda batch: model().probabilities(batch), lambda _, p: p, 16, "judging citations"
        )
        return [known[fingerprint(pair)] for pair in pairs]

    return judge
