"""An MLflow server on loopback, for as long as a `with` block lasts."""

from __future__ import annotations

import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NoReturn

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database, mlflow_internals, stores
from bitsweep.schedule import watchdog

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
USUAL_PORT = 5000
START_LIMIT = 180


def _free(port: int) -> int:
    """Check that a port can be had, or pick one if it is 0."""
    with socket.create_server((HOST, port)) as listener:
        return int(listener.getsockname()[1])


def choose_port(asked: int | None) -> int:
    try:
        return _free(USUAL_PORT if asked is None else asked)
    except OSError as error:
        if asked is None:
            return _free(0)
        raise UserError(f"cannot listen on port {asked}: {os.strerror(error.errno or 0)}") from None


class Server:
    def __init__(self, store: stores.Store, port: int, environment: Mapping[str, str]) -> None:
        """`environment` is the user's own."""
        self.address = f"http://{HOST}:{port}"
        self._store = store
        self._port = port
        self._environment = environment

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the server and wait until it listens. On leaving, all its processes have ended."""
        store, port = self._store, str(self._port)
        logger.info("serving %s at %s", store.database or store.uri, self.address)
        if store.database:
            database.follow_move(store.database)
        environment = {
            name: value for name, value in self._environment.items() if name != stores.URI_VARIABLE
        }
        # The URI may hold a password, which other users could read on a command line.
        environment["MLFLOW_BACKEND_STORE_URI"] = store.uri
        with tempfile.TemporaryFile("a+b") as self._output, watchdog.guard(self._environment):
            self._process = subprocess.Popen(
                [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port, "--workers", "1"],
                cwd=store.database and store.database.parent,
                env=environment | mlflow_internals.VIEWER_ONLY | stores.NO_TELEMETRY,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
            try:
                self._wait_until_listening()
                yield
            finally:
                self._process.terminate()

    def wait(self) -> NoReturn:
        """Wait for Ctrl-C. The server's ending by itself is an error."""
        self._process.wait()
        raise self._failure("stopped")

    def _wait_until_listening(self) -> None:
        deadline = time.monotonic() + START_LIMIT
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, self._port), timeout=1):
                return
            time.sleep(0.1)
        raise self._failure("did not start")

    def _failure(self, what: str) -> UserError:
        self._output.seek(0)
        last = self._output.read().decode(errors="replace").strip().splitlines()[-6:]
        return UserError(redaction.redact("\n".join([f"the MLflow server {what}", *last])))
