"""All that bitsweep uses of Ray beyond its documented interface. A test checks each name against Ray.

Ray reads its variables when it is imported, so only the functions import it.
"""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator, Mapping
from typing import Any

logger = logging.getLogger(__name__)

# Despite its name, this keeps every listener on 127.0.0.1 and stops Ray looking for a route to the outside.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NO_USAGE_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off:"}
PREFERENCES = {
    # A worker that waits while another has all the cores holds warm probes, and takes a second to replace.
    "RAY_kill_idle_workers_interval_ms": "0",
    # It would print a native stack on SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Under `uv run`, Ray would upload the current folder and rebuild the environment for every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray's workers are nice by 15, so that any other work on the machine would starve their probes.
    "RAY_worker_niceness": "0",
}
FEW_RETRIES = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "5"}

# Ray's head asks cloud metadata addresses where it runs, unless this file in its HOME says that it is local.
BOOTSTRAP_FILE, BOOTSTRAP_TEXT = "ray_bootstrap_config.yaml", "provider: {type: local}\n"

# What Ray adds to a worker's environment: variables by their start, and folders in PYTHONPATH and LD_PRELOAD.
WORKER_VARIABLES = ("RAY_", "SPT_NOENV")
WORKER_FOLDERS = ("/ray/thirdparty", "/ray/core")

# The `ray` command, which may not be on the PATH.
COMMAND = (sys.executable, "-m", "ray.scripts.scripts")

# Parts of Ray's error messages, which have no types of their own.
NO_NODE_HERE = "No node info"
NO_HEAD = ("Failed to connect", "Failed to get")

# The methods of `Node` that start three Python processes which `ray.init` has no switch for.
UNUSED_DAEMONS = ("start_api_server", "start_monitor", "start_log_monitor")


@contextlib.contextmanager
def daemon_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Add to the environment of the daemons that Ray starts inside the block, and not to this process's.

    If Ray lacks the function, this raises before any daemon starts, since one without its HOME is not safe.
    """
    from ray._private import services

    start = services.start_ray_process

    def start_with_variables(*args: Any, env_updates: Mapping[str, str] | None = None, **options: Any) -> Any:
        return start(*args, env_updates={**(env_updates or {}), **variables}, **options)

    services.start_ray_process = start_with_variables
    try:
        yield
    finally:
        services.start_ray_process = start


def skip_unused_daemons() -> None:
    """Keep the nodes that this process starts from running a dashboard, an autoscaler or a log monitor."""
    from ray._private.node import Node

    for method in UNUSED_DAEMONS:
        if hasattr(Node, method):
            setattr(Node, method, lambda *_, **__: None)
        else:
            logger.info("this Ray has no Node.%s, so it may start a process that is not needed", method)


def silence_worker_news() -> None:
    """Stop Ray printing news of lost workers and nodes on standard output, which `log_to_driver` does not."""
    from ray._private import worker

    worker._worker_logs_enabled = False


def has_node_here() -> bool:
    """Tell whether a node of any Ray cluster runs on this machine."""
    from ray._private import services

    return bool(services.find_node_ids())
