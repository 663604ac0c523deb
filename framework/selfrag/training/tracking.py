"""Reporting training and studies to MLflow or Weights & Biases, through accelerate's trackers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from selfrag.errors import require
from selfrag.progress import warn
from selfrag.settings.layers import flatten
from selfrag.settings.schema import Settings

Log = Callable[[Mapping[str, float], int], None]


def require_tracker(settings: Settings) -> None:
    if name := settings.tracking.to:
        require(name, name)


@contextmanager
def tracked(settings: Settings, name: str, *, enabled: bool = True) -> Iterator[Log]:
    """A run of that name in ``tracking.project``, and a function that logs a step's figures to it.

    A tracker's server that fails gives one warning, and no work is lost for it.
    """
    if not (enabled and settings.tracking.to):
        yield lambda *_: None
        return
    require_tracker(settings)
    tracker, working = _tracker(settings, name), True

    def attempt(method: Callable[..., None], *arguments: Any) -> None:
        nonlocal working
        try:
            if working:
                method(*arguments)
        except Exception as error:
            working = False
            warn(f'"{name}" is no longer reported to {settings.tracking.to}: {type(error).__name__}: {error}')

    attempt(tracker.start)
    started = working
    attempt(tracker.store_init_configuration, flatten(settings.model_dump(mode="json")))
    try:
        yield lambda figures, step: attempt(tracker.log, dict(figures), step)
    finally:
        working = started  # or the next run would find this one still open
        attempt(tracker.finish)


def report_study(settings: Settings, summary: Mapping[str, Any], trials: Sequence[Mapping[str, Any]]) -> None:
    """Each trial is a step, with its figures and its numeric parameters. The presets' figures stand at the last."""
    with tracked(settings, f"study {summary['study']}") as log:
        for trial in trials:
            numbers = {f"params/{name}": value for name, value in trial["params"].items() if _is_number(value)}
            log({**trial["figures"], **numbers}, trial["number"])
        presets = summary["dev"].items()
        log({f"{name}/{key}": value for name, row in presets for key, value in row["figures"].items()}, len(trials))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _tracker(settings: Settings, name: str) -> Any:
    from accelerate import PartialState
    from accelerate.tracking import MLflowTracker, WandBTracker

    PartialState(cpu=settings.device == "cpu")  # the trackers' logger refuses to work without it
    project = settings.tracking.project
    return (
        MLflowTracker(project, run_name=name) if settings.tracking.to == "mlflow" else WandBTracker(project, name=name)
    )
