"""Optuna's relational storage, with finished trials inserted in bulk through its private tables, and not read back."""

import copy
import json
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import distribution_to_json
from optuna.storages import RDBStorage
from optuna.storages._rdb import models
from optuna.storages._rdb.storage import _create_scoped_session
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import select

from selfrag.patches.switch import is_enabled


def storage_class() -> type[RDBStorage]:
    """The class to open a study's database with: Optuna's own when patches are off."""
    return BulkInsertStorage if is_enabled() else RDBStorage


def add_trials(study: Study, storage: RDBStorage, trials: Sequence[FrozenTrial]) -> None:
    if not isinstance(storage, BulkInsertStorage):
        study.add_trials(trials)
    elif trials:
        storage.insert(study._study_id, trials)


class BulkInsertStorage(RDBStorage):
    """Optuna commits each new trial, and checks its values with queries that take longer than replaying it.

    A study's name covers its space, so there is nothing to check. The rows are those that Optuna would write.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._inserted: dict[int, FrozenTrial] = {}

    def insert(self, study_id: int, trials: Sequence[FrozenTrial]) -> None:
        stored = list(map(copy.copy, trials))
        parts: defaultdict[type[models.BaseModel], list[dict[str, object]]] = defaultdict(list)
        rows = [
            models.TrialModel(
                study_id=study_id, state=t.state, datetime_start=t.datetime_start, datetime_complete=t.datetime_complete
            )
            for t in trials
        ]
        with _create_scoped_session(self.scoped_session) as session:
            # No other worker's trial comes between these: a server locks the study here, and SQLite at the flush.
            models.StudyModel.find_or_raise_by_id(study_id, session, for_update=True)
            session.add_all(rows)
            session.flush()
            for number, (row, trial) in enumerate(zip(rows, stored, strict=True), rows[0].count_past_trials(session)):
                row.number, trial.number, trial._trial_id = number, number, row.trial_id
                for table, own in _parts(trial).items():
                    parts[table] += [{"trial_id": row.trial_id, **part} for part in own]
            for table in filter(parts.get, parts):
                session.execute(table.__table__.insert(), parts[table])
        self._inserted |= {trial._trial_id: trial for trial in stored}

    def _get_trials(
        self,
        study_id: int,
        states: Container[TrialState] | None,
        included_trial_ids: set[int],
        trial_id_greater_than: int,
    ) -> list[FrozenTrial]:
        ids = select(models.TrialModel.trial_id).filter_by(study_id=study_id)
        with _create_scoped_session(self.scoped_session) as session:
            new = sorted(session.scalars(ids.where(models.TrialModel.trial_id > trial_id_greater_than)))
        if new and states is None and not included_trial_ids and self._inserted.keys() >= set(new):
            return [self._inserted[trial_id] for trial_id in new]
        return super()._get_trials(study_id, states, included_trial_ids, trial_id_greater_than)


def _parts(trial: FrozenTrial) -> dict[type[models.BaseModel], list[dict[str, object]]]:
    values = map(models.TrialValueModel.value_to_stored_repr, trial.values or ())
    return {
        models.TrialValueModel: [
            {"objective": index, "value": value, "value_type": kind} for index, (value, kind) in enumerate(values)
        ],
        models.TrialParamModel: [
            {
                "param_name": name,
                "param_value": trial.distributions[name].to_internal_repr(value),
                "distribution_json": distribution_to_json(trial.distributions[name]),
            }
            for name, value in trial.params.items()
        ],
        models.TrialUserAttributeModel: _attributes(trial.user_attrs),
        models.TrialSystemAttributeModel: _attributes(trial.system_attrs),
    }


def _attributes(attributes: dict[str, object]) -> list[dict[str, object]]:
    return [{"key": key, "value_json": json.dumps(value)} for key, value in attributes.items()]
