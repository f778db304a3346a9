"""A Ray cluster of three nodes in two hardware classes, on this machine's loopback address."""

import argparse
import fcntl
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

from bitsweep.schedule import connection, watchdog

# The last node is held to the instructions of an old CPU, so its bits really differ.
NODES = [{}, {}, {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}]
# The serving process holds a lock on this file, so the number in it is never a stranger's.
STATE = Path(".cluster")


def is_up(pid_file):
    try:
        fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def user_token():
    """Find the token file that a driver reads by default, and make it if need be."""
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token").resolve()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return path


def serve(port):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = connection.scratch_folder()
    try:
        with watchdog.guard(os.environ, scratch):
            connection.set_variables(connection.confining_variables(scratch, user_token()))
            from ray.cluster_utils import Cluster

            cluster = Cluster(shutdown_at_exit=False)
            for index, variables in enumerate(NODES):
                head = {} if index else {"gcs_server_port": port}
                with connection.starting_nodes(scratch, variables):
                    cluster.add_node(num_cpus=max(1, connection.usable_cores() // len(NODES)), **head)
            print("up", flush=True)
            signal.pause()
    except KeyboardInterrupt:
        os._exit(0)


def up(port, pid_file):
    if is_up(pid_file):
        print("The cluster is up already.")
        return
    with (STATE / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, __file__, "serve", f"--port={port}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[pid_file.fileno()],
            start_new_session=True,
        )
    pid_file.truncate(0)
    print(server.pid, file=pid_file, flush=True)
    if b"up\n" not in server.stdout:
        sys.exit(f"The cluster did not start; is port {port} taken? See {STATE / 'log'}.")
    print(f"{len(NODES)} nodes are up. Use them with: make sweep ARGS=cluster.address=127.0.0.1:{port}")


def down(pid_file):
    if is_up(pid_file):
        pid_file.seek(0)
        os.kill(int(pid_file.read()), signal.SIGTERM)
        fcntl.flock(pid_file, fcntl.LOCK_EX)
    print("The cluster is down.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down", "serve"], metavar="up|down")
    parser.add_argument("--port", type=int, default=6379)
    asked = parser.parse_args()
    if asked.action == "serve":
        serve(asked.port)
    STATE.mkdir(exist_ok=True)
    with (STATE / "pid").open("a+") as pid_file:
        if asked.action == "up":
            up(asked.port, pid_file)
        else:
            down(pid_file)


if __name__ == "__main__":
    main()
