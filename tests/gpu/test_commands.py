"""A training script on a GPU. What it does on a CPU is in tests/sweep/."""

import shutil

import pytest

from support import commands

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no NVIDIA GPU")]


def test_tf32_is_traced_to_the_first_product(record_property):
    plan = commands.plan_for("python on_device.py cuda {out}/w.pt", "tf32", [False, True], device="cuda")
    crossing = commands.crossings(plan)[True]
    if crossing.status != "differs":
        pytest.skip("this GPU has no TF32")
    record_property("cause", crossing.cause.summary)
    assert commands.first(crossing)[:5] == (1, "forward", "arithmetic", "addmm", "0")
    assert crossing.verdict == "rounding"
