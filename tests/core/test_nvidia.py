"""Installing for an NVIDIA machine, and naming what is wrong with one."""

import os
import subprocess

import psutil
import pytest

from bitsweep.core import nvidia
from bitsweep.frameworks.vulkan.adapters import Candidate, choose
from bitsweep.schedule import machine
from support.manual import ROOT
from support.probing import plan_of, running, sweep

CUDA_12 = "--index-url https://download.pytorch.org/whl/cu126"


@pytest.fixture
def on(monkeypatch):
    monkeypatch.setenv("PATH", str(ROOT / "tests/support/nvidia_smi"), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda name: monkeypatch.setenv("NVIDIA_MACHINE", name)


@pytest.mark.parametrize(
    ("name", "extra", "advice"),
    [
        ("610-rtx-3080", "[cuda13]", ""),
        ("580-h100-mig", "[cuda13]", ""),
        ("580-v100", "[cuda12]", ""),
        ("550-a100", "[cuda12]", ""),
        ("570-b200", "", "Update the driver to 580"),
        ("470-t4", "", "Update the driver to 525"),
        ("580-v100-and-b200", "", "CUDA_VISIBLE_DEVICES"),
        ("mismatch", "", "Driver/library version mismatch"),
        ("none", "", ""),
    ],
)
def test_make_installs_the_builds_that_match_or_says_why_none_does(on, name, extra, advice):
    on(name)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    command = ["make", "--dry-run", "--always-make", "install"]
    made = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    assert f'--editable ".{extra}"' in made.stdout
    assert (CUDA_12 in made.stdout) == (extra == "[cuda12]")
    assert (advice in made.stderr, made.stderr.count("\n")) == (True, bool(advice))


def test_only_the_visible_cards_decide(on):
    on("580-v100-and-b200")
    assert [nvidia.match({"CUDA_VISIBLE_DEVICES": number}).cuda for number in "01"] == [12, 13]
    assert nvidia.match({"CUDA_VISIBLE_DEVICES": ""}) is None


def test_slices_of_different_sizes_are_different_hardware(on):
    on("580-h100-mig")
    names = [
        machine.describe({"CUDA_VISIBLE_DEVICES": uuid}, (), ())["gpu"] for uuid in ("MIG-aaaa", "MIG-bbbb")
    ]
    assert names == ["NVIDIA H100 80GB HBM3 MIG 3g.40gb", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cause"), [("550-a100", CUDA_12), ("mismatch", "version mismatch")])
def test_a_gpu_that_is_there_and_does_not_run_fails_the_sweep_and_is_named(on, name, cause):
    on(name)
    results = sweep("task=linear", "size=1..2", "device=cuda", "framework=torch,cupy")
    assert [(series.status, cause in series.reason) for series in results.series] == [("failed", True)] * 2
    assert not results.complete


def test_vulkan_takes_the_assigned_gpu_or_else_one_that_is_not_integrated(on):
    on("580-v100-and-b200")
    built_in, amd, other_amd = (
        Candidate(0x8086, "0", True),
        Candidate(0x1002, "1", False),
        Candidate(0x1002, "2", False),
    )
    first, second = (Candidate(0x10DE, f"0a1b2c3d11112222333344445555666{k}", False) for k in (0, 1))
    assert choose([built_in, second, first], {}) == second
    assert choose([built_in, second, first], {"CUDA_VISIBLE_DEVICES": "0"}) == first
    assert choose([built_in, second], {"CUDA_VISIBLE_DEVICES": "0"}) is None
    assert choose([built_in, second], {"CUDA_VISIBLE_DEVICES": ""}) == built_in
    assert choose([built_in, amd, other_amd], {"HIP_VISIBLE_DEVICES": "1"}) == other_amd


def test_without_ray_only_one_probe_at_a_time_is_left_on_a_gpu(on):
    on("550-a100")
    arguments = "task=descent", "size=1", "framework=opencl", "device=gpu", "fma=true,false"
    with running(plan_of(*arguments)) as finished:
        assert len(finished.state.observations) == 2
        commands = [
            " ".join(child.cmdline()) for child in psutil.Process().children() if child.status() != "zombie"
        ]
        assert sum("bitsweep.probe.serve" in command for command in commands) == 1
