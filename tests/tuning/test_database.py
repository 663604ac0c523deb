import sqlite3
from contextlib import closing

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import RDBStorage
from sqlalchemy import event

from selfrag.patches import switch
from selfrag.patches.optuna_storage import add_trials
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
            add_trials(study, storage, trials[:1])
            add_trials(study, storage, trials[1:])
            with closing(sqlite3.connect(path)) as connection:
                dumps[enabled] = [line for line in connection.iterdump() if line.startswith("INSERT")]
            assert [trial.params for trial in study.trials] == [trial.params for trial in trials]
            assert study.ask(SPACE).number == 3
    assert dumps[True] == dumps[False]
    assert statements.count(True) < statements.count(False)


def test_a_worker_sees_its_own_trials_as_others_read_them_and_theirs_between(tmp_path):
    def trial(k):
        return optuna.trial.create_trial(params={"w": k / 3, "k": k, "selector": "a"}, distributions=SPACE, value=k)

    with opened(tmp_path / "s.db", None) as ours, opened(tmp_path / "s.db", None) as theirs:
        studies = {
            each: optuna.create_study(storage=each, study_name="s", load_if_exists=True) for each in (ours, theirs)
        }
        for batches in ([(ours, [1, 2])], [(theirs, [3]), (ours, [4])], [(ours, [5])]):
            for storage, ks in batches:
                add_trials(studies[storage], storage, list(map(trial, ks)))
            assert studies[ours].trials == studies[theirs].trials
        assert [(each.number, each.value) for each in studies[ours].trials] == [(k - 1, k) for k in range(1, 6)]
