"""The critic of a run that has trained none: the teacher's reranker and NLI model, as training would start from."""

from collections.abc import Sequence

from selfrag.models.critic import Judge, base_critic, judge_cases
from selfrag.records import Case
from selfrag.segments import Probs
from selfrag.settings.schema import CriticSettings, Settings
from selfrag.tokens import Group

_ALWAYS_SEARCH = (0.0, 1.0, 0.0)


class UntrainedCritic:
    """Neither model knows which requests need no search, so all get one."""

    def __init__(self, settings: Settings) -> None:
        models = CriticSettings(model=settings.teacher.reranker, support_model=settings.teacher.nli)
        groups: tuple[Group, ...] = "relevance", "support", "utility"
        self._judges: dict[Group, Judge] = {group: base_critic(group, models, settings.device) for group in groups}

    def probabilities(self, cases: Sequence[Case]) -> list[Probs]:
        judged: dict[Case, Probs] = {}
        for group, judge in self._judges.items():
            distinct = list(dict.fromkeys(case for case in cases if case.group == group))
            judged.update(zip(distinct, judge_cases(judge, distinct), strict=True))
        return [judged.get(case, _ALWAYS_SEARCH) for case in cases]
