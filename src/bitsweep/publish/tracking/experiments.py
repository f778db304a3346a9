"""Which MLflow experiment a sweep goes to."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bitsweep.publish.tracking import database, mlflow_internals, stores

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT = "bitsweep"
NAME_VARIABLE = "MLFLOW_EXPERIMENT_NAME"


def choose(folder: Path, config: stores.MlflowConfig, environment: Mapping[str, str]) -> str:
    """Choose the name that the sweep began with, the config's, the environment's, or the default.

    A first choice is noted in the folder at once, since the store may be down until a later command.
    """
    if logged := stores.read_logged(folder):
        return logged.experiment_name or config.experiment or DEFAULT
    name = config.experiment or environment.get(NAME_VARIABLE) or DEFAULT
    with suppress(OSError):
        stores.write(folder, stores.LoggedSweep(experiment_name=name))
    return name


def acceptable(name: str, store: stores.Store) -> str:
    """On Databricks a name must be an absolute path in the workspace, and every workspace has /Shared."""
    return f"/Shared/{name}" if store.is_databricks and not name.startswith("/") else name


def holding(client: MlflowClient, run: str) -> str | None:
    """Give the id of a run's experiment, unless the run is gone. Deleting an experiment deletes its runs."""
    from mlflow.exceptions import MlflowException

    try:
        info = client.get_run(run).info
    except MlflowException as error:
        # A server with accounts may not say whether a run exists.
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
            return None
        raise
    return str(info.experiment_id) if info.lifecycle_stage == "active" else None


def find_or_create(client: MlflowClient, name: str, artifacts: Path | None) -> str:
    """Give the experiment's id. A deleted one keeps its name and takes no runs, so "name-2" follows it."""
    for candidate in itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2))):
        existing = client.get_experiment_by_name(candidate)
        if existing is None or existing.lifecycle_stage == "active":
            break
    if existing:
        return str(existing.experiment_id)
    location = artifacts.as_uri() if artifacts else None
    tags = mlflow_internals.EXPERIMENT_KIND | ({database.ARTIFACTS_TAG: location} if location else {})
    return str(client.create_experiment(candidate, location, tags))
