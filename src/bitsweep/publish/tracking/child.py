"""The process that talks to MLflow: it follows a journal until it is told to finish or its input closes."""

from __future__ import annotations

import gc
import json
import logging
import os
import re
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.protocol.measuring import Observation
from bitsweep.publish.tracking import database, places, runs, view
from bitsweep.publish.tracking.tracker import GRACE
from bitsweep.results import Crossing, Series
from bitsweep.store import folders
from bitsweep.store.journal import Follower
from bitsweep.store.state import SweepState
from bitsweep.text import names

if TYPE_CHECKING:
    from bitsweep.publish.tracking.mirror import Mirror

FILES = ("summary.txt", "config.yaml", folders.RESULTS, "report.html")
POLL = 0.2
LONGEST_PAUSE = 30.0
# Once the sweep is over someone is waiting, so a store that fails is tried again for only this many seconds.
PATIENCE = 2.0
LAST_ATTEMPTS = 5


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redaction.redact(super().format(record))


class Scribe:
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self._folder = folder
        self._experiment = config.get("experiment") or "bitsweep"
        self._store = places.choose(folder, config.get("uri"))
        # A server says itself where artifacts go. A bare database does not.
        home = (self._store.database or places.default_database()).with_name(database.ARTIFACTS)
        self._artifacts = home if self._store.is_sql else None
        self._follower, self._log = Follower(folder), SweepState()
        self._mirror: Mirror | None = None
        self._names = names.Namer(())
        self._caught_up = self._finishing = self._closed = False
        self._wake = threading.Event()
        self._progressed = 0.0

    def listen(self) -> None:
        while os.read(0, 64):
            self._finishing = True
            self._wake.set()
        self._closed = True
        self._wake.set()
        # Time to mark the sweep as killed, if there is a run to mark.
        time.sleep(GRACE if self._mirror else 0)
        os._exit(1)

    def run(self) -> str | None:
        """Why logging failed, or None once all is logged."""
        pause, attempts = POLL, 0
        while True:
            finishing = self._finishing
            if finishing and not attempts:
                self._progress()
            try:
                mirror = self._mirror = self._mirror or self._connect()
                if finishing:
                    self._finish(mirror)
                    return None
                self._follow(mirror)
                self._stop_if_closed()
                pause = POLL
            except Exception as error:
                logging.exception("Logging to MLflow failed")
                self._mirror = None
                attempts += finishing
                stalled = finishing and time.monotonic() - self._progressed > PATIENCE
                if self._closed or stalled or attempts == LAST_ATTEMPTS:
                    return self._describe(error)
                pause = min(2 * pause, 1.0 if finishing else LONGEST_PAUSE)
            self._wake.wait(pause)
            self._wake.clear()

    def _connect(self) -> Mirror:
        store = places.with_password(self._store)

        from mlflow import MlflowClient

        from bitsweep.publish.tracking.mirror import Mirror

        if store.database:
            store.database.parent.mkdir(parents=True, exist_ok=True)
            os.chdir(store.database.parent)
            database.create(store.database)
            database.follow_move(store.database)
        elif store.is_sql:
            import sqlalchemy

            # MLflow would wait minutes for a database server that is down.
            sqlalchemy.create_engine(store.uri, poolclass=sqlalchemy.NullPool).connect().close()
        client = MlflowClient(store.uri)
        gc.freeze()
        gc.enable()
        self._read()
        self._caught_up = False
        plan = self._log.plan
        mirror = Mirror(client, self._experiment, self._artifacts, plan.id, runs.parent(plan), self._progress)
        self._names = names.Namer((point.task, point.settings) for point in plan.points)
        mirror.save_view(view.of(plan, self._names.axes(), any_ran=True))
        self._keep(mirror)
        return mirror

    def _read(self) -> list[str]:
        """Take in the journal's new records, and name the series among them."""
        found = self._follower.poll()
        for record in found:
            self._log.add(record)
        return [record.series.id for record in found if isinstance(record, Observation)]

    def _follow(self, mirror: Mirror) -> None:
        """SweepState the series that have no run. Changes to the others wait for the end."""
        arrived = self._read()
        if self._caught_up:
            waiting = [self._log.series(name) for name in arrived]
        else:
            # This also has the series that no node can run, which are in no record.
            waiting = list(self._log.results().series) if self._log.observations else []
            self._caught_up = bool(waiting)
        for series in waiting:
            if not self._finishing and not mirror.has(series.id):
                mirror.log(self._run(series))

    def _finish(self, mirror: Mirror) -> None:
        self._read()
        results = self._log.results()
        differing: dict[str, list[Crossing]] = defaultdict(list)
        # Until every series has run, the crossings are partial, and metrics cannot be taken back.
        settled = not results.pending and not any(seen.lost for seen in self._log.observations.values())
        for crossing in results.crossings:
            for side in crossing.series if crossing.status == "differs" else ():
                differing[side].append(crossing)
        for series in results.series:
            run = self._run(series)
            tags, metrics = runs.crossed(differing[series.id])
            mirror.log(replace(run, tags=run.tags | tags), metrics if settled else None)
        mirror.keep_only({series.id for series in results.series})
        files = [path for name in FILES if (path := self._folder / name).is_file()]
        summary = "".join(path.read_text("utf-8") for path in files if path.name == "summary.txt")
        if {series.status for series in results.series} == {"unsupported"}:
            mirror.save_view(view.of(self._log.plan, self._names.axes(), any_ran=False))
        mirror.end(runs.ended(results, summary), files)
        self._keep(mirror)

    def _run(self, series: Series) -> runs.Run:
        name = self._names(series, with_hardware=len(self._log.classes) > 1)
        seen = self._log.classes.get(series.hardware or "")
        return runs.child(series, name, seen.hardware if seen else None)

    def _keep(self, mirror: Mirror) -> None:
        places.keep(self._folder, mirror.receipt(places.blank_receipt(self._folder, self._store)))

    def _progress(self) -> None:
        self._stop_if_closed()
        if self._finishing:
            self._progressed = time.monotonic()
            os.write(1, b" ")

    def _stop_if_closed(self) -> None:
        if self._closed:
            with suppress(Exception):
                if self._mirror:
                    self._mirror.interrupt()
            os._exit(0)

    def _describe(self, error: Exception) -> str:
        """The innermost cause, since MLflow wraps it in paragraphs."""
        if isinstance(error, UserError):
            return f"{error}."
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        reason = re.sub(r"\s+", " ", redaction.redact(str(cause) or type(cause).__name__))
        where = redaction.redact(str(self._store.database or self._store.uri))
        return f"{where}: {reason[:300]} (more in mlflow.log)."


def main() -> None:
    # Importing MLflow makes a million objects that all stay: collecting among them only costs time.
    gc.disable()
    request = json.loads(sys.argv[1])
    folder = Path(request["folder"])
    # Standard output is the driver's, and MLflow prints to it.
    sys.stdout = sys.stderr
    handler = logging.FileHandler(folder / "mlflow.log", encoding="utf-8", delay=True)
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    scribe = Scribe(folder, request["mlflow"])
    threading.Thread(target=scribe.listen, daemon=True).start()
    failure = scribe.run()
    with suppress(OSError):
        os.write(1, json.dumps(failure).encode() + b"\n")
    # Tearing MLflow's modules down takes a second, and everything is committed.
    os._exit(0)
