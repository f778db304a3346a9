"""An MLflow server on loopback, for as long as a `with` block lasts."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database, places
from bitsweep.schedule import watchdog

HOST = "127.0.0.1"
USUAL_PORT = 5000
START_LIMIT = 180

# No job runners, and nothing that fetches from the network.
_VIEWER_ONLY = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


@dataclass(frozen=True)
class Server:
    address: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def failure(self, what: str) -> UserError:
        self.log.seek(0)
        last = self.log.read().decode(errors="replace").strip().splitlines()[-6:]
        return UserError(redaction.redact("\n".join([f"the MLflow server {what}", *last])))


def _free(port: int) -> int:
    with socket.create_server((HOST, port)) as listener:
        return int(listener.getsockname()[1])


def choose_port(asked: int | None) -> int:
    try:
        return _free(USUAL_PORT if asked is None else asked)
    except OSError as error:
        if asked is None:
            return _free(0)
        raise UserError(f"cannot listen on port {asked}: {os.strerror(error.errno or 0)}") from None


@contextmanager
def serve(store: places.Store, port: int) -> Iterator[Server]:
    if store.database:
        database.follow_move(store.database)
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    # The URI may hold a password, which other users could read on a command line.
    environment |= {"MLFLOW_BACKEND_STORE_URI": store.uri, **_VIEWER_ONLY}
    with tempfile.TemporaryFile("a+b") as log, watchdog.guard():
        process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"],
            cwd=store.database and store.database.parent,
            env=environment | places.NO_TELEMETRY,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            server = Server(f"http://{HOST}:{port}", process, log)
            _await(server, port)
            yield server
        finally:
            process.terminate()


def _await(server: Server, port: int) -> None:
    deadline = time.monotonic() + START_LIMIT
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.1)
    raise server.failure("did not start")
