import sqlite3
from contextlib import closing

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import RDBStorage

from selfrag.patches.optuna_storage import Database

SPACE = {"w": FloatDistribution(0, 3), "k": IntDistribution(1, 5), "selector": CategoricalDistribution(["a", "é'"])}


def test_the_rows_are_those_that_optuna_writes(tmp_path):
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
    dumps = []
    for kind in (RDBStorage, Database):
        path = tmp_path / f"{kind.__name__}.db"
        study = optuna.create_study(storage=kind(f"sqlite:///{path}"), study_name="s", directions=["maximize"] * 2)
        study.add_trials(trials)
        with closing(sqlite3.connect(path)) as connection:
            dumps.append([line for line in connection.iterdump() if line.startswith("INSERT")])
        assert [trial.params for trial in study.trials] == [trial.params for trial in trials]
        assert study.ask(SPACE).number == 3
    assert dumps[0] == dumps[1]


def test_optuna_still_calls_the_method_that_is_replaced():
    assert "_get_prepared_new_trial" in RDBStorage._create_new_trial.__code__.co_names
