import os

import pytest

from bitsweep.axes import catalog
from bitsweep.schedule import classes, machine

LISTING = "0, GPU-aa11, NVIDIA A100-SXM4-80GB, 550.54\n1, GPU-bb22, Tesla T4, 550.54"


@pytest.mark.parametrize(
    ("visible", "name"),
    [
        (None, "NVIDIA A100-SXM4-80GB + Tesla T4"),
        ("1", "Tesla T4"),
        ("GPU-aa", "NVIDIA A100-SXM4-80GB"),
        ("", None),
        ("-1", None),
    ],
)
def test_a_node_has_the_gpus_that_it_may_see(tmp_path, monkeypatch, visible, name):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{LISTING}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    described = machine.describe({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}, (), ())
    assert (described["gpu"], described["driver"]) == (name, name and "550.54")


def test_only_numeric_variables_are_recorded_or_change_the_class():
    plain, busy, other = (
        classes.classify(machine.describe(environment, catalog.recorded_variables(), catalog.distributions()))
        for environment in ({}, {"HF_TOKEN": "abcdefgh", "OMP_NUM_THREADS": "3"}, {"MKL_CBWR": "AUTO"})
    )
    assert plain == busy
    assert (other.id != plain.id, other.hardware.environment) == (True, {"MKL_CBWR": "AUTO"})
