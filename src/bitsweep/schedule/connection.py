"""Starting an embedded Ray that reaches no other machine, or joining a cluster."""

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
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.schedule import machine, watchdog

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off:",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}
# Despite its name, this keeps every listener on 127.0.0.1 and stops Ray looking for a route to the outside.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Each gives way to the user's own value.
_DEFAULTS = {
    # It would print a native stack on SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Under `uv run`, Ray would upload the current folder and rebuild the environment for every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray's workers are nice by 15, so that any other work on the machine would starve their probes.
    "RAY_worker_niceness": "0",
}
# Whatever listens at the address has answered already, so Ray's minutes of retries would only delay the error.
_IMPATIENT = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "5"}

# Socket paths are capped at 107 bytes, and Ray adds about 70.
_LONGEST_TEMP = 20
_OBJECT_STORE = 512 * 2**20
_PORT = 6379
_ANSWER_WITHIN = 5.0


def scratch_folder() -> str:
    """A private folder with a path short enough for Ray's sockets."""
    parent = tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="bs", dir=parent if len(os.fsencode(parent)) <= _LONGEST_TEMP else "/tmp")


def address(cluster: dict[str, Any]) -> str | None:
    """The cluster to join; None for an embedded Ray."""
    found = str(cluster.get("address") or os.environ.get("RAY_ADDRESS") or "").strip()
    return None if found in ("", "local") else found


def connect(cluster: dict[str, Any], scratch: str) -> None:
    """Ray reads its variables when it is imported, so nothing may import it before this."""
    os.environ.update(_DEFAULTS | dict(os.environ) | QUIET)
    _divert_native_log(Path(scratch, watchdog.LAST_WORDS))
    if target := address(cluster):
        _join(target)
    else:
        _start(cluster, scratch)


def _divert_native_log(path: Path) -> None:
    """Ray's C++ logs to descriptor 2, so Python's standard error moves to another."""
    sys.stderr = open(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")  # noqa: SIM115
    with path.open("w") as log:
        os.dup2(log.fileno(), 2)


def _init(**options: Any) -> None:
    warnings.filterwarnings("ignore", module=r"ray\b")
    import ray

    # Despite log_to_driver, Ray prints news of lost workers and nodes, and on standard output.
    ray._private.worker._worker_logs_enabled = False
    hook = sys.excepthook
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    sys.excepthook = hook  # Ray's reports to the cluster first, and hangs if that is gone.


def confine(scratch: str, token: Path) -> None:
    """Make the Ray that this process starts keep to loopback and ask for `token`. HOME becomes `scratch`."""
    # Ray's head asks cloud metadata addresses where it runs, unless a file in HOME says that it is local.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        QUIET | LOOPBACK | {machine.USER_HOME: str(Path.home())},
        HOME=scratch,
        # Packages from `pip install --user` are otherwise looked for under HOME.
        PYTHONUSERBASE=site.getuserbase(),
        RAY_TMPDIR=scratch,
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(token),
    )
    from ray._private.node import Node

    # Three Python processes that would serve nothing here, and that `ray.init` has no switch for.
    for unused in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, unused, lambda *_, **__: None)


def _start(cluster: dict[str, Any], scratch: str) -> None:
    # Other users of this machine can reach loopback too, so there is a token whatever the environment says.
    token = Path(scratch, "token")
    token.write_text(secrets.token_hex(32))
    os.environ.pop("RAY_AUTH_TOKEN", None)
    confine(scratch, token)
    size = {"num_cpus": cluster.get("cpus"), "object_store_memory": _OBJECT_STORE}
    try:
        _init(address="local", include_dashboard=False, **size)
    except Exception:
        # Ray's start has time limits of its own, which an overloaded machine can miss.
        disconnect()
        _init(address="local", include_dashboard=False, **size)
    os.environ["HOME"] = os.environ[machine.USER_HOME]


def _refusal(target: str, why: object) -> UserError:
    return UserError(redact(f"cannot join the Ray cluster at {target}: {why}"))


def _knock(target: str) -> tuple[str, str]:
    """The head's address with its port, and this machine's address as the head sees it."""
    try:
        parts = urlsplit(f"//{target}")
        if "://" in target or not parts.hostname:
            raise ValueError(
                f"give the head's HOST:PORT, as for `ray start --address` (usually port {_PORT})"
            )
        with socket.create_connection((parts.hostname, parts.port or _PORT), _ANSWER_WITHIN) as knock:
            return target if parts.port else f"{target}:{_PORT}", knock.getsockname()[0]
    except ValueError as error:
        raise _refusal(target, error) from None
    except OSError as error:
        advice = "start it, or run on this machine with cluster=local"
        raise _refusal(target, f"{error.strerror or error}; {advice}") from None


def _join(target: str) -> None:
    head, here = (target, None) if target == "auto" else _knock(target)
    token = None if os.environ.get("RAY_AUTH_TOKEN") else os.environ.get("RAY_AUTH_TOKEN_PATH")
    # Ray would abort the process.
    if token and not (os.path.isfile(token) and os.access(token, os.R_OK) and os.path.getsize(token)):
        raise _refusal(target, f"RAY_AUTH_TOKEN_PATH names {token}, where no token can be read")
    os.environ.update(_IMPATIENT | dict(os.environ))
    if here and ipaddress.ip_address(here).is_loopback:
        os.environ.update(LOOPBACK)
        here = None  # The head is on this machine, so the driver has a node beside it already.
    import ray

    try:
        if here is None or ray._private.services.find_node_ids():
            try:
                return _init(address=head)
            except ConnectionError as error:
                if here is None or "No node info" not in str(error.__cause__):
                    raise
        _add_this_machine(head, here)
        _init(address=head)
    except Exception as error:
        raise _refusal(target, _diagnose(str(error))) from None


def _add_this_machine(head: str, here: str) -> None:
    """A driver needs a node beside it. This one offers nothing, and the watchdog ends it."""
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", f"--address={head}"]
    node = [
        f"--node-ip-address={here}",
        "--num-cpus=0",
        "--num-gpus=0",
        f"--object-store-memory={_OBJECT_STORE}",
    ]
    # A file, since the daemons would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        status = subprocess.call([*start, *node], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        if status:
            raise ConnectionError(log.read().rpartition("Error: ")[2])


def _diagnose(text: str) -> str:
    if "token" in text.lower():
        return (
            "it needs its own token: put that in ~/.ray/auth_token, or name its file in RAY_AUTH_TOKEN_PATH"
        )
    if "Failed to connect" in text or "Failed to get" in text:
        return f"what listens there does not answer as a Ray head (its port is usually {_PORT}, not the dashboard's)"
    return " ".join(text.split())[:500]


def disconnect() -> None:
    with contextlib.suppress(Exception):
        sys.modules["ray"].shutdown()
