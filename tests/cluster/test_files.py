"""The files in cluster/ and conf/cluster/, each checked as far as one machine can."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import psutil
import pytest
import yaml

from bitsweep.core import bundled
from bitsweep.schedule import ray_internals
from bitsweep.store import folders
from support import faulty, nodes, probing, sweeps
from support.sweeps import bitsweep

FOLDER = bundled.folder("cluster")


def test_the_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        pytest.skip("needs shellcheck")
    run = subprocess.run(
        ["shellcheck", *FOLDER.glob("*.sh"), FOLDER / "slurm.sbatch"], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (0, "")


def test_a_node_does_not_start_without_a_token(tmp_path):
    env = {"HOME": str(tmp_path), "PATH": os.defpath}
    run = subprocess.run([FOLDER / "node.sh", "head"], env=env, capture_output=True, text=True)
    assert (run.returncode, "There is no token" in run.stderr) == (2, True)


def test_the_launcher_file_fits_rays_schema():
    ray = Path(importlib.util.find_spec("ray").origin).parent
    schema = json.loads((ray / "autoscaler/ray-schema.json").read_text())
    config = yaml.safe_load((FOLDER / "on-premises.yaml").read_text())
    jsonschema.validate(config, schema)
    assert config["auth_mode"] == "token"
    # Without either, the head can be left with no workers.
    assert config["auth"]["ssh_private_key"]
    assert "RAY_enable_autoscaler_v2=0" in config["head_start_ray_commands"][0]


def kuberay(name):
    """A file's volume claim, and its cluster's spec."""
    claim, resource = yaml.safe_load_all((FOLDER / name).read_text())
    return claim, resource["spec"].get("rayClusterSpec", resource["spec"])


@pytest.fixture(scope="module")
def known():
    """The options of `ray start`."""
    return set(subprocess.check_output([*ray_internals.COMMAND, "start", "--help"], text=True).split())


@pytest.mark.parametrize("name", ["kuberay.yaml", "rayjob.yaml"])
def test_a_kuberay_cluster_has_a_token_and_only_options_that_ray_knows(name, known):
    _, cluster = kuberay(name)
    assert cluster["authOptions"] == {"mode": "token"}
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert {f"--{option}" for option in group["rayStartParams"]} <= known
        [container] = group["template"]["spec"]["containers"]
        assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in container["env"]


@pytest.mark.parametrize("name", ["kuberay.yaml", "rayjob.yaml"])
def test_a_kuberay_head_keeps_results_in_the_volume_with_or_without_a_jobs_folder(
    name, tmp_path, monkeypatch
):
    claim, cluster = kuberay(name)
    pod = cluster["headGroupSpec"]["template"]["spec"]
    [container], [volume] = pod["containers"], pod["volumes"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": container["workingDir"]}]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    package = Path(f"{tmp_path}{folders.RAY_PACKAGES}_ray_pkg_0")
    package.mkdir(parents=True)
    monkeypatch.chdir(package)
    assert folders.runs() == Path(container["workingDir"], folders.RUNS)


def test_the_ray_jobs_command_is_a_sweep_that_plans():
    _, job = yaml.safe_load_all((FOLDER / "rayjob.yaml").read_text())
    program, command, *arguments = job["spec"]["entrypoint"].split()
    assert (program, command) == ("bitsweep", "run")
    assert probing.plan_of(*arguments).tasks


@pytest.mark.parametrize("name", ["Dockerfile", "kuberay.yaml", "rayjob.yaml", "on-premises.yaml"])
def test_a_files_ray_is_the_one_that_make_installs(name):
    pinned = re.findall(r"^ray==(.+)", (nodes.CHECKOUT / "constraints.txt").read_text(), re.MULTILINE)
    assert (
        re.findall(r'(?:ray:|rayVersion: "|ray\[default\]==)([\d.]+)', (FOLDER / name).read_text()) == pinned
    )


def test_the_cluster_groups_give_their_addresses(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    addresses = [
        probing.plan_of("task=dot", f"cluster={name}").cluster["address"]
        for name in ("local", "localhost", "shared")
    ]
    assert addresses == ["local", "127.0.0.1:6379", "head:6379"]


@pytest.mark.slow
def test_the_local_cluster_comes_up_shows_its_classes_and_goes_down(tmp_path):
    port, env = faulty.free_port(), {"HOME": str(tmp_path)}

    def local(action):
        command = [sys.executable, FOLDER / "local.py", action, f"--port={port}"]
        return subprocess.check_output(command, cwd=tmp_path, env=sweeps.environment(**env), text=True)

    try:
        assert "3 nodes are up" in local("up")
        assert "already" in local("up")
        run = bitsweep("nodes", f"cluster.address=127.0.0.1:{port}", "--json", cwd=tmp_path, env=env)
        server = psutil.Process(int((tmp_path / ".cluster/pid").read_text()))
        family = [server, *server.children(recursive=True)]
    finally:
        local("down")
    faulty.eventually(lambda: not any(map(faulty.alive, family)), within=10)
    assert "is down" in local("down")

    assert run.returncode == 0, run.stderr
    old, plain = sorted(json.loads(run.stdout)["classes"], key=lambda survey: len(survey["nodes"]))
    assert (len(old["nodes"]), len(plain["nodes"])) == (1, 2)
    assert old["hardware"]["environment"]["ATEN_CPU_CAPABILITY"] == "default"
    for survey in (old, plain):
        assert {"torch on cpu", "numpy on cpu"} <= set(survey["can_run"])
        if not survey["hardware"]["gpu"]:
            assert survey["cannot_run"]["torch on cuda"] == "needs a GPU"
