"""Bringing MLflow's runs into line with a sweep, by adding only what is missing or has changed.

Runs are found again by their tags, so logging can stop at any point and go on later. Tags can be rewritten,
but params and metrics cannot. So after writing those, a run gets a hidden tag with their digest: a run without
it is unfinished and is written again, and a run with another digest is outdated and is replaced. The
digest leaves out a run's context and largest values, so that an earlier release's run gains them and keeps its id.
"""

from __future__ import annotations

import getpass
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from bitsweep.core import records
from bitsweep.publish.tracking import mlflow_internals, runs
from bitsweep.publish.tracking.rows_internals import Point, Rows
from bitsweep.publish.tracking.runs import EFFECTIVE, SERIES, SWEEP, Metrics, Run
from bitsweep.publish.tracking.stores import LoggedSweep

_PARENT = "mlflow.parentRunId"
# The digests of a run's own params and metrics, and of the metrics that it gains from its crossings.
_MEASURED = f"{mlflow_internals.HIDDEN_TAG}bitsweep.measured"
_CROSSED = f"{mlflow_internals.HIDDEN_TAG}bitsweep.crossed"


@dataclass
class _StoredRun:
    """A run as the store holds it."""

    id: str
    started: int
    status: str
    tags: dict[str, str]
    # The names of its params and metrics.
    params: set[str] = field(default_factory=set)
    metrics: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, run: Any) -> _StoredRun:
        info, data = run.info, run.data
        return cls(
            info.run_id, info.start_time, info.status, dict(data.tags), set(data.params), set(data.metrics)
        )


class ThroughClient:
    """The same calls as `Rows`, for any store."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def create_run(self, experiment: str, tags: Mapping[str, str]) -> tuple[str, int]:
        info = self._client.create_run(experiment, tags=dict(tags)).info
        return info.run_id, info.start_time

    def log(
        self, run: str, points: Sequence[Point], params: Mapping[str, str], tags: Mapping[str, str]
    ) -> None:
        metrics, given = [Metric(*point) for point in points], [Param(*param) for param in params.items()]
        # The client splits what exceeds MLflow's limits, and the digests among the tags must not arrive first.
        if len(metrics) + len(given) + len(tags) > 1000 or len(given) + len(tags) > 100:
            self._client.log_batch(run, metrics, given, synchronous=True)
            metrics, given = [], []
        self._client.log_batch(run, metrics, given, [RunTag(*tag) for tag in tags.items()], synchronous=True)

    def show(self, run: str, key: str, step: int, value: float) -> None:
        """MLflow has no call for this, and shows the last point."""

    def end_run(self, run: str, status: str) -> None:
        self._client.set_terminated(run, status)

    def commit(self) -> None:
        """Each call has been committed."""


class RunWriter:
    """Writes one sweep's runs. After any error, make a new one: it starts from what the store really holds."""

    def __init__(
        self,
        client: MlflowClient,
        experiment: str,
        sweep: str,
        parent: Run,
        progress: Callable[[], None],
        rows: Rows | None = None,
    ) -> None:
        """Find or create the sweep's parent run in the experiment with this id.

        `progress` is called after each step that succeeds.
        """
        self._client = client
        self._sink = rows or ThroughClient(client)
        self._sweep = sweep
        self._progress = progress
        self._experiment = experiment
        self._children: dict[str, _StoredRun] = {}
        # Older servers cannot search for a tag's absence.
        found = list(self._search(f"tags.`{SWEEP}` = '{sweep}'"))
        existing = next((stored for stored in found if _PARENT not in stored.tags), None)
        self._parent = existing or self._create(parent.tags)
        self._write(self._parent, replace(parent, status=self._parent.status), {_MEASURED: "parent"})
        for stored in (stored for stored in found if stored.tags.get(_PARENT) == self._parent.id):
            # A request that timed out can still arrive after the run was created again.
            if SERIES in stored.tags and self._children.setdefault(stored.tags[SERIES], stored) is not stored:
                client.delete_run(stored.id)

    def status(self, series: str) -> str | None:
        """Give the status of a series' run, if it has one."""
        return self._children[series].status if series in self._children else None

    def log(self, run: Run, crossed: Metrics | None = None) -> None:
        """Create or update a series' run. `crossed` holds the metrics from its crossings, once they are final."""
        series = run.tags[SERIES]
        digests = {
            _MEASURED: records.identify([run.params, run.metrics]) if run.metrics else "",
            _CROSSED: records.identify(crossed) if crossed else "",
        }
        stored = self._children.get(series)
        if stored and any(stored.tags.get(key, digest) != digest for key, digest in digests.items()):
            self._client.delete_run(stored.id)
            stored = None
        if stored is None:
            self._set_status(self._parent, "RUNNING")
            stored = self._children[series] = self._create({**run.tags, _PARENT: self._parent.id})
        # An earlier attempt at the series may have read other settings back.
        stale = {key: "" for key in stored.tags if key.startswith(EFFECTIVE)}
        self._write(stored, replace(run, tags=stale | run.tags), digests, crossed)

    def keep_only(self, series: set[str]) -> None:
        """Delete the runs of other series. One that no node could run gives way to others once a node can."""
        for name in self._children.keys() - series:
            self._client.delete_run(self._children.pop(name).id)

    def save_views(self, views: Mapping[str, Any]) -> None:
        for name, state in views.items():
            self._client.set_experiment_tag(
                self._experiment, mlflow_internals.VIEW_TAG + name, json.dumps(state)
            )

    def upload(self, folder: Path, path: str) -> None:
        """Make a file in the sweep's folder an artifact of the parent, under the same relative path."""
        self._client.log_artifact(self._parent.id, str(folder / path), path.rpartition("/")[0] or None)
        self._progress()

    def end(self, run: Run) -> None:
        """Give the parent run the sweep's totals and final status."""
        # Of several points at one step MLflow shows the newest, which is right for totals that grow.
        self._parent.started = int(time.time() * 1000)
        self._write(self._parent, run, {_CROSSED: records.identify(run.metrics)}, run.metrics)

    def interrupt(self) -> None:
        if self._parent.status == "RUNNING":
            self._set_status(self._parent, "KILLED")
            self._sink.commit()

    def ids(self) -> LoggedSweep:
        ids = {series: stored.id for series, stored in self._children.items()}
        return LoggedSweep(sweep=self._sweep, experiment=self._experiment, parent=self._parent.id, runs=ids)

    def _search(self, condition: str) -> Iterator[_StoredRun]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment], condition, order_by=["attributes.start_time ASC"], page_token=token
            )
            yield from map(_StoredRun.of, page)
            if not (token := page.token):
                return
            self._progress()

    def _create(self, tags: Mapping[str, str]) -> _StoredRun:
        known = {**tags, SWEEP: self._sweep, "mlflow.source.name": "bitsweep"}
        # A container's user may have no name.
        with suppress(KeyError, OSError):
            known["mlflow.user"] = getpass.getuser()
        known = {key: text for key, text in known.items() if text}
        return _StoredRun(*self._sink.create_run(self._experiment, known), "RUNNING", known)

    def _write(
        self, stored: _StoredRun, run: Run, digests: dict[str, str], crossed: Metrics | None = None
    ) -> None:
        """Send what the stored run lacks."""
        wanted = run.tags | digests
        tags = {key: text for key, text in wanted.items() if text and stored.tags.get(key) != text}
        unwritten = _MEASURED in tags or (stored.status == "RUNNING" and _MEASURED not in stored.tags)
        metrics = (run.metrics if unwritten else {}) | (crossed if crossed and _CROSSED in tags else {})
        lines = run.metrics | (crossed or {})
        metrics |= {key: line for key, line in runs.largest(lines).items() if key not in stored.metrics}
        params = {key: text for key, text in run.context.items() if key not in stored.params}
        params |= run.params if unwritten else {}
        changes = bool(metrics or params or tags)
        if changes:
            # Points that are sent again have the same timestamp, which makes the store drop them.
            points = [(key, y, stored.started, x) for key, line in metrics.items() for x, y in line]
            self._sink.log(stored.id, points, params, tags)
            stored.tags |= tags
            stored.params |= params.keys()
            stored.metrics |= metrics.keys()
            for key in lines.keys() & runs.PEAKED:
                step, value = max(reversed(lines[key]), key=lambda point: point[1])
                self._sink.show(stored.id, key, step, value)
        for key in [key for key, text in wanted.items() if not text and key in stored.tags]:
            self._sink.commit()
            self._client.delete_tag(stored.id, key)
            del stored.tags[key]
        self._set_status(stored, run.status)
        self._sink.commit()
        if changes:
            self._progress()

    def _set_status(self, stored: _StoredRun, status: str) -> None:
        if stored.status != status:
            if status == "RUNNING":
                self._client.update_run(stored.id, status)
            else:
                self._sink.end_run(stored.id, status)
            stored.status = status
