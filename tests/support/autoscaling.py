"""Ray's real autoscaler on its fake provider, whose nodes are processes. It runs on a host with no route out."""

import contextlib
import json
import os
import secrets
import signal
import subprocess

import psutil

from bitsweep.schedule import connection, ray_internals
from support import faulty, network, sweeps
from support.faulty import Running

ADDRESS = "127.0.0.1:6379"
IDLE_SECONDS = 4
# The provider knows the head by this id.
_HEAD = "f" * 51 + "00000"
_STORE = 10**8


def _config(version, workers):
    kinds = {
        name: {
            "resources": resources | {"object_store_memory": _STORE},
            "node_config": {},
            "min_workers": 0,
            "max_workers": most,
        }
        for name, (resources, most) in workers.items()
    }
    head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    empty = ["cluster_synced_files", "initialization_commands", "setup_commands", "head_setup_commands"]
    empty += ["worker_setup_commands", "head_start_ray_commands", "worker_start_ray_commands"]
    return {name: [] for name in empty} | {
        "cluster_name": "fake",
        "max_workers": 8,
        "provider": {
            # By its module, since under its own name v2 needs a file of defaults that Ray's wheel lacks.
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": version == 2,
        },
        "available_node_types": kinds | {"ray.head.default": head},
        "head_node_type": "ray.head.default",
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": IDLE_SECONDS / 60,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "file_mounts_sync_continuously": False,
    }


class AutoscalingCluster:
    def __init__(self, host, token):
        self._host = host
        self._env = {
            "RAY_ADDRESS": ADDRESS,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(token),
            "TMPDIR": "/mnt",
        }

    def bitsweep(self, *arguments, cwd):
        return Running(
            *arguments, cwd=cwd, env=self._env, command=self._host.command(*sweeps.COMMAND, cwd=cwd)
        )

    def _raylets(self):
        space = os.readlink(f"/proc/{self._host.pid}/ns/net")
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if faulty.named(process, "raylet") and os.readlink(f"/proc/{process.pid}/ns/net") == space:
                    yield process, process.environ().get("RAY_NODE_TYPE_NAME")

    def workers(self):
        """The kinds of the worker nodes that are up."""
        return sorted(kind for _, kind in self._raylets() if kind)

    def take_away(self, kind):
        """End a worker without warning, as a cloud does a spot node."""
        [raylet] = [process for process, own in self._raylets() if own == kind]
        raylet.send_signal(signal.SIGKILL)


@contextlib.contextmanager
def cluster(folder, version, **workers):
    """Start a head with no workers. Each kind of worker is given as (its resources, the most of them)."""
    network.require()
    token, config = folder / "token", folder / "autoscaling.json"
    token.write_text(secrets.token_hex(32))
    config.write_text(json.dumps(_config(version, workers)))
    env = connection.confining_variables("/mnt", token) | connection.private_home(str(folder))
    env |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "TMPDIR": "/mnt"}
    env |= {"RAY_enable_autoscaler_v2": str(version - 1), "RAY_enable_worker_prestart": "0"}
    env |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
    if version == 2:
        env |= {"RAY_CLOUD_INSTANCE_ID": _HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD}
    start = ["start", "--head", f"--autoscaling-config={config}", "--num-cpus=0", "--include-dashboard=false"]
    with contextlib.closing(network.Host()) as host, (folder / "head.log").open("w+") as log:
        host.mount("/dev/shm", "2g")
        host.mount("/mnt", "1g")
        command = host.command(*ray_internals.COMMAND, *start, f"--object-store-memory={_STORE}")
        status = subprocess.call(command, env=sweeps.environment(**env), stdout=log, stderr=log)
        assert status == 0, (folder / "head.log").read_text()
        yield AutoscalingCluster(host, token)
