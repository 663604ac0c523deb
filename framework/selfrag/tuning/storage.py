"""Storing and loading a study's trials through Optuna's storage."""

import base64
import re
import sqlite3
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError, IntegrityError, SQLAlchemyError

from selfrag.cache import storing
from selfrag.decoding.signals import with_default_weights
from selfrag.errors import RunError, SettingsError
from selfrag.patches.optuna_storage import add_trials, storage_class
from selfrag.tuning.criteria import Criteria, Table
from selfrag.tuning.objective import means
from selfrag.tuning.space import Params, Space, key_of

FORMAT = 1
OUTCOME = "selfrag:outcome"
WAIT = 0.5
_ATTEMPTS = 4


@dataclass(frozen=True)
class Trial:
    """``outcome`` is what ``Objective.measure`` gave, and ``metrics`` are its means."""

    number: int
    point: Params
    outcome: np.ndarray
    metrics: dict[str, float]


def table_of(trials: Sequence[Trial]) -> Table:
    return {name: np.array([trial.metrics[name] for trial in trials]) for name in trials[0].metrics}


class TrialStorage:
    """A trial is stored only once it is complete. So a kill leaves none running, and loses ``WAIT`` seconds at most."""

    def __init__(self, storage: RDBStorage, name: str, criteria: Criteria, metric_names: Sequence[str]) -> None:
        self._study = optuna.create_study(
            storage=storage, study_name=name, directions=criteria.directions, load_if_exists=True
        )
        if (stored_format := self._study.user_attrs.get("format")) is None:
            with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
                self._study.set_metric_names(list(criteria.objectives))
            self._study.set_user_attr("format", FORMAT)
        elif stored_format != FORMAT:
            raise RunError(f'The study "{name}" has format {stored_format!r}, not {FORMAT}. Upgrade selfrag.')
        self.name, self._metric_names, self._storage = name, metric_names, storage
        self._cache: dict[int, Trial] = {}
        self._waiting: list[FrozenTrial] | None = None

    @contextmanager
    def together(self) -> Iterator[None]:
        """Quick trials that are added meanwhile are stored several at a time."""
        self._waiting = waiting = list[FrozenTrial]()
        try:
            yield
        finally:
            self._waiting = None
            self._store(waiting)

    def trials(self) -> list[Trial]:
        """The completed trials of all workers, without repeats of a point or trials that other programs added."""
        distinct: dict[Any, Trial] = {}
        for stored in self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
            if OUTCOME in stored.system_attrs:
                if stored.number not in self._cache:
                    self._cache[stored.number] = self._decoded(stored)
                trial = self._cache[stored.number]
                distinct.setdefault(key_of(trial.point), trial)
        return list(distinct.values())

    def add(self, point: Params, outcome: np.ndarray, space: Space, criteria: Criteria, started: datetime) -> None:
        metrics = dict(zip(self._metric_names, means(outcome).tolist(), strict=True))
        trial = frozen(point, metrics, {**space.distributions, "abstain_below": FloatDistribution(0, 1)}, criteria)
        trial.set_user_attr("figures", {name: round(value, 2) for name, value in metrics.items()})
        trial.system_attrs[OUTCOME] = base64.b64encode(zlib.compress(outcome.astype("<f4").tobytes(), 1)).decode()
        trial.datetime_start = started
        if self._waiting is None:
            self._store([trial])
            return
        self._waiting.append(trial)
        if (datetime.now() - (self._waiting[0].datetime_start or started)).total_seconds() > WAIT:
            self._store(self._waiting)

    def _store(self, waiting: list[FrozenTrial]) -> None:
        trials, waiting[:] = list(waiting), []
        add_trials(self._study, self._storage, trials)

    def _decoded(self, stored: FrozenTrial) -> Trial:
        packed = zlib.decompress(base64.b64decode(stored.system_attrs[OUTCOME]))
        outcome = np.frombuffer(packed, "<f4").reshape(len(self._metric_names), -1)
        metrics = dict(zip(self._metric_names, means(outcome).tolist(), strict=True))
        return Trial(stored.number, with_default_weights(stored.params), outcome, metrics)


def frozen(point: Params, metrics: dict[str, float], distributions: dict[str, Any], criteria: Criteria) -> FrozenTrial:
    return optuna.trial.create_trial(
        params=point,
        distributions=distributions,
        values=[metrics[name] for name in criteria.objectives],
        constraints={
            str(bound): float(bound.excess(np.array(metrics[bound.metric]))) for bound in criteria.constraints
        },
    )


@contextmanager
def opened(path: Path, url: str | None) -> Iterator[RDBStorage]:
    """The storage at ``url``, or else the SQLite file at ``path``. No message shows the URL's password."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with storing(path) if url is None else _connection_errors(url):
        # A path may hold characters that a URL cannot.
        options = {"creator": lambda: sqlite3.connect(path, timeout=60)}
        storage = _connect("sqlite://", options) if url is None else _connect(*_with_driver(url))
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()


def _with_driver(url: str) -> tuple[str, dict[str, Any]]:
    url = re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url)
    return url, {"connect_args": {"timeout": 60}} if url.startswith("sqlite") else {"pool_pre_ping": True}


def _connect(url: str, options: dict[str, Any]) -> RDBStorage:
    for _ in range(_ATTEMPTS - 1):
        try:
            return storage_class()(url, engine_kwargs=options)
        except SQLAlchemyError as error:
            # Workers that start together all try to create the tables.
            if not isinstance(error, IntegrityError) and "already exists" not in str(error):
                raise
            time.sleep(0.5)
    return storage_class()(url, engine_kwargs=options)


@contextmanager
def _connection_errors(url: str) -> Iterator[None]:
    try:
        parts = make_url(url)
    except (ArgumentError, ValueError):
        raise SettingsError(
            "--storage takes a database URL, such as sqlite:///study.db or postgresql://USER@HOST/DATABASE."
        ) from None
    if parts.get_backend_name() == "sqlite" and parts.database in (None, "", ":memory:"):
        raise SettingsError("That SQLite URL names no file, so its trials would be lost. Write sqlite:///study.db.")
    shown = parts.set(query={}).render_as_string(hide_password=True)
    try:
        yield
    except ImportError as error:
        if "DB access module" not in str(error):
            raise
        raise SettingsError(
            f"No driver for {shown} is installed ({error.__cause__}). For PostgreSQL, in the selfrag checkout, run: "
            'pip install ".[postgres]"'
        ) from None
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        reason = str(getattr(cause, "orig", cause)).strip().splitlines()[0]
        raise RunError(
            f"Cannot use {shown}: {reason}. Check the URL and the server, and try again: finished trials are kept."
        ) from None
