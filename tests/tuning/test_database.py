import sqlite3
from contextlib import closing

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import RDBStorage
from sqlalchemy import event

from selfrag.patches import switch
from selfrag.tuning.storage import opened

SPACE = {"w": FloatDistribution(0, 3), "k": IntDistribution(1, 5), "selector": CategoricalDistribution(["a", "é'"])}


def test_the_patch_writes_the_rows_that_optuna_writes_in_fewer_statements(tmp_path, request):
    request.addfinalizer(lambda: switch.set_enabled(True))
    trials = [
        optuna.trial.create_trial(
            params={"w": k / 2, "k": k, "selector": "é'"},
            distributions=SPACE,
            values=[k / 3, float("inf")],
            user_attrs={"figures": {"quality": k}} if k > 1 else {},
            system_attrs={"outcome": "x" * 5000},
            constraints={"coverage >= 90": k - 2.0},
        )
        for k in (1, 2, 3)
    ]
    dumps, statements = {}, []
    for enabled in (False, True):
        switch.set_enabled(enabled)
        path = tmp_path / f"{enabled}.db"
        with opened(path, None) as storage:
            assert (type(storage) is RDBStorage) == (not enabled)
            study = optuna.create_study(storage=storage, study_name="s", directions=["maximize"] * 2)
            event.listen(storage.engine, "before_cursor_execute", lambda *_, on=enabled: statements.append(on))
            study.add_trials(trials)
            with closing(sqlite3.connect(path)) as connection:
                dumps[enabled] = [line for line in connection.iterdump() if line.startswith("INSERT")]
            assert [trial.params for trial in study.trials] == [trial.params for trial in trials]
            assert study.ask(SPACE).number == 3
    assert dumps[True] == dumps[False]
    assert statements.count(True) < statements.count(False)
