"""The process that talks to MLflow: it follows a journal until it is told to finish or its input closes.

While the sweep runs, each new series gets its run. When the driver writes a line, the runs get what came later
(crossings, causes and remedies) and the parent gets the files. When the input closes first, the driver is gone,
and the parent is marked as killed. A request that a rate limit refuses waits and is sent again. After any other
error the store is opened afresh, with growing pauses.
"""

from __future__ import annotations

import functools
import gc
import json
import logging
import os
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bitsweep.core import records, redaction
from bitsweep.core.errors import UserError
from bitsweep.protocol.measuring import Observation
from bitsweep.publish.tracking import (
    database,
    database_server,
    experiments,
    rate_limit,
    rows_internals,
    runs,
    stores,
    view,
)
from bitsweep.publish.tracking.tracker import GRACE
from bitsweep.results import Crossing, Series
from bitsweep.store import folders
from bitsweep.store.journal import Follower
from bitsweep.store.state import SweepState
from bitsweep.text import names

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from bitsweep.publish.tracking.writer import RunWriter

logger = logging.getLogger(__name__)

FILES = (folders.SUMMARY, folders.CONFIG, folders.RESULTS, folders.REPORT)
POLL = 0.2
LONGEST_PAUSE = 30.0
# Once the sweep is over someone is waiting, so a store that fails is tried again for only this many seconds.
PATIENCE = 2.0
# Or this many times, counted from the last run or file that got through.
LAST_ATTEMPTS = 5
# A rate limit will pass, so one request may wait this many seconds for it.
RATE_LIMIT_PATIENCE = 600.0


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redaction.redact(super().format(record))


class _DriverGone(BaseException):
    """Ends the logging between two steps. It is no `Exception`, since those are tried again."""


class _GaveUp(BaseException):
    """Ends the logging from inside a request, past MLflow's handlers. The message says why."""


class _FilesRefused(Exception):
    """The runs are whole, and the store did not take the files that the message names."""


class MlflowSync:
    """Keeps MLflow's runs in step with one sweep's journal."""

    def __init__(self, folder: Path, config: stores.MlflowConfig, environment: Mapping[str, str]) -> None:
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
        self._caught_up = self._finishing = self._driver_gone = False
        self._wake = threading.Event()
        self._last_progress = 0.0
        # The series and files that have been brought up to date since the sweep ended.
        self._final: set[str] = set()

    def listen(self) -> None:
        """Wait for the driver's word on standard input. Return once that has closed and the grace has passed."""
        while os.read(0, 64):
            self._finishing = True
            self._wake.set()
        self._driver_gone = True
        self._wake.set()
        # Time to mark the sweep as killed, if there is a run to mark.
        time.sleep(GRACE if self._writer else 0)

    def run(self) -> str | None:
        """Log until the sweep is over. Return why that failed, or None once all is logged."""
        try:
            return self._keep_trying()
        except _DriverGone:
            try:
                if self._writer:
                    self._writer.interrupt()
            except (Exception, _GaveUp):
                logger.debug("the sweep could not be marked as killed", exc_info=True)
            return "it was cut short"
        except _GaveUp as reason:
            return f"{self._where()}: {reason}."

    def _keep_trying(self) -> str | None:
        pause, attempts = POLL, 0
        while True:
            finishing, final = self._finishing, len(self._final)
            if finishing and not attempts:
                self._progress()
            try:
                writer = self._writer = self._writer or self._connect()
                if finishing:
                    self._finish(writer)
                    return None
                self._follow(writer)
                self._stop_without_driver()
                pause = POLL
            except Exception as error:
                logger.exception("Logging to MLflow failed")
                if self._rows:
                    self._rows.close()
                self._writer = self._rows = None
                advanced = len(self._final) > final
                attempts = 1 if advanced else attempts + finishing
                stalled = finishing and not advanced and time.monotonic() - self._last_progress > PATIENCE
                if self._driver_gone or stalled or attempts == LAST_ATTEMPTS:
                    return self._describe(error)
                pause = min(2 * pause, 1.0 if finishing else LONGEST_PAUSE)
            self._wake.wait(pause)
            self._wake.clear()

    def _connect(self) -> RunWriter:
        store = stores.with_password(self._store, self._environment)

        from mlflow import MlflowClient

        from bitsweep.publish.tracking.writer import RunWriter

        if store.database:
            store.database.parent.mkdir(parents=True, exist_ok=True)
            os.chdir(store.database.parent)
            database.create(store.database)
            with self._showing_progress():
                database.upgrade(store.database, _tell)
            database.follow_move(store.database)
        elif store.is_sql:
            database_server.check(store.uri)
        rate_limit.wait_out(self._wait_for_limit)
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
        writer = RunWriter(client, experiment, plan.id, runs.parent(plan), self._progress, self._rows)
        self._names = names.Namer((point.task, point.settings) for point in plan.points)
        writer.save_view(view.build(plan, self._names.axes(), any_ran=True))
        self._note_ids(writer)
        logger.info("opened %s, experiment %s", store.database or store.uri, experiment)
        return writer

    def _earlier_experiment(self, client: MlflowClient) -> str | None:
        """Find the experiment that holds the sweep in this store already, whatever it is called by now."""
        logged, last = stores.read_logged(self._folder), stores.last_used(self._folder)
        if logged and last and logged.parent and _place(last) == self._where():
            return experiments.holding(client, logged.parent)
        return None

    def _read(self) -> list[str]:
        """Take in the journal's new records, and name the series among them."""
        added = self._follower.poll()
        for record in added:
            self._state.add(record)
        return [record.series.id for record in added if isinstance(record, Observation)]

    def _follow(self, writer: RunWriter) -> None:
        """Log the series that have no run, or have run again to another end. Other changes wait for the end."""
        arrived = self._read()
        if self._caught_up:
            waiting = [self._state.series(name) for name in arrived]
        else:
            # This also has the series that no node can run, which are in no record.
            waiting = list(self._state.results().series) if self._state.observations else []
            self._caught_up = bool(waiting)
        for series in waiting:
            if not self._finishing and writer.status(series.id) != runs.STATUS[series.status]:
                writer.log(self._child_run(series))

    def _finish(self, writer: RunWriter) -> None:
        """Bring every run up to date, and end the parent."""
        self._read()
        results = self._state.results()
        differing: dict[str, list[Crossing]] = defaultdict(list)
        # Until every series has run, the crossings are partial, and metrics cannot be taken back.
        settled = not results.pending and not any(
            observation.lost for observation in self._state.observations.values()
        )
        for crossing in results.crossings:
            for side in crossing.series if crossing.status == "differs" else ():
                differing[side].append(crossing)
        for series in results.series:
            run = self._child_run(series)
            tags, metrics = runs.crossed(differing[series.id])
            writer.log(replace(run, tags=run.tags | tags), metrics if settled else None)
            self._final.add(series.id)
        writer.keep_only({series.id for series in results.series})
        files = [path for name in FILES if (path := self._folder / name).is_file()]
        summary = "".join(path.read_text("utf-8") for path in files if path.name == folders.SUMMARY)
        if {series.status for series in results.series} == {"unsupported"}:
            writer.save_view(view.build(self._state.plan, self._names.axes(), any_ran=False))
        self._note_ids(writer)
        # Files go to another service than runs do, which may fail or hang. So the parent ends first.
        writer.end(runs.ended(results, summary))
        self._upload(writer, files)
        logger.info("logged %d series and %d files", len(results.series), len(files))

    def _upload(self, writer: RunWriter, files: list[Path]) -> None:
        """Upload each file that has not gone yet. One that is refused, as too large perhaps, stops no other."""
        refused = {}
        for file in files:
            if file.name not in self._final:
                try:
                    writer.upload(file)
                    self._final.add(file.name)
                except Exception as error:
                    refused[file.name] = error
                    _show_life()
        if refused:
            raise _FilesRefused(", ".join(refused)) from next(iter(refused.values()))

    def _child_run(self, series: Series) -> runs.Run:
        name = self._names(series, with_hardware=len(self._state.classes) > 1)
        hardware_class = self._state.classes.get(series.hardware or "")
        return runs.child(series, name, hardware_class.hardware if hardware_class else None)

    def _note_ids(self, writer: RunWriter) -> None:
        stores.write_logged(
            self._folder, self._store, replace(writer.ids(), experiment_name=self._experiment)
        )

    def _progress(self) -> None:
        """Show a waiting driver that logging has not stalled."""
        self._stop_without_driver()
        if self._finishing:
            self._last_progress = time.monotonic()
            _show_life()

    @contextmanager
    def _showing_progress(self) -> Iterator[None]:
        """Keep the driver waiting through one long step."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(POLL):
                if self._finishing:
                    _show_life()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _wait_for_limit(self, seconds: float, waited: float) -> None:
        """Pause before a refused request is sent again. It has `waited` this long already."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self._finishing:
                if waited + seconds > RATE_LIMIT_PATIENCE:
                    raise _GaveUp(f"its rate limit lasts more than {RATE_LIMIT_PATIENCE / 60:.0f} minutes")
                _tell("waiting for the server's rate limit. After Ctrl-C, `bitsweep resume` logs the rest.")
                self._last_progress = time.monotonic()
                _show_life()
            time.sleep(min(left, POLL))

    def _stop_without_driver(self) -> None:
        if self._driver_gone:
            raise _DriverGone

    def _describe(self, error: Exception) -> str:
        """Word the innermost cause, since MLflow wraps it in paragraphs."""
        if isinstance(error, UserError):
            return f"{error}."
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        reason = re.sub(r"\s+", " ", redaction.redact(str(cause) or type(cause).__name__))
        what = (
            f"{self._where()} has the runs, but not {error}"
            if isinstance(error, _FilesRefused)
            else self._where()
        )
        return f"{what}: {reason[:300]} (more in mlflow.log)."

    def _where(self) -> str:
        return _place(self._store)


def _place(store: stores.Store) -> str:
    return redaction.redact(str(store.database or store.uri))


def _show_life() -> None:
    with suppress(OSError):
        os.write(1, b" ")


def _answer(**line: str | None) -> None:
    with suppress(OSError):
        os.write(1, json.dumps(line).encode() + b"\n")


@functools.cache
def _tell(notice: str) -> None:
    """Pass a notice to the driver, which shows it when the sweep is over, and keep it in mlflow.log. Once only."""
    logger.warning("%s", notice)
    _answer(notice=notice)


def _set_up_logging(folder: Path, verbose: bool) -> None:
    """Send problems to mlflow.log. If `verbose`, send them and all of bitsweep's records to the driver too."""
    file = logging.FileHandler(folder / "mlflow.log", encoding="utf-8", delay=True)
    file.setFormatter(_Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    file.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file], level=logging.WARNING)
    if verbose:
        stream = logging.StreamHandler()
        stream.setFormatter(_Redacting())
        logging.getLogger().addHandler(stream)
        logging.getLogger("bitsweep").setLevel(logging.DEBUG)


def main() -> None:
    # Importing MLflow makes a million objects that all stay: collecting among them only costs time.
    gc.disable()
    request = json.loads(sys.argv[1])
    folder = Path(request["folder"])
    # Standard output is the driver's, and MLflow prints to it.
    sys.stdout = sys.stderr
    _set_up_logging(folder, request["verbose"])
    sync = MlflowSync(folder, records.decode(stores.MlflowConfig, request["mlflow"]), os.environ)

    def exit_without_driver() -> None:
        sync.listen()
        os._exit(1)  # The main thread may be stuck in MLflow.

    threading.Thread(target=exit_without_driver, daemon=True).start()
    _answer(failure=sync.run())
    # Tearing MLflow's modules down takes a second, and everything is committed.
    os._exit(0)
