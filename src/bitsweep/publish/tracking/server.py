"""An MLflow server on loopback that admits only callers with its token, for as long as a `with` block lasts."""

from __future__ import annotations

import http.client
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NoReturn

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database, gate, launch, mlflow_internals, stores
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
    """`address` holds a token that is new for each server, and opens it to whoever has it."""

    def __init__(self, store: stores.Store, port: int, environment: Mapping[str, str]) -> None:
        """`environment` is the user's own."""
        self._token = secrets.token_hex(16)
        self.address = f"http://{HOST}:{port}{gate.token_path(self._token)}"
        self._store = store
        self._port = port
        self._environment = environment
        self._notices = 0

    @contextmanager
    def running(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Start the server and wait until it answers. On leaving, all its processes have ended.

        `tell` hears what the user should know meanwhile, such as that the store is being upgraded.
        """
        store, port = self._store, str(self._port)
        logger.info("serving %s on port %s", redaction.redact(str(store.database or store.uri)), port)
        environment = {
            name: value for name, value in self._environment.items() if name != stores.URI_VARIABLE
        }
        environment |= {
            # Other users could read these on a command line, and the URI may hold a password.
            "MLFLOW_BACKEND_STORE_URI": store.uri,
            launch.TOKEN_VARIABLE: self._token,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with tempfile.TemporaryFile("a+b") as self._output, watchdog.guard(self._environment):
            self._process = subprocess.Popen(
                [sys.executable, "-m", launch.__name__, "--host", HOST, "--port", port, "--workers", "1"],
                cwd=store.database and store.database.parent,
                env=environment | mlflow_internals.VIEWER_ONLY | stores.NO_TELEMETRY,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
            try:
                self._wait_until_listening(tell)
                self._check_gate()
                if store.database:
                    database.follow_move(store.database)
                yield
            finally:
                self._process.terminate()

    def wait(self) -> NoReturn:
        """Wait for Ctrl-C. The server's ending by itself is an error."""
        self._process.wait()
        raise self._failure("stopped")

    def _wait_until_listening(self, tell: Callable[[str], None]) -> None:
        deadline = time.monotonic() + START_LIMIT
        # A large store can take any time to upgrade.
        while self._process.poll() is None and (self._notices or time.monotonic() < deadline):
            self._relay_notices(tell)
            with suppress(OSError), socket.create_connection((HOST, self._port), timeout=1):
                return
            time.sleep(0.1)
        raise self._failure("did not start")

    def _check_gate(self) -> None:
        """Make sure that a caller without the token is refused, whatever release of MLflow this is."""
        with closing(http.client.HTTPConnection(HOST, self._port, timeout=START_LIMIT)) as connection:
            try:
                connection.request("GET", "/")
                status = connection.getresponse().status
            except (OSError, http.client.HTTPException):
                raise self._failure("did not answer") from None
        if status != http.HTTPStatus.UNAUTHORIZED:
            raise self._failure(f"was stopped, since port {self._port} answers callers without the token")

    def _relay_notices(self, tell: Callable[[str], None]) -> None:
        notices = [line for line in self._lines() if line.startswith(launch.NOTICE)]
        for notice in notices[self._notices :]:
            tell(notice)
        self._notices = len(notices)

    def _lines(self) -> list[str]:
        self._output.seek(0)
        return redaction.redact(self._output.read().decode(errors="replace")).strip().splitlines()

    def _failure(self, what: str) -> UserError:
        last = self._lines()[-6:]
        if last and last[-1].startswith(launch.ERROR):
            return UserError(last[-1].removeprefix(launch.ERROR))
        text = "\n".join([f"the MLflow server {what}", *last])
        return UserError(redaction.redact(text.replace(self._token, redaction.HIDDEN)))
