"""What a study may try beyond the run's own search. Each costs model time, so the user lists them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

from selfrag.errors import ModelError, SettingsError
from selfrag.models.loading import pin
from selfrag.search.method import SearchMethod
from selfrag.settings.schema import Settings

# The parameters of a trial that are no decoding settings. A study that tries only one search has neither.
MODE, RERANKER = SEARCH_PARAMS = "search_mode", "reranker"


@dataclass(frozen=True)
class Alternatives:
    """The run's own mode and reranker come first.

    ``rerankers`` maps a label to a pinned model. Trials hold the label, so that no report shows a local path.
    """

    modes: tuple[str, ...] = ()
    rerankers: Mapping[str, str] = field(default_factory=dict)
    max_k: int = 0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        tune, own = settings.tune, SearchMethod.of(settings)
        modes = tuple(dict.fromkeys([own.mode, *tune.search_modes]))
        if lacking := [mode for mode in modes if not SearchMethod(mode, "").fits(settings)]:
            raise SettingsError(
                f'tune.search_modes has "{lacking[0]}", but the index holds no vectors. '
                "Give --set index.mode=hybrid to selfrag run; a study can then try every mode."
            )
        # The run's own is pinned already, perhaps to an earlier revision than its bare name now has.
        others = [name for name in tune.rerankers if name not in (own.reranker, own.reranker.partition("@")[0])]
        models = dict.fromkeys([own.reranker, *map(_pinned, others)])
        max_k = tune.max_k if tune.max_k > settings.decoding.k else 0
        if len(modes) == len(models) == 1:
            return cls(max_k=max_k)
        rerankers: dict[str, str] = {}
        for model in models:
            labels = (_label(model) + f"-{n}" * (n > 1) for n in count(1))
            rerankers[next(label for label in labels if label not in rerankers)] = model
        return cls(modes, rerankers, max_k)

    def __bool__(self) -> bool:
        return bool(self.modes or self.max_k)

    @property
    def searches(self) -> list[dict[str, str]]:
        """The parameters of each search, the run's own first."""
        return [{MODE: mode, RERANKER: label} for mode in self.modes for label in self.rerankers] or [{}]

    def method(self, params: Mapping[str, Any]) -> SearchMethod | None:
        """None for the run's own."""
        search = {name: params[name] for name in SEARCH_PARAMS if name in params}
        return None if search == self.searches[0] else SearchMethod(search[MODE], self.rerankers[search[RERANKER]])


def _pinned(name: str) -> str:
    try:
        return name and pin(name)
    except ModelError as error:
        raise ModelError(f"tune.rerankers: {error}") from error


def _label(model: str) -> str:
    """It stands in tables, plots and CSV cells, so it has no character that they would act on."""
    name = Path(model).name if Path(model).is_absolute() else model.partition("@")[0]
    return re.sub(r"^\W|[^\w./-]", "_", name) or "none"
