import sys

import pytest
import torch

import selfrag
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit

TRACKED = Settings(device="cpu", training={"precision": "float32"}, tracking={"to": "mlflow", "project": "desk"})


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    """With its store in a folder, which needs no database to be migrated."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    import mlflow

    return mlflow


def train(folder):
    weight = torch.nn.Parameter(torch.zeros(1))
    plan = TrainingPlan([[1.0]] * 3, lambda batch: ((weight - batch[0]) ** 2).sum(), 0.1, "training a line")
    return fit([weight], plan, TrainingSetup(TRACKED, DistributedState()), folder)


def only_run(mlflow, project):
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name(project).experiment_id])
    assert run.info.status == "FINISHED"
    return run, lambda name: [metric.value for metric in client.get_metric_history(run.info.run_id, name)]


def test_training_reports_each_steps_loss_and_the_settings(mlflow, tmp_path):
    losses = train(tmp_path)
    run, history = only_run(mlflow, "desk")
    assert history("loss") == losses and len(losses) == 3
    assert (run.info.run_name, run.data.params["training.precision"]) == ("training a line", "float32")


def test_a_study_reports_each_trial_and_its_presets(mlflow, copied):
    results = selfrag.Run(copied[1]).tune(trials=0, settings={"tracking.to": "mlflow"})
    run, history = only_run(mlflow, "selfrag")
    assert len(history("quality")) == len(history("params/k")) == results["trials"]
    assert run.data.metrics["accurate/cost"] == results["dev"]["accurate"]["figures"]["cost"]


def test_a_tracker_that_fails_costs_one_warning_and_no_training(mlflow, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "no-such-scheme:nowhere")
    assert len(train(tmp_path)) == 3 and capsys.readouterr().err.count("no longer reported to mlflow") == 1


def test_a_missing_library_stops_a_run_before_any_work(copied, quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(selfrag.SelfRAGError, match=r"pip install \".\[wandb\]\""):
        selfrag.adapt(copied[0], out=copied[1], profile="laptop", settings=quick | {"tracking.to": "wandb"})
