"""Nodes from `ray start`, on hosts that have no route out."""

import contextlib
import secrets

import pytest

from bitsweep.core import bundled
from bitsweep.schedule import joining
from support import faulty, network, sweeps
from support.faulty import Running

NODE = bundled.folder("cluster") / "node.sh"
CHECKOUT = bundled.folder("cluster").parent
SMALL_SWEEP = ["run", "task=dot", "framework=numpy", "size=2..4", "--json"]


def oldest_ray():
    """The variables under which Python imports the oldest Ray that bitsweep supports."""
    folder = CHECKOUT / ".venv-ray-oldest"
    if not (folder / f"ray-{joining.OLDEST_RAY}.dist-info").is_dir():
        pytest.skip(f"needs Ray {joining.OLDEST_RAY}, which .ci/clusters installs")
    return {"PYTHONPATH": str(folder)}


def environment(home):
    """The variables for the nodes of one cluster, and for its drivers."""
    own = {"HOME": str(home), "RAY_AUTH_TOKEN": secrets.token_hex(32), "TMPDIR": "/mnt"}
    return faulty.ON_PATH | own | {"PYTHONUNBUFFERED": "1"}


@contextlib.contextmanager
def hosts(count):
    """Hosts that each have their own shared memory, and their own /mnt for temporary files."""
    network.require()
    with network.hosts(count) as made:
        for host in made:
            host.mount("/dev/shm", "1g")
            host.mount("/mnt", "1g")
        yield made


@contextlib.contextmanager
def running(host, *arguments, env, script=NODE, cpus=1):
    """A node, once it is up. It ends with its host."""
    options = [f"--node-ip-address={host.address}", f"--num-cpus={cpus}", f"--object-store-memory={10**8}"]
    with Running(*arguments, *options, cwd="/", env=env, command=host.command(script)) as node:
        assert any("Ray runtime started" in line for line in node.process.stdout), node.end()
        yield node


def bitsweep(host, *arguments, cwd, env):
    return host.run(*sweeps.COMMAND, *arguments, cwd=cwd, env=sweeps.environment(**env), check=False)
