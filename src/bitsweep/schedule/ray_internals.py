"""All that bitsweep uses of Ray beyond its documented interface. A test checks each name against Ray.

Ray reads its variables when it is imported, so only the functions import it.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

logger = logging.getLogger(__name__)

# Despite its name, this keeps every listener on 127.0.0.1 and stops Ray looking for a route to the outside.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NO_USAGE_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off:"}
PREFERENCES = {
    # A worker that waits while another has all the cores holds warm probes, and takes a second to replace.
    "RAY_kill_idle_workers_interval_ms": "0",
    # It would print a native stack on SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Ray's workers are nice by 15, so that any other work on the machine would starve their probes.
    "RAY_worker_niceness": "0",
}
# A call from a thread that outlives Ray's shutdown would start another Ray, with none of these settings.
NO_START_ON_DEMAND = {"RAY_ENABLE_AUTO_CONNECT": "0"}
# Under `uv run`, Ray would upload the current folder, and start every worker through a uv that its node may lack.
NO_UV_WORKERS = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Pickles and bytecode are the same in every patch release of a Python.
ANY_PYTHON_PATCH = {"RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor"}
# Set for the command of a Ray job: the runtime environment that its `ray.init` takes on.
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
FEW_RETRIES = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "5"}

# Ray's head asks cloud metadata addresses where it runs, unless this file in its HOME says that it is local.
BOOTSTRAP_FILE, BOOTSTRAP_TEXT = "ray_bootstrap_config.yaml", "provider: {type: local}\n"

# What Ray adds to a worker's environment: variables by their start, and folders in PYTHONPATH and LD_PRELOAD.
WORKER_VARIABLES = ("RAY_", "SPT_NOENV")
WORKER_FOLDERS = ("/ray/thirdparty", "/ray/core")

# The `ray` command, which may not be on the PATH.
COMMAND = (sys.executable, "-m", "ray.scripts.scripts")
# `ray start`, for a node that ends with its driver.
PASSING_NODE = (sys.executable, "-m", "bitsweep.schedule.ray_internals")

# Exits 0 if the head at the address that follows answers.
ASK_HEAD = (
    sys.executable,
    "-c",
    "import sys; from ray._raylet import GcsClient; GcsClient(address=sys.argv[1])",
)

# Parts of Ray's error messages, which one type covers.
WRONG_TOKEN = "token is missing or incorrect"
TOKEN_NOT_WANTED = "token authentication disabled"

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


def keep_daemons_from_signals() -> None:
    """Start each daemon in a process group of its own, so that a signal to the driver's group reaches the driver alone.

    A closing terminal and `timeout` signal the group, and Ray ends a driver that has lost its raylet before the results
    are written. Off Linux nothing changes, since there Ray ends its daemons through that group.
    """
    from ray._private import services

    start = services.ConsolePopen

    def start_apart(*args: Any, preexec_fn: Callable[[], None], **options: Any) -> Any:
        def prepare() -> None:
            os.setpgid(0, 0)
            preexec_fn()

        return start(*args, preexec_fn=prepare, **options)

    if sys.platform == "linux":
        services.ConsolePopen = start_apart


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


def usable_cpus() -> int:
    """Count the cores as Ray does, which heeds a container's quota and not this process's affinity."""
    from ray._private import utils

    return int(utils.get_num_cpus())


def sends_token() -> bool:
    """Tell whether token authentication is on in this process, as it is by default from Ray 2.61."""
    from ray._raylet import AuthenticationMode, get_authentication_mode

    return bool(get_authentication_mode() != AuthenticationMode.DISABLED)


def has_token() -> bool:
    """Tell whether Ray finds the token that it is to send."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray.exceptions import AuthenticationError

    try:
        ensure_token_if_auth_enabled(create_token_if_missing=False)
    except AuthenticationError:
        return False
    return True


class Versions(NamedTuple):
    ray: str
    python: str


def own_versions() -> Versions:
    from ray._private import utils

    return Versions(*utils.compute_version_info())


def accepts(cluster: Versions) -> bool:
    """Tell whether Ray lets this process into a cluster of these versions."""
    from ray._private import utils

    try:
        utils.check_version_info({"ray_version": cluster.ray, "python_version": cluster.python}, "")
    except RuntimeError:
        return False
    return True


def find_head() -> str:
    """Find the HOST:PORT that the address `auto` stands for."""
    from ray._private import services

    return str(services.canonicalize_bootstrap_address_or_die("auto"))


class Head:
    """A cluster's head, asked without joining it."""

    def __init__(self, address: str) -> None:
        from ray._raylet import GcsClient

        self._client = GcsClient(address=address)

    def versions(self) -> Versions:
        from ray._common.usage import usage_lib

        metadata = usage_lib.get_cluster_metadata(self._client)
        return Versions(metadata["ray_version"], metadata["python_version"])

    def nodes_here(self) -> set[str]:
        """Give the ids of its nodes that run on this machine."""
        from ray._private import services

        nodes = self._client.get_all_node_info()
        alive = {node_id.hex() for node_id, node in nodes.items() if node.state == node.ALIVE}
        return alive.intersection(services._find_address_from_flag("--node_id"))


def pass_over_ended_nodes(head: str) -> None:
    """Make `ray.init` take a node that still runs on this machine.

    Before 2.54 it takes any at this address, and the head lists an earlier driver's for a while after its end.
    """
    from ray._private import services

    if not hasattr(services, "find_node_ids") and (running := Head(head).nodes_here()):
        services.get_node_to_connect_for_driver = lambda *_: services.get_node(head, min(running))


def _start_passing_node() -> None:
    """Run `ray start`, less the file that would send every later `ray.init()` on this machine to the cluster."""
    from ray._private import utils
    from ray.scripts import scripts

    skip_unused_daemons()
    keep_daemons_from_signals()
    utils.write_ray_address = lambda *_: None
    scripts.start(sys.argv[1:])


if __name__ == "__main__":
    _start_passing_node()
