"""Bringing MLflow's runs into line with a sweep, by adding only what is missing or has changed."""

from __future__ import annotations

import getpass
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from bitsweep.core import records
from bitsweep.publish.tracking import database, places
from bitsweep.publish.tracking.runs import SERIES, SWEEP, Metrics, Run

_PARENT = "mlflow.parentRunId"
# Digests of what MLflow cannot rewrite, each written after what it stands for. The UI hides "mlflow.*".
_MEASURED, _CROSSED = "mlflow.bitsweep.measured", "mlflow.bitsweep.crossed"


@dataclass
class _Stored:
    id: str
    started: int
    status: str
    tags: dict[str, str]

    @classmethod
    def of(cls, run: Any) -> _Stored:
        return cls(run.info.run_id, run.info.start_time, run.info.status, dict(run.data.tags))


class Mirror:
    """One sweep's runs. After any error, make a new one: it starts from what the store really holds."""

    def __init__(
        self,
        client: MlflowClient,
        experiment: str,
        artifacts: Path | None,
        sweep: str,
        parent: Run,
        progress: Callable[[], None],
    ) -> None:
        self._client = client
        self._sweep = sweep
        self._progress = progress
        self._experiment = self._open(experiment, artifacts)
        self._children: dict[str, _Stored] = {}
        found = next(self._search(f"tags.`{SWEEP}` = '{sweep}' and tags.`{_PARENT}` IS NULL"), None)
        self._parent = found or self._create(parent.tags)
        self._write(self._parent, replace(parent, status=self._parent.status), {_MEASURED: "parent"})
        for stored in list(self._search(f"tags.`{_PARENT}` = '{self._parent.id}'")) if found else ():
            # A request that timed out can still arrive after the run was created again.
            if SERIES in stored.tags and self._children.setdefault(stored.tags[SERIES], stored) is not stored:
                client.delete_run(stored.id)

    def has(self, series: str) -> bool:
        return series in self._children

    def log(self, run: Run, crossed: Metrics | None = None) -> None:
        """Params and metrics cannot be taken back, so a run that holds outdated ones is replaced."""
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
            self._mark(self._parent, "RUNNING")
            stored = self._children[series] = self._create({**run.tags, _PARENT: self._parent.id})
        self._write(stored, run, digests, crossed)

    def keep_only(self, series: set[str]) -> None:
        """A series that no node could run gives way to others once one can."""
        for name in self._children.keys() - series:
            self._client.delete_run(self._children.pop(name).id)

    def save_view(self, view: Mapping[str, Any]) -> None:
        key = f"mlflow.sharedViewState.{places.view_key(self._sweep)}"
        self._client.set_experiment_tag(self._experiment, key, json.dumps(view))

    def end(self, run: Run, files: list[Path]) -> None:
        for file in files:
            self._client.log_artifact(self._parent.id, str(file))
            self._progress()
        # Of several points at one step MLflow shows the newest, which is right for totals that grow.
        self._parent.started = int(time.time() * 1000)
        self._write(self._parent, run, {_CROSSED: records.identify(run.metrics)}, run.metrics)

    def interrupt(self) -> None:
        if self._parent.status == "RUNNING":
            self._mark(self._parent, "KILLED")

    def receipt(self, blank: places.Receipt) -> places.Receipt:
        runs = {series: stored.id for series, stored in self._children.items()}
        return replace(
            blank, sweep=self._sweep, experiment=self._experiment, parent=self._parent.id, runs=runs
        )

    def _open(self, name: str, artifacts: Path | None) -> str:
        """A deleted experiment keeps its name and takes no runs, so the next is called "name-2"."""
        for candidate in itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2))):
            found = self._client.get_experiment_by_name(candidate)
            if found is None or found.lifecycle_stage == "active":
                break
        if found:
            return str(found.experiment_id)
        home = artifacts.as_uri() if artifacts else None
        tags = {"mlflow.experimentKind": "custom_model_development"}
        tags |= {database.HOME_TAG: home} if home else {}
        return str(self._client.create_experiment(candidate, home, tags))

    def _search(self, condition: str) -> Iterator[_Stored]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment], condition, order_by=["attributes.start_time ASC"], page_token=token
            )
            yield from map(_Stored.of, page)
            if not (token := page.token):
                return
            self._progress()

    def _create(self, tags: Mapping[str, str]) -> _Stored:
        known = {**tags, SWEEP: self._sweep, "mlflow.source.name": "bitsweep"}
        # A container's user may have no name.
        with suppress(KeyError, OSError):
            known["mlflow.user"] = getpass.getuser()
        return _Stored.of(
            self._client.create_run(self._experiment, tags={k: v for k, v in known.items() if v})
        )

    def _write(
        self, stored: _Stored, run: Run, digests: dict[str, str], crossed: Metrics | None = None
    ) -> None:
        wanted = run.tags | digests
        tags = {key: text for key, text in wanted.items() if text and stored.tags.get(key) != text}
        fresh = _MEASURED in tags or (stored.status == "RUNNING" and _MEASURED not in stored.tags)
        metrics = (run.metrics if fresh else {}) | (crossed if crossed and _CROSSED in tags else {})
        if fresh or tags:
            # The client splits what exceeds MLflow's limits, and the digests must not arrive before the rest.
            # Points that are sent again have the same timestamp, which makes the store drop them.
            points = [Metric(key, y, stored.started, x) for key, line in metrics.items() for x, y in line]
            params = [Param(*param) for param in run.params.items()] if fresh else []
            if len(points) + len(params) + len(tags) > 1000 or len(params) + len(tags) > 100:
                self._client.log_batch(stored.id, points, params, synchronous=True)
                points, params = [], []
            marks = [RunTag(*tag) for tag in tags.items()]
            self._client.log_batch(stored.id, points, params, marks, synchronous=True)
            stored.tags |= tags
        for key in [key for key, text in wanted.items() if not text and key in stored.tags]:
            self._client.delete_tag(stored.id, key)
            del stored.tags[key]
        self._mark(stored, run.status)
        if fresh or tags:
            self._progress()

    def _mark(self, stored: _Stored, status: str) -> None:
        if stored.status != status:
            change = self._client.update_run if status == "RUNNING" else self._client.set_terminated
            change(stored.id, status)
            stored.status = status
