"""The driver's end of logging. MLflow is slow to import and may hang, so it lives in a child process."""

from __future__ import annotations

import json
import logging
import os
import select
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from bitsweep.protocol.plan import Plan
from bitsweep.publish import terminal
from bitsweep.publish.tracking import links, stores

logger = logging.getLogger(__name__)

# Seconds that the child may go without progress once the sweep is over.
STALL = 90.0
# Seconds that the child has to mark a sweep as killed once its standard input has closed.
GRACE = 3.0

_DEFAULTS = {
    # The child retries by itself, after looking at what arrived. A blind retry could create a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_START = "import sys; sys.path[:] = sys.argv[2:]; from bitsweep.publish.tracking.child import main; main()"


class Tracker:
    """Logs a sweep's journal to MLflow while it grows. Nothing that MLflow does can fail the sweep."""

    def __init__(
        self, folder: Path, plan: Plan, environment: Mapping[str, str], uri: str | None = None
    ) -> None:
        """`environment` is the user's own. A `uri` goes before any other choice of store."""
        self._folder = folder
        self._plan = plan
        self._environment = {
            **_DEFAULTS,
            **environment,
            **stores.NO_TELEMETRY,
            "MLFLOW_CONFIGURE_LOGGING": "false",
        }
        if uri:
            # It may hold a password, which other users could read on a command line.
            self._environment[stores.URI_VARIABLE] = uri

    def __enter__(self) -> Tracker:
        verbose = logger.isEnabledFor(logging.DEBUG)
        request = {"folder": str(self._folder.resolve()), "mlflow": self._plan.mlflow, "verbose": verbose}
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, json.dumps(request), *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if verbose else subprocess.DEVNULL,
            bufsize=0,
            env=self._environment,
            # Out of reach of Ctrl-C, so that an interrupted sweep is logged too.
            start_new_session=True,
        )
        logger.info("process %d logs to MLflow", self._child.pid)
        if verbose:
            threading.Thread(target=_relay, args=[self._child.stderr], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        assert self._child.stdin and self._child.stdout
        self._child.stdin.close()
        self._child.stdout.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(GRACE)
        finally:
            self._child.kill()
            self._child.wait()

    def finish(self, within: float = float("inf")) -> str:
        """Log what is left and the folder's files. Return where the runs are, or why they are not there."""
        logger.info("waiting for MLflow to catch up")
        failure = self._wait(time.monotonic() + within)
        logged = stores.read_logged(self._folder)
        if failure is None and logged:
            return links.directions(self._folder, logged)
        return (
            f"MLflow logging did not finish: {failure}\n"
            f"The results are safe, and `bitsweep resume {shlex.quote(str(self._folder))}` logs the rest."
        )

    def _wait(self, deadline: float) -> str | None:
        """Tell the child to finish, and return why it failed, if it did.

        It answers with a space for each step of progress, and with lines of JSON: any number that have a
        `notice` for the user, and then one that has its `failure` or null.
        """
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(b"finish\n")
        unread = b""
        while True:
            patience = min(STALL, deadline - time.monotonic())
            if patience <= 0 or not select.select([self._child.stdout], [], [], patience)[0]:
                return f"no answer for {STALL:.0f} s" if patience == STALL else "it was cut short"
            if not (more := self._child.stdout.read(65536)):
                return f"its process ended with status {self._child.wait()}"
            *lines, unread = (unread + more).split(b"\n")
            for answer in map(json.loads, lines):
                if "failure" in answer:
                    failure: str | None = answer["failure"]
                    return failure
                terminal.say(f"MLflow: {answer['notice']}", error=True)


def _relay(lines: Iterable[bytes]) -> None:
    """Log what the child prints."""
    for line in lines:
        logger.debug("MLflow: %s", line.decode(errors="replace").rstrip())
