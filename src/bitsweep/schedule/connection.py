"""Starting an embedded Ray that reaches no other machine, or joining a cluster."""

from __future__ import annotations

import logging
import os
import secrets
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from bitsweep.errors import UserError
from bitsweep.redaction import redact
from bitsweep.schedule import machine

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off:",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}
# Despite its name, this keeps every listener on 127.0.0.1 and stops Ray looking for a route to the outside.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

# Socket paths are capped at 107 bytes, and Ray adds about 70.
_LONGEST_TEMP = 20


def scratch_folder() -> str:
    """A private folder with a path short enough for Ray's sockets."""
    parent = tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="bs", dir=parent if len(os.fsencode(parent)) <= _LONGEST_TEMP else "/tmp")


def address(cluster: dict[str, Any]) -> str | None:
    """The cluster to join; None for an embedded Ray."""
    found = cluster.get("address") or os.environ.get("RAY_ADDRESS")
    return None if found in (None, "", "local") else str(found)


def connect(cluster: dict[str, Any], scratch: str) -> None:
    """Ray reads its variables when it is imported, so nothing may import it before this."""
    os.environ.update(QUIET)
    target = address(cluster)
    if target is None:
        _start(cluster, scratch)
    else:
        _join(target)


def _init(**options: Any) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import ray

        hook = sys.excepthook
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
        sys.excepthook = hook  # Ray's reports to the cluster first, and hangs if that is gone.


def _start(cluster: dict[str, Any], scratch: str) -> None:
    # Ray's head asks cloud metadata addresses where it runs, unless a file in HOME says that it is local.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # Ray would make this token itself, and announce it on the terminal.
    Path(scratch, ".ray").mkdir()
    Path(scratch, ".ray", "auth_token").write_text(secrets.token_hex(32))
    os.environ.update(LOOPBACK | {machine.USER_HOME: str(Path.home()), "HOME": scratch})
    _init(
        address="local",
        include_dashboard=False,
        num_cpus=cluster.get("cpus"),
        object_store_memory=512 * 2**20,
        _temp_dir=scratch,
    )


def _join(target: str) -> None:
    if target.startswith(("127.", "localhost")):
        os.environ.update(LOOPBACK)
    try:
        _init(address=target)
    except Exception as error:
        raise UserError(redact(f"cannot join the Ray cluster at {target}: {error}")) from None
