"""`ray start` on separate hosts that have no route out and cannot see bitsweep or the user's files."""

import contextlib
import json
import shutil
import sys

import pytest

from bitsweep.core import bundled
from support import faulty, nodes, sweeps

pytestmark = pytest.mark.slow

TASK = """
import os
import numpy as np
from bitsweep import Workload
from neighbour import STEP

def planted(case):
    scale = np.loadtxt(os.path.join(os.path.dirname(__file__), "scale.txt"), dtype="float32")
    step = STEP + ("MKL_CBWR" in os.environ)
    return Workload(lambda x: np.nextafter(x, scale) if len(x) >= step else x, case.randn(case.max_size, 4))
"""


def test_a_driver_that_is_no_node_sweeps_hosts_that_share_no_disk(tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    for name, text in {"mine.py": TASK, "neighbour.py": "STEP = 3", "scale.txt": "9"}.items():
        (work / name).write_text(text)
    script = shutil.copy(bundled.folder("cluster") / "node.sh", tmp_path)
    env = nodes.environment(tmp_path)
    with contextlib.ExitStack() as stack:
        head, other, laptop = stack.enter_context(nodes.hosts(3))
        address = f"{head.address}:6379"
        for host, target, own in ((head, "head", {}), (other, address, {"MKL_CBWR": "COMPATIBLE"})):
            for hidden in (work, bundled.PACKAGE.parent, bundled.folder("tasks")):
                host.mount(hidden)
            assert host.run(sys.executable, "-c", "import bitsweep", check=False).returncode
            stack.enter_context(nodes.running(host, target, env=env | own, script=script))

        arguments = ["run", "task=[mine.py:planted,dot]", "framework=numpy", "size=1..6", "--json"]
        environment = sweeps.environment(**env, RAY_ADDRESS=address)
        run = laptop.run(*sweeps.COMMAND, *arguments, cwd=work, env=environment, check=False)
        assert run.returncode == 0, run.stderr
        assert [line[:7] for line in faulty.own_lines(run.stderr)] == ["MLflow:"]
        assert laptop.processes() == []
        # Ray's own ray_current_cluster would send the user's next `ray.init()` to this cluster.
        assert laptop.run("find", "/mnt", "-mindepth", "1").stdout == ""
        faulty.eventually(
            lambda: not head.run("find", "/mnt", "-name", "bitsweep-*", check=False).stdout, within=10
        )

    document = json.loads(run.stdout)
    mine = [entry for entry in document["series"] if entry["task"] != "dot"]
    thresholds = {
        "MKL_CBWR" in document["hardware"][entry["hardware"]]["environment"]: [
            t["size"] for t in entry["thresholds"]
        ]
        for entry in mine
    }
    assert thresholds == {False: [3], True: [4]}
    crossings = sorted(
        (entry["status"], entry["differs"], entry["repeated"]) for entry in document["crossings"]
    )
    assert crossings == [("differs", [[3, 3]], True), ("same", [], False)]
