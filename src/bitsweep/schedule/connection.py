"""Starting an embedded Ray that reaches no other machine, or joining a cluster.

Three environments are involved. The user's own is passed in and never changed. The driver's gains the
variables that Ray reads from nowhere else, in `set_variables`. The daemons of an embedded Ray inherit the
driver's, and alone get a private HOME.
"""

from __future__ import annotations

import contextlib
import ipaddress
import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.schedule import ray_internals, watchdog, worker

logger = logging.getLogger(__name__)

# A task may use MLflow too.
NO_TELEMETRY = ray_internals.NO_USAGE_REPORTS | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

# Socket paths are capped at 107 bytes, and Ray adds about 70.
_LONGEST_TEMP = 20
_OBJECT_STORE = 512 * 2**20
_PORT = 6379
_ANSWER_WITHIN = 5.0


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """The `cluster.*` keys of a config."""

    address: str | None = None
    cpus: int | None = None
    wait: float = 600.0


def scratch_folder() -> str:
    """Make a private folder with a path short enough for Ray's sockets."""
    parent = tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="bs", dir=parent if len(os.fsencode(parent)) <= _LONGEST_TEMP else "/tmp")


def set_variables(variables: Mapping[str, str | None]) -> None:
    """Change this process's environment, where None unsets. Nothing else in the driver does.

    Call it before any thread starts, since one that reads the environment meanwhile can crash.
    """
    if "ray" in sys.modules or threading.current_thread() is not threading.main_thread():
        raise RuntimeError("Ray's variables must be set on the main thread, before Ray is imported")
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def confining_variables(scratch: str, token: Path) -> dict[str, str]:
    """List the variables that keep a Ray to loopback and make it ask for the token in a file."""
    own = {"RAY_TMPDIR": scratch, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token)}
    return NO_TELEMETRY | ray_internals.LOOPBACK | own


def private_home(scratch: str) -> dict[str, str]:
    """Make `scratch` a HOME in which Ray asks no cloud where it runs. Return the variables that select it."""
    Path(scratch, ray_internals.BOOTSTRAP_FILE).write_text(ray_internals.BOOTSTRAP_TEXT)
    return {
        "HOME": scratch,
        worker.USER_HOME: str(Path.home()),
        # Packages from `pip install --user` are otherwise looked for under HOME.
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextlib.contextmanager
def starting_nodes(scratch: str, variables: Mapping[str, str] | None = None) -> Iterator[None]:
    """Give the nodes that are started inside the block a private HOME, and any further variables."""
    ray_internals.skip_unused_daemons()
    with ray_internals.daemon_variables({**(variables or {}), **private_home(scratch)}):
        yield


class Connection:
    """The driver's way to one Ray cluster. Call `prepare` on the main thread, then `open` on any."""

    def __init__(self, config: ClusterConfig, environment: Mapping[str, str], scratch: str) -> None:
        """`environment` is the user's own, and `scratch` is from `scratch_folder`."""
        self.config = config
        self.scratch = scratch
        self._environment = environment
        self._token = Path(scratch, "token")
        given = (config.address or environment.get("RAY_ADDRESS", "")).strip()
        # The cluster to join; None for an embedded Ray.
        self.address = None if given in ("", "local") else given

    def prepare(self) -> None:
        """Make this process ready to import Ray. It starts and contacts nothing."""
        if self.address is None:
            defaults = ray_internals.PREFERENCES
            # Other users of this machine can reach loopback too, so there is a token whatever the user has set.
            required = confining_variables(self.scratch, self._token) | {"RAY_AUTH_TOKEN": None}
        else:
            # Ray is asked only once something has answered, so its minutes of retries would only delay the error.
            defaults = ray_internals.PREFERENCES | ray_internals.FEW_RETRIES
            required = {**NO_TELEMETRY, **(ray_internals.LOOPBACK if _is_loopback(self.address) else {})}
        self._variables = {
            name: self._environment.get(name, value) for name, value in defaults.items()
        } | required
        set_variables(self._variables)
        _divert_native_log(Path(self.scratch, watchdog.NATIVE_LOG))

    def open(self) -> None:
        """Start or join the cluster. An embedded Ray dies with the thread that calls this."""
        if self.address is None:
            self._start()
        else:
            self._join(self.address)
        logger.info("Ray %s is ready", sys.modules["ray"].__version__)

    def close(self) -> None:
        try:
            sys.modules["ray"].shutdown()
        except Exception:
            logger.debug("Ray did not shut down cleanly", exc_info=True)

    def _start(self) -> None:
        logger.info("starting an embedded Ray on loopback, in %s", self.scratch)
        self._token.write_text(secrets.token_hex(32))
        size = {"num_cpus": self.config.cpus, "object_store_memory": _OBJECT_STORE}
        with starting_nodes(self.scratch):
            try:
                _init(address="local", include_dashboard=False, **size)
            except Exception:
                # Ray's start has time limits of its own, which an overloaded machine can miss.
                logger.debug("Ray did not start, and is started once more", exc_info=True)
                self.close()
                _init(address="local", include_dashboard=False, **size)

    def _join(self, address: str) -> None:
        logger.info("joining the Ray cluster at %s", address)
        head, here = _Route(address, None) if address == "auto" else _find_route(address)
        self._check_token(address)
        try:
            if here is None or ray_internals.has_node_here():
                try:
                    return _init(address=head)
                except ConnectionError as error:
                    if here is None or ray_internals.NO_NODE_HERE not in str(error.__cause__):
                        raise
            self._add_this_machine(head, here)
            _init(address=head)
        except Exception as error:
            logger.debug("joining failed", exc_info=True)
            raise _refusal(address, _diagnose(str(error))) from None

    def _check_token(self, address: str) -> None:
        """Refuse a token file that cannot be read, for which Ray would abort the process."""
        file = (
            None if self._environment.get("RAY_AUTH_TOKEN") else self._environment.get("RAY_AUTH_TOKEN_PATH")
        )
        if file and not (os.path.isfile(file) and os.access(file, os.R_OK) and os.path.getsize(file)):
            raise _refusal(address, f"RAY_AUTH_TOKEN_PATH names {file}, where no token can be read")

    def _add_this_machine(self, head: str, here: str) -> None:
        """Start the node that a driver needs beside it. It offers nothing, and the watchdog ends it."""
        logger.info("adding this machine, %s, as a node with no cores", here)
        command = [*ray_internals.COMMAND, "start", f"--address={head}", f"--node-ip-address={here}"]
        command += ["--num-cpus=0", "--num-gpus=0", f"--object-store-memory={_OBJECT_STORE}"]
        variables = {**self._environment, **self._variables}
        environment = {name: value for name, value in variables.items() if value is not None}
        # A file, since the daemons would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            status = subprocess.call(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            log.seek(0)
            if status:
                raise ConnectionError(log.read().rpartition("Error: ")[2])


def _divert_native_log(path: Path) -> None:
    """Send descriptor 2, where Ray's C++ logs, to a file. Python's standard error moves to another."""
    sys.stderr = open(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")  # noqa: SIM115
    with path.open("w") as log:
        os.dup2(log.fileno(), 2)


def _init(**options: Any) -> None:
    warnings.filterwarnings("ignore", module=r"ray\b")
    import ray

    ray_internals.silence_worker_news()
    hook = sys.excepthook
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    sys.excepthook = hook  # Ray's reports to the cluster first, and hangs if that is gone.


def _is_loopback(address: str) -> bool:
    """Tell whether a head's address leads to loopback. A bad one does not, and joining says what is wrong."""
    if address == "auto" or "://" in address:
        return False
    try:
        first, *_ = socket.getaddrinfo(urlsplit(f"//{address}").hostname, _PORT, type=socket.SOCK_STREAM)
        host = ipaddress.ip_address(first[4][0])
    except (OSError, ValueError):
        return False
    return host.is_loopback or host.is_unspecified


class _Route(NamedTuple):
    # HOST:PORT.
    head: str
    # This machine's address as the head sees it. None where the driver has a node beside it already.
    here: str | None


def _find_route(address: str) -> _Route:
    """Connect to the head's port, which shows at once whether anything listens there."""
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname:
            raise ValueError(
                f"give the head's HOST:PORT, as for `ray start --address` (usually port {_PORT})"
            )
        with socket.create_connection((parts.hostname, parts.port or _PORT), _ANSWER_WITHIN) as connected:
            here = connected.getsockname()[0]
    except ValueError as error:
        raise _refusal(address, error) from None
    except OSError as error:
        advice = "start it, or run on this machine with cluster=local"
        raise _refusal(address, f"{error.strerror or error}; {advice}") from None
    head = address if parts.port else f"{address}:{_PORT}"
    return _Route(head, None if ipaddress.ip_address(here).is_loopback else here)


def _refusal(address: str, why: object) -> UserError:
    return UserError(redact(f"cannot join the Ray cluster at {address}: {why}"))


def _diagnose(message: str) -> str:
    """Turn Ray's reason for not joining into advice."""
    if "token" in message.lower():
        return (
            "it needs its own token: put that in ~/.ray/auth_token, or name its file in RAY_AUTH_TOKEN_PATH"
        )
    if any(words in message for words in ray_internals.NO_HEAD):
        return f"what listens there does not answer as a Ray head (its port is usually {_PORT}, not the dashboard's)"
    return " ".join(message.split())[:500]
