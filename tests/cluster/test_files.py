"""The files in cluster/ and conf/cluster/, each checked as far as one machine can."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import psutil
import pytest
import yaml

from bitsweep.core import bundled
from support import faulty, probing, sweeps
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


def test_every_kuberay_pod_has_the_token_and_only_options_that_ray_knows():
    _, cluster = yaml.safe_load_all((FOLDER / "kuberay.yaml").read_text())
    known = subprocess.check_output(
        [sys.executable, "-m", "ray.scripts.scripts", "start", "--help"], text=True
    )
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]):
        assert all(f"--{name}" in known for name in group["rayStartParams"])
        [container] = group["template"]["spec"]["containers"]
        env = {entry["name"]: entry for entry in container["env"]}
        assert env["RAY_AUTH_MODE"]["value"] == "token"
        assert "secretKeyRef" in env["RAY_AUTH_TOKEN"]["valueFrom"]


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
