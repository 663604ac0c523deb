"""The stages, in the order in which they run."""

from importlib import import_module

from selfrag.settings.schema import Settings
from selfrag.stages.llm import unless_llm_writes
from selfrag.stages.stage import Stage

# Each is a module of this package that defines ``STAGE``.
_MODULES = (
    "corpus",
    "index",
    "label",
    "critic",
    "annotate",
    "generator",
    "self_search",
    "tune",
    "eval",
    "card",
)
STAGES: dict[str, Stage] = {name: import_module(f"{__package__}.{name}").STAGE for name in _MODULES}
STAGES |= {name: unless_llm_writes(STAGES[name]) for name in ("annotate", "generator")}


def enabled_stages(settings: Settings) -> list[Stage]:
    return [stage for stage in STAGES.values() if stage.is_enabled(settings)]


def position(name: str) -> int:
    return list(STAGES).index(name)
