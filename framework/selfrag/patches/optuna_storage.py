"""Optuna's relational storage, with a private method overridden to insert a finished trial's rows in bulk."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager

from optuna.distributions import distribution_to_json
from optuna.storages import RDBStorage
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from selfrag.patches.switch import is_enabled


def storage_class() -> type[RDBStorage]:
    """The class to open a study's database with: Optuna's own when patches are off."""
    return BulkInsertStorage if is_enabled() else RDBStorage


class BulkInsertStorage(RDBStorage):
    """Optuna checks each value of a new trial with queries of its own, which take longer than replaying the trial.

    A study's name covers its space, so there is nothing to check. The rows are those that Optuna would write.
    """

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One commit for all that is stored meanwhile: waiting for the disk takes longer than a trial, too."""
        own = self.scoped_session
        with self.engine.begin() as connection:
            self.scoped_session = scoped_session(sessionmaker(bind=connection))
            try:
                yield
            finally:
                self.scoped_session.remove()
                self.scoped_session = own

    def _get_prepared_new_trial(
        self, study_id: int, template_trial: FrozenTrial | None, session: Session
    ) -> models.TrialModel:
        if template_trial is None:
            return super()._get_prepared_new_trial(study_id, None, session)
        bare = copy.copy(template_trial)
        bare.params, bare.values, bare.user_attrs, bare.system_attrs = {}, None, {}, {}
        row = super()._get_prepared_new_trial(study_id, bare, session)
        for table, rows in _parts(template_trial).items():
            if rows:
                session.execute(table.__table__.insert(), [{"trial_id": row.trial_id, **part} for part in rows])
        return row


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
