"""What a stage is, and the inputs that several stages share."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from selfrag.files import fingerprint
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun
from selfrag.settings.fingerprints import stable
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState

Metrics = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """``work`` writes into a folder and returns its metrics. It imports torch itself: an idle run needs none.

    The stage runs again when ``inputs``, or an output of the stages ``after`` which it runs, has changed. ``salt`` is
    in stored fingerprints, and never changes. A better way to do the same work raises ``revision``, or changes a
    number that a module in ``recipe`` defines: a stored stage is then kept, until its user asks for ``--upgrade``.
    """

    name: str
    work: Callable[[Components, Path, DistributedState], Metrics]
    inputs: Callable[[Components], Any]
    summary: Callable[[Metrics], str]
    after: tuple[str, ...] = ()
    salt: int = 1
    revision: int = 1
    recipe: tuple[str, ...] = ()
    in_place: bool = False  # it updates its folder, by transactions of its own
    is_intact: Callable[[Components], bool] = lambda _: True
    is_enabled: Callable[[Settings], bool] = lambda _: True

    @cached_property
    def method(self) -> str:
        return fingerprint(self.revision, sorted(number for module in self.recipe for number in _constants(module)))


def _constants(module: str) -> list[float]:
    """The numbers in a module's top-level assignments, read without importing it. Names and order do not count."""
    tree = ast.parse(files("selfrag").joinpath(f"{module.replace('.', '/')}.py").read_bytes())
    assignments = [node.value for node in tree.body if isinstance(node, ast.Assign)]
    constants = [node.value for value in assignments for node in ast.walk(value) if isinstance(node, ast.Constant)]
    return [value for value in constants if isinstance(value, int | float)]


def question_inputs(run: StoredRun) -> Any:
    """The real questions, and how answers to them are written and scored."""
    settings = run.settings
    return run.corpus.questions_digest, settings.seed, stable(settings, "answer"), run.task.hooks.identity()


def training_inputs(settings: Settings) -> Any:
    """The other training settings change how the work is spread, and not its result."""
    return settings.seed, settings.training.precision, settings.training.qlora
