"""`ray job submit`, from a laptop to a head with a dashboard. The head measures nothing, and a worker does."""

import contextlib
import json
import shutil
import sys
import zipfile
from types import SimpleNamespace

import pytest

from bitsweep.store import folders
from support import faulty, network, nodes, sweeps

pytestmark = pytest.mark.slow

TASK = """
import os
import numpy as np
from bitsweep import Workload

def planted(case):
    step = int(np.loadtxt("step.txt")) + int(os.environ.get("MORE", 0))
    return Workload(lambda x: np.nextafter(x, np.float32(9)) if len(x) >= step else x, case.randn(case.max_size, 4))

def from_uv(case):
    import only_in_uv
    return planted(case)
"""
MORE = ["--runtime-env-json", json.dumps({"env_vars": {"MORE": "1"}})]
SIZES = ["framework=numpy", "size=1..6"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    network.require()
    if not shutil.which("uv", path=faulty.ON_PATH["PATH"]):
        pytest.skip("needs uv and ray[default], which .ci/clusters installs")
    home, project = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("project")
    (project / "mine.py").write_text(TASK)
    (project / "step.txt").write_text("3")
    with zipfile.ZipFile(project / "only_in_uv-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("only_in_uv.py", "")
        wheel.writestr(
            "only_in_uv-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: only-in-uv\nVersion: 1\n"
        )
        wheel.writestr("only_in_uv-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("only_in_uv-1.dist-info/RECORD", "")
    env = nodes.environment(home) | {"UV_CACHE_DIR": "/mnt/uv", "UV_OFFLINE": "1"}
    with contextlib.ExitStack() as stack:
        head, worker, laptop = stack.enter_context(nodes.hosts(3))
        for host in (head, worker):
            host.mount(project)
        dashboard = ["--include-dashboard=true", f"--dashboard-host={head.address}"]
        stack.enter_context(nodes.running(head, "head", *dashboard, env=env, cpus=0))
        stack.enter_context(nodes.running(worker, f"{head.address}:6379", env=env))
        own = sweeps.environment(**env, RAY_ADDRESS=f"http://{head.address}:8265", RAY_AUTH_MODE="token")

        def submit(*command, options=()):
            submitting = ["ray", "job", "submit", "--working-dir=.", *options, "--", *command]
            run = laptop.run(*submitting, cwd=project, env=own, check=False)
            assert run.returncode == 0, run.stdout + run.stderr
            return run.stdout

        yield SimpleNamespace(submit=submit, home=home, head=head, project=project)


def thresholds(folder):
    [series] = json.loads((folder / "results.json").read_text())["series"]
    assert series["status"] == "ok", series["reason"]
    return [threshold["size"] for threshold in series["thresholds"]]


@pytest.fixture(scope="module")
def first(cluster):
    printed = cluster.submit("bitsweep", "run", "task=mine.py:planted", *SIZES, options=MORE)
    [folder] = (path.parent for path in (cluster.home / "bitsweep-runs").glob("*/results.json"))
    return printed, folder


def test_a_jobs_folder_and_variables_reach_its_probes(first):
    assert thresholds(first[1]) == [4]


def test_its_results_and_mlflow_store_are_in_the_users_home_and_not_in_rays_cache(cluster, first):
    printed, folder = first
    assert f"Results: {folder}" in printed
    assert faulty.mlflow_runs(cluster.home / "bitsweep-runs/mlflow.db") == [1]
    names = ["-name", folders.RUNS, "-o", "-name", folders.RESULTS]
    assert cluster.head.run("find", "/mnt", *names).stdout == ""


def test_a_later_job_with_another_copy_of_the_folder_finds_the_sweep_and_runs_its_task(cluster, first):
    (cluster.project / "notes.txt").write_text("Ray names a copy by what it holds.")
    cluster.submit("bitsweep", "explain", options=MORE)
    [series] = json.loads((first[1] / "results.json").read_text())["series"]
    assert series["thresholds"][0]["cause"]


def test_the_environment_of_uv_run_reaches_the_probes_and_a_relative_out_lasts(cluster):
    uv = ["uv", "run", "--no-project", f"--python={sys.executable}", "--with=./only_in_uv-1-py3-none-any.whl"]
    cluster.submit(*uv, "python", "-m", "bitsweep", "run", "task=mine.py:from_uv", *SIZES, "--out=kept/uv")
    assert thresholds(cluster.home / "kept/uv") == [3]
