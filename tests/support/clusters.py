"""A real Ray cluster of several nodes on loopback. It lives in a process of its own, which this file also is."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

from bitsweep.schedule import connection, watchdog


class Cluster:
    """Its head offers nothing. Each node has its name in TEST_NODE."""

    def __init__(self, folder):
        self.token = secrets.token_hex(32)
        token_file = folder / "token"
        token_file.write_text(self.token)
        self._process = subprocess.Popen(
            [sys.executable, __file__, token_file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
        self.address = self.add("head", cpus=0)
        self.env = {"RAY_ADDRESS": self.address, "RAY_AUTH_TOKEN_PATH": str(token_file)}

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return next(line for line in self._process.stdout if line.startswith("done ")).split()[1]

    def add(self, name, cpus=1, gpus=0, **variables):
        return self._ask(name=name, cpus=cpus, gpus=gpus, variables=variables | {"TEST_NODE": name})

    def kill(self, name):
        self._ask(name=name)

    def close(self):
        self._process.communicate()


def _serve(token):
    scratch = connection.scratch_folder()
    with watchdog.guard(os.environ, scratch):
        connection.set_variables(connection.confining_variables(scratch, token))
        from ray import cluster_utils

        cluster, nodes = cluster_utils.Cluster(shutdown_at_exit=False), {}
        # Ray finds a dead node sooner, and starts no workers in advance.
        config = {
            "health_check_period_ms": 500,
            "health_check_initial_delay_ms": 0,
            "enable_worker_prestart": False,
        }
        for request in map(json.loads, sys.stdin):
            if "cpus" in request:
                head = {} if nodes else {"_system_config": config}
                with connection.starting_nodes(scratch, request["variables"]):
                    nodes[request["name"]] = cluster.add_node(
                        num_cpus=request["cpus"], num_gpus=request["gpus"], **head
                    )
            else:
                nodes[request["name"]].kill_all_processes(check_alive=False, allow_graceful=False)
            print("done", cluster.address, flush=True)
    os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
