"""Keeping MLflow's runs in step with one sweep's journal.

While the sweep runs, each new series gets its run. At its end, the runs get what came later (crossings, causes
and remedies) and the parent gets the files. After an error the store is opened afresh.
"""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bitsweep.core import redaction
from bitsweep.protocol.measuring import Observation
from bitsweep.publish.tracking import (
    database,
    database_server,
    examples,
    experiments,
    labels,
    rate_limit,
    rows_internals,
    runs,
    stores,
    view,
)
from bitsweep.publish.tracking.patience import Patience, show_life, tell
from bitsweep.results import Series
from bitsweep.store import folders
from bitsweep.store.journal import Follower
from bitsweep.store.state import SweepState
from bitsweep.text import names, phrases

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from bitsweep.publish.tracking.writer import RunWriter

logger = logging.getLogger(__name__)

FILES = (folders.SUMMARY, folders.CONFIG, folders.RESULTS, folders.REPORT)
# After so many, the rest would be refused too, and each refusal may take a request's whole time limit.
MOST_REFUSALS = 5


class FilesRefused(Exception):
    """The runs are whole, and the store did not take the files that the message names."""


class MlflowSync:
    def __init__(
        self, folder: Path, config: stores.MlflowConfig, environment: Mapping[str, str], patience: Patience
    ) -> None:
        self._patience = patience
        self._folder = folder
        self._environment = environment
        self._experiment = experiments.choose(folder, config, environment)
        self._store = stores.choose(folder, config, environment)
        # A server says itself where artifacts go. A bare database does not.
        artifacts = (self._store.database or stores.default_database()).with_name(database.ARTIFACTS)
        self._artifacts = artifacts if self._store.is_sql else None
        self._follower, self._state = Follower(folder), SweepState()
        self._writer: RunWriter | None = None
        self._rows: rows_internals.Rows | None = None
        self._names = names.Namer(())
        self._facts = runs.SweepFacts("", 0, ())
        self._caught_up = False
        # The series and files that have been brought up to date since the sweep ended.
        self._final: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    @property
    def finished_count(self) -> int:
        return len(self._final)

    @property
    def where(self) -> str:
        return _place(self._store)

    def close(self) -> None:
        """Drop the connection, so that the next step starts from what the store really holds."""
        if self._rows:
            self._rows.close()
        self._writer = self._rows = None

    def interrupt(self) -> None:
        """Mark the sweep as killed, if there is a run to mark."""
        if self._writer:
            self._writer.interrupt()

    def _connect(self) -> RunWriter:
        store = stores.with_password(self._store, self._environment)

        from mlflow import MlflowClient

        from bitsweep.publish.tracking.writer import RunWriter

        if store.database:
            store.database.parent.mkdir(parents=True, exist_ok=True)
            os.chdir(store.database.parent)
            database.create(store.database)
            with self._patience.long_step():
                database.upgrade(store.database, tell)
            database.follow_move(store.database)
        elif store.is_sql:
            database_server.check(store.uri)
        rate_limit.wait_out(self._patience.wait_for_limit)
        client = MlflowClient(store.uri)
        gc.freeze()
        gc.enable()
        self._read()
        self._caught_up = False
        plan = self._state.plan
        if store.database and rows_internals.are_known(store.database):
            self._rows = rows_internals.Rows(store.database)
        experiment = self._earlier_experiment(client) or experiments.find_or_create(
            client, experiments.acceptable(self._experiment, store), self._artifacts
        )
        writer = RunWriter(
            client, experiment, plan.id, runs.parent(plan), self._patience.progress, self._rows
        )
        self._names = names.Namer((point.task, point.settings) for point in plan.points)
        # A param cannot be rewritten, so a sweep keeps its label when its folder is renamed.
        logged = stores.read_logged(self._folder)
        label = (logged and logged.label) or labels.of_sweep(plan, self._folder)
        self._facts = runs.SweepFacts(label, plan.seed, self._names.axes())
        writer.save_views(view.build(plan.id, self._facts.varied))
        self._note_ids(writer)
        logger.info("opened %s, experiment %s", store.database or store.uri, experiment)
        return writer

    def _earlier_experiment(self, client: MlflowClient) -> str | None:
        """Find the experiment that holds the sweep in this store already, whatever it is called by now."""
        logged, last = stores.read_logged(self._folder), stores.last_used(self._folder)
        if logged and last and logged.parent and _place(last) == self.where:
            return experiments.holding(client, logged.parent)
        return None

    def _read(self) -> list[str]:
        """Take in the journal's new records, and name the series among them."""
        added = self._follower.poll()
        for record in added:
            self._state.add(record)
        return [record.series.id for record in added if isinstance(record, Observation)]

    def follow(self) -> None:
        """Log the series that have no run, or have run again to another end. Other changes wait for the end."""
        writer = self._writer = self._writer or self._connect()
        arrived = self._read()
        if self._caught_up:
            waiting = [self._state.series(name) for name in arrived]
        else:
            # This also has the series that no node can run, which are in no record.
            waiting = list(self._state.results().series) if self._state.observations else []
            self._caught_up = bool(waiting)
        for series in waiting:
            if not self._patience.sweep_is_over and writer.status(series.id) != runs.STATUS[series.status]:
                writer.log(self._child_run(series))

    def finish(self) -> None:
        """Bring every run up to date, and end the parent."""
        writer = self._writer = self._writer or self._connect()
        self._read()
        results = self._state.results()
        differing = runs.differing_crossings(results)
        # Until every series has run, the crossings are partial, and metrics cannot be taken back.
        settled = not results.pending and not any(
            observation.lost for observation in self._state.observations.values()
        )
        charted, by_id = examples.charted(results), {series.id: series for series in results.series}
        for series in results.series:
            run = self._child_run(series)
            tags, metrics = runs.of_crossings(series, differing.get(series.id, ()), by_id)
            tags[runs.LINE] = charted.get(series.id, "")
            writer.log(replace(run, tags=run.tags | tags), metrics if settled else None)
            self._final.add(series.id)
        writer.keep_only({series.id for series in results.series})
        scripts = sorted(
            f"{folders.SCRIPTS}/{path.name}" for path in (self._folder / folders.SCRIPTS).glob("*.py")
        )
        files = [name for name in (*FILES, *scripts) if (self._folder / name).is_file()]
        summary = (self._folder / folders.SUMMARY).read_text("utf-8") if folders.SUMMARY in files else ""
        writer.save_views(view.build(results.id, self._facts.varied, results))
        self._note_ids(writer)
        # Files go to another service than runs do, which may fail or hang. So the parent ends first.
        writer.end(runs.ended(results, summary))
        self._upload(writer, files)
        logger.info("logged %d series and %d files", len(results.series), len(files))

    def _upload(self, writer: RunWriter, files: list[str]) -> None:
        """Upload each file that has not gone yet. One that is refused, as too large perhaps, stops no other."""
        refused: dict[str, Exception] = {}
        for file in files:
            if file not in self._final and len(refused) < MOST_REFUSALS:
                try:
                    writer.upload(self._folder, file)
                    self._final.add(file)
                except Exception as error:
                    refused[file] = error
                    show_life()
        if refused:
            missing = phrases.listed(file for file in files if file not in self._final)
            raise FilesRefused(missing) from next(iter(refused.values()))

    def _child_run(self, series: Series) -> runs.Run:
        name = self._names(series, with_hardware=len(self._state.classes) > 1)
        hardware_class = self._state.classes.get(series.hardware or "")
        hardware = hardware_class.hardware if hardware_class else None
        return runs.child(series, name, hardware, self._facts)

    def _note_ids(self, writer: RunWriter) -> None:
        stores.write_logged(
            self._folder,
            self._store,
            replace(writer.ids(), experiment_name=self._experiment, label=self._facts.label),
        )


def _place(store: stores.Store) -> str:
    return redaction.redact(str(store.database or store.uri))
