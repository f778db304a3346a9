"""Reading an MLflow store as a user would, and running `bitsweep ui`."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from bitsweep.publish.tracking import Tracker, examples, stores
from bitsweep.publish.tracking import runs as described
from bitsweep.store import journal
from bitsweep.text.names import Namer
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


def assert_whole(store, folder):
    """The store has the folder's sweep once, with every param, tag, point and file. Gives the parent run."""
    state = journal.read(folder)
    results, charted = state.results(), examples.charted(state.results())
    varied = Namer((point.task, point.settings) for point in state.plan.points).axes()
    facts = described.SweepFacts(stores.read_logged(folder).label, results.seed, varied)
    [parent], children = runs(store, of_sweep(results))
    by_series = {run.data.tags["bitsweep.series"]: run for run in children}
    assert (len(children), set(by_series)) == (len(results.series), {series.id for series in results.series})
    for series in results.series:
        run = by_series[series.id]
        name = run.data.tags["series_name"]
        own = described.child(series, name, results.hardware.get(series.hardware), facts)
        differing = [c for c in results.crossings if c.status == "differs" and series.id in c.series]
        crossed = described.of_crossings(series, differing, {each.id: each for each in results.series})
        assert (run.info.status, run.data.params) == (own.status, own.context | own.params)
        assert run.info.run_name == own.tags["mlflow.runName"]
        tags = own.tags | crossed.tags | {"line": charted.get(series.id)}
        tags = {key: text for key, text in tags.items() if text}
        assert _shown(run.data.tags) == _shown(tags | {"bitsweep.sweep": results.id})
        lines = own.metrics | crossed.metrics
        assert {key: history(store, run, key) for key in run.data.metrics} == lines | described.largest(lines)
    assert parent.info.status == ("FINISHED" if results.complete else "FAILED")
    with tempfile.TemporaryDirectory() as files, pytest.MonkeyPatch.context() as patch:
        # MLflow looks for a server's artifacts through this variable, whatever the client was given.
        patch.setenv("MLFLOW_TRACKING_URI", client(store).tracking_uri)
        scripts = [f"scripts/{path.name}" for path in folder.glob("scripts/*.py")]
        for name in ("summary.txt", "config.yaml", "results.json", "report.html", *scripts):
            fetched = client(store).download_artifacts(parent.info.run_id, name, files)
            assert Path(fetched).read_bytes() == (folder / name).read_bytes()
    return parent


def _shown(tags):
    return {key: text for key, text in tags.items() if not key.startswith("mlflow.")}


def of_sweep(results):
    return f"tags.`bitsweep.sweep` = '{results.id}'"


def log(folder, uri=None, **variables):
    """Log a sweep from the folder above its own, and give the closing message."""
    with working_in(folder.parent, uri):
        plan = journal.read(folder).plan
        with Tracker(folder, plan, {**os.environ, **variables}) as running:
            return running.finish()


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
def ui(*arguments, cwd, **options):
    """The running command, and the links that it printed by their labels."""
    command = [*sweeps.COMMAND, "ui", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=cwd, env=sweeps.environment(), stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            yield process, dict(re.findall(r"(\w+): +(http\S+)", printed))
        finally:
            process.send_signal(signal.SIGTERM)
