import json

import pytest

from bitsweep.publish.tracking import experiments, stores
from support import planted, probing
from support.tracking import client, log, runs

VARIABLE = {"MLFLOW_EXPERIMENT_NAME": "from the variable"}


def chosen(folder, environment, *overrides):
    return experiments.choose(
        folder, stores.MlflowConfig(**probing.plan_of("task=dot", *overrides).mlflow), environment
    )


@pytest.mark.parametrize(
    ("overrides", "environment", "name"),
    [
        ((), {}, "bitsweep"),
        ((), VARIABLE, "from the variable"),
        (("mlflow=server",), VARIABLE, "from the variable"),
        (("mlflow.experiment=bitsweep",), VARIABLE, "bitsweep"),
    ],
)
def test_the_config_goes_before_the_variable(tmp_path, overrides, environment, name):
    assert chosen(tmp_path, environment, *overrides) == name


def test_the_first_choice_holds_though_no_store_has_answered(tmp_path):
    assert chosen(tmp_path, VARIABLE) == chosen(tmp_path, {}) == "from the variable"
    assert stores.last_used(tmp_path) is None


def test_a_sweep_that_an_earlier_release_logged_ignores_the_variable(tmp_path):
    (tmp_path / "mlflow.json").write_text(json.dumps({"uri": "http://127.0.0.1:1", "parent": "run"}))
    assert chosen(tmp_path, VARIABLE) == "bitsweep"


@pytest.mark.parametrize(
    ("uri", "name", "expected"),
    [
        ("databricks", "bitsweep", "/Shared/bitsweep"),
        ("databricks://profile", "upgrades", "/Shared/upgrades"),
        ("https://team.cloud.databricks.com/?o=1", "bitsweep", "/Shared/bitsweep"),
        ("databricks", "/Users/me/bits", "/Users/me/bits"),
        ("https://mlflow.example.com/a.databricks.com", "bitsweep", "bitsweep"),
    ],
)
def test_a_name_for_databricks_is_an_absolute_path(uri, name, expected):
    assert experiments.acceptable(name, stores.parse(uri)) == expected


@pytest.mark.slow
def test_a_sweep_keeps_to_its_experiment_under_another_variable_or_name(tmp_path):
    folder, store = tmp_path / "sweep", tmp_path / "bitsweep-runs/mlflow.db"
    planted.sweep(folder)
    log(folder, **VARIABLE)
    began = client(store).get_experiment_by_name("from the variable").experiment_id
    client(store).rename_experiment(began, "renamed")
    log(folder, MLFLOW_EXPERIMENT_NAME="another")
    assert [[run.info.experiment_id for run in part] for part in runs(store)] == [[began], [began]]
    assert {experiment.name for experiment in client(store).search_experiments()} == {"Default", "renamed"}
