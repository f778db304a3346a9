"""Reading an MLflow store as a user would, and running `bitsweep ui`."""

import contextlib
import os
import re
import signal
import subprocess
import time

import pytest

from bitsweep.publish.tracking import Tracker, stores
from bitsweep.store import journal
from support import sweeps


def client(store):
    os.environ.update(stores.NO_TELEMETRY)
    from mlflow import MlflowClient

    return MlflowClient(store if isinstance(store, str) else f"sqlite:///{store}")


def runs(store, condition="", deleted=False):
    """(parents, children) of every experiment."""
    reader = client(store)
    experiments = [experiment.experiment_id for experiment in reader.search_experiments()]
    stored = reader.search_runs(experiments, condition, run_view_type=3 if deleted else 1)
    children = [run for run in stored if "mlflow.parentRunId" in run.data.tags]
    return [run for run in stored if run not in children], children


def history(store, run, metric):
    return sorted(
        (point.step, point.value) for point in client(store).get_metric_history(run.info.run_id, metric)
    )


def tracker(folder):
    return Tracker(folder, journal.read(folder).plan, os.environ)


@contextlib.contextmanager
def working_in(folder, uri=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", uri or "")
        yield


def until(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return value


@contextlib.contextmanager
def ui(*arguments, cwd):
    """The running command, and the links that it printed by their labels."""
    command = [*sweeps.COMMAND, "ui", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=cwd, env=sweeps.environment(), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            yield process, dict(re.findall(r"(\w+): +(http\S+)", printed))
        finally:
            process.send_signal(signal.SIGTERM)
