"""A `--plan` file that bitsweep 0.1.0 wrote, and what it brings back. The file holds that release's own code."""

import gzip
import os
import subprocess
import sys

import pytest

import bitsweep
from support import stored, sweeps

OBSERVATIONS = stored.STORED / "offline/observations.jsonl.gz"
ITS_CLASS = "amd-epyc-bac47a-offline"


def measure(script, folder, **variables):
    """The file that a `--plan` file writes when it is run in a new folder."""
    folder.mkdir()
    (folder / "sweep.py").write_bytes(script)
    subprocess.run([sys.executable, "sweep.py"], cwd=folder, env=sweeps.environment(**variables), check=True)
    [written] = folder.glob("*.jsonl.gz")
    return written


def stored_script():
    return gzip.decompress((stored.STORED / "offline/sweep.py.gz").read_bytes())


def across_hardware(results):
    return [crossing.status for crossing in results.crossings if crossing.axis == "hardware"]


@pytest.mark.slow
def test_stored_observations_are_taken_in_whole_and_once(tmp_path):
    folder = stored.copy("offline/home", tmp_path)

    stored.succeed("resume", folder, "--add", OBSERVATIONS, "--add", OBSERVATIONS, cwd=tmp_path)

    results = bitsweep.load(folder)
    assert (results.complete, len(results.series), across_hardware(results)) == (True, 4, ["same"] * 2)
    now, then = stored.plain(results), stored.read("offline/added.json")
    theirs = {entry["id"] for entry in then["series"] if entry["hardware"] == ITS_CLASS}

    def measured_there(document):
        return {
            "hardware": document["hardware"][ITS_CLASS],
            "series": [entry for entry in document["series"] if entry["id"] in theirs],
            "crossings": [entry for entry in document["crossings"] if theirs.issuperset(entry["series"])],
        }

    assert len(theirs) == 2
    assert stored.losses(measured_there(then), measured_there(now)) == []


@pytest.mark.slow
def test_the_stored_plan_run_here_agrees_with_a_sweep_on_the_same_machine(tmp_path):
    folder = stored.copy("offline/home", tmp_path)
    written = measure(stored_script(), tmp_path / "there")

    stored.succeed("resume", folder, "--add", written, cwd=tmp_path)

    results = bitsweep.load(folder)
    own, offline = sorted(results.hardware)
    assert offline == f"{own}-offline"
    assert (results.complete, across_hardware(results)) == (True, ["same"] * 2)


@pytest.mark.slow
def test_a_machine_with_a_gpu_keeps_the_class_id_that_the_release_gives_it(tmp_path):
    stored.copy("offline/home", tmp_path)
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho '0, GPU-0, NVIDIA GeForce RTX 4090, 550.54.15'\n")
    smi.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0", "MKL_CBWR": "AUTO"}
    stored.succeed(
        "run", "task=planted.py:thirds", "framework=numpy", "size=1", "--plan", "new.py", cwd=tmp_path
    )

    then = measure(stored_script(), tmp_path / "then", **variables)
    now = measure((tmp_path / "new.py").read_bytes(), tmp_path / "now", **variables)

    assert then.name[then.name.index("-rtx-4090-") :] in now.name
