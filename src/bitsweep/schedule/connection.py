"""Starting an embedded Ray that reaches no other machine, or joining a cluster.

Three environments are involved. The user's own is passed in and never changed. The driver's gains the
variables that Ray reads from nowhere else, in `set_variables`. The daemons of an embedded Ray inherit the
driver's, and alone get a private HOME.
"""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import shutil
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bitsweep.core import streams
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.schedule import joining, ray_internals, watchdog, worker

logger = logging.getLogger(__name__)

# A task may use MLflow too.
NO_TELEMETRY = ray_internals.NO_USAGE_REPORTS | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

# Socket paths are capped at 107 bytes, and Ray adds about 70.
_LONGEST_TEMP = 20
_OBJECT_STORE = 512 * 2**20
# For Ray's logs and a worker's copy of bitsweep. With no room, Ray waits a minute for daemons that have died.
_LEAST_ROOM = 6 * 10**6


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """The `cluster.*` keys of a config."""

    address: str | None = None
    cpus: int | None = None
    wait: float = 600.0


def scratch_folder() -> str:
    """Make a private folder with a path short enough for Ray's sockets."""
    parent = "/tmp"
    try:
        if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP:
            parent = tempfile.gettempdir()
        return tempfile.mkdtemp(prefix="bs", dir=parent)
    except OSError as error:
        raise _no_room(parent, error.strerror) from None


def _check_room(scratch: str) -> None:
    if (free := shutil.disk_usage(scratch).free) < _LEAST_ROOM:
        raise _no_room(os.path.dirname(scratch), f"only {free // 1000:,} kB are free")


def _no_room(folder: str, why: str | None) -> UserError:
    return UserError(
        f"Ray cannot keep its temporary files in {folder}: {why}. Make room there, or set TMPDIR to another "
        f"folder, with a path of at most {_LONGEST_TEMP} characters"
    )


def usable_cores() -> int:
    """Count the cores that this process may run on, as `taskset`, Slurm and a container's quota leave them."""
    cores = ray_internals.usable_cpus()
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores)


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
        named = environment.get("RAY_ADDRESS", "").strip()
        self._job_server = named if joining.is_job_server(named) else None
        given = (config.address or ("" if self._job_server else named)).strip()
        # The cluster to join; None for an embedded Ray.
        self.address = None if given in ("", "local") else given

    def prepare(self) -> None:
        """Make this process ready to import Ray. It starts and contacts nothing."""
        defaults = ray_internals.PREFERENCES.copy()
        # A job's folder is on the nodes already, and its command ran on one of them, so they have uv.
        if self.address is None or ray_internals.JOB_VARIABLE not in self._environment:
            defaults |= ray_internals.NO_UV_WORKERS
        # Ray would put this variable in the place of `auto`.
        required: dict[str, str | None] = {"RAY_ADDRESS": None} if self._job_server else {}
        required |= ray_internals.NO_START_ON_DEMAND
        if self.address is None:
            # Other users of this machine can reach loopback too, so there is a token whatever the user has set.
            required |= confining_variables(self.scratch, self._token) | {"RAY_AUTH_TOKEN": None}
            # A job's runtime environment names packages that only the job's own cluster has.
            required[ray_internals.JOB_VARIABLE] = None
        else:
            # Ray is asked only once something has answered, so its minutes of retries would only delay the error.
            defaults |= ray_internals.FEW_RETRIES | ray_internals.ANY_PYTHON_PATCH
            required |= NO_TELEMETRY
            if joining.is_loopback(self.address):
                required |= ray_internals.LOOPBACK
        self._variables = {
            name: self._environment.get(name, value) for name, value in defaults.items()
        } | required
        set_variables(self._variables)
        _divert_native_log(Path(self.scratch, watchdog.NATIVE_LOG))

    def open(self) -> None:
        """Start or join the cluster. An embedded Ray dies with the thread that calls this."""
        _check_room(self.scratch)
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
        if self._job_server and not self.config.address:
            logger.warning(
                "bitsweep: RAY_ADDRESS names a job server, %s, so this runs on this machine alone. "
                "For that cluster, use `ray job submit`, or give cluster.address=HOST:PORT of its head.",
                redact(self._job_server),
            )
        self._token.write_text(secrets.token_hex(32))
        size = {"num_cpus": self.config.cpus or usable_cores(), "object_store_memory": _OBJECT_STORE}
        ray_internals.keep_daemons_from_signals()
        with starting_nodes(self.scratch):
            try:
                _init(address="local", include_dashboard=False, **size)
            except Exception:
                # Ray's start has time limits of its own, which an overloaded machine can miss.
                logger.debug("Ray did not start, and is started once more", exc_info=True)
                self.close()
                _check_room(self.scratch)
                _init(address="local", include_dashboard=False, **size)

    def _join(self, address: str) -> None:
        logger.info("joining the Ray cluster at %s", address)
        try:
            route = joining.find_route(address, self._environment)
            if route.new_node:
                variables = {**self._environment, **self._variables}
                environment = {name: value for name, value in variables.items() if value is not None}
                options = [f"--object-store-memory={_OBJECT_STORE}", f"--temp-dir={self.scratch}/ray"]
                joining.add_this_machine(route, options, environment)
            ray_internals.pass_over_ended_nodes(route.head)
            _init(address=route.head)
        except Exception as error:
            logger.debug("joining failed", exc_info=True)
            raise joining.refusal(address, error) from None


def _divert_native_log(path: Path) -> None:
    """Send descriptor 2, where Ray's C++ logs, to a file. Python's standard error moves to another."""
    sys.stderr = streams.unfailing(open(os.dup(2), "w", encoding=sys.stderr.encoding))  # noqa: SIM115
    with path.open("w") as log:
        os.dup2(log.fileno(), 2)


def _init(**options: Any) -> None:
    warnings.filterwarnings("ignore", module=r"ray\b")
    import ray

    ray_internals.silence_worker_news()
    hook = sys.excepthook
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    sys.excepthook = hook  # Ray's reports to the cluster first, and hangs if that is gone.
