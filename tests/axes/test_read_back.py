"""Every setting is really set, and one that does not hold is never taken for one that does not matter."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import brute, skips
from support.probing import only, sweep

x86 = pytest.mark.usefixtures("_on_x86")


@pytest.fixture
def _on_x86():
    if platform.machine() != "x86_64":
        skips.not_on_this_machine("names x86 instruction sets")


SEES = """
import json, os, sys
from pathlib import Path
from bitsweep import Workload

def sees(case):
    torch = case.xp
    def look(x, images):
        torch.ones(1 << 20).sum()
        Path("seen.json").write_text(json.dumps({
            "threads": len(os.listdir("/proc/self/task")),
            "grad": torch.is_grad_enabled(),
            "autocast": str((x @ x.T).dtype),
            "flash": torch.backends.cuda.flash_sdp_enabled(),
            "mkldnn": torch.backends.mkldnn.enabled,
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "offset": x.data_ptr() % 64,
            "channels_last": images.is_contiguous(memory_format=torch.channels_last),
            "variables": [os.environ.get(name) for name in ("TYPED", "GONE")],
        }))
        return x
    return Workload(look, case.randn(case.max_size, 4), case.randn(case.max_size, 3, 2, 2))
"""


def test_the_workload_sees_every_setting(write, monkeypatch):
    write("sees.py", SEES)
    monkeypatch.setenv("GONE", "set")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    requested = {
        "threads": 8,
        "grad": True,
        "autocast": "bfloat16",
        "sdpa": "math",
        "mkldnn": False,
        "deterministic": True,
        "offset": 1,
        "layout": "channels_last",
    }
    overrides = [f"{name}={value}" for name, value in requested.items()]
    [series] = sweep(
        "task=sees.py:sees", "size=2..3", "trials=1", "env.TYPED=010", "env.GONE=null", *overrides
    ).series
    assert series.effective.items() >= requested.items()
    assert set(series.unverified) == {"env.TYPED", "env.GONE"}
    seen = json.loads(Path("seen.json").read_text())
    assert seen.pop("threads") >= 8
    assert seen == {
        "grad": True,
        "autocast": "torch.bfloat16",
        "flash": False,
        "mkldnn": False,
        "deterministic": True,
        "offset": 4,
        "channels_last": True,
        "variables": ["010", None],
    }


def test_numpy_runs_more_threads_than_cores_and_cannot_change_its_blas():
    count = os.cpu_count() + 2
    results = sweep("task=linear", "size=1..2", "framework=numpy", f"threads={count}", "blas=openblas,mkl")
    assert only(results, blas="openblas").effective["threads"] == count
    refused = only(results, blas="mkl")
    assert (refused.status, results.crossings[0].status) == ("unsupported", "not_compared")
    assert "python=" in refused.reason


@x86
def test_known_variables_are_read_back():
    variables = {
        "env.MKL_CBWR": "COMPATIBLE",
        "env.ATEN_CPU_CAPABILITY": "default",
        "env.ONEDNN_MAX_CPU_ISA": "SSE41",
    }
    [series] = sweep(
        "task=linear", "size=1..2", *(f"{name}={value}" for name, value in variables.items())
    ).series
    assert (series.status, series.unverified) == ("ok", ())
    assert [series.effective[name] for name in variables] == ["COMPATIBLE", "DEFAULT", "Intel SSE4.1"]


@x86
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("env.OPENBLAS_CORETYPE=Hazwell", "did not hold"),
        ("env.OMP_NUM_THREADS=4", "sweep threads="),
        ("dtype=bfloat16", "no bfloat16"),
        ("layout=channels_last", "4 or 5 dimensions"),
        ("python=/no/such/python", "cannot start"),
    ],
)
def test_a_setting_that_does_not_hold_is_unsupported(setting, reason):
    results = sweep("task=linear", "size=1..2", "framework=numpy", setting)
    assert (results.series[0].status, results.complete) == ("unsupported", False)
    assert reason in results.series[0].reason


def test_a_missing_blas_names_its_package(monkeypatch):
    from bitsweep import Unsupported
    from bitsweep.axes import blas

    monkeypatch.setattr(blas.glob, "glob", lambda pattern: [])
    with pytest.raises(Unsupported, match="apt install libblis4"):
        blas.locate("blis")


@x86
def test_a_blas_by_path_is_read_back_and_one_that_bmm_bypasses_is_unverified():
    path = os.path.realpath(brute.library("reference"))
    results = sweep("task=linear,bmm", "size=7..8", f"blas={path}")
    assert (only(results, "linear").effective["blas"], only(results, "linear").unverified) == (path, ())
    assert only(results, "bmm").unverified == ("blas",)


@pytest.mark.slow
def test_a_task_that_replaces_a_setting_is_unsupported_and_spoils_no_other_series(write):
    write(
        "meddles.py",
        """
        import torch
        from bitsweep import Workload
        def threads(case):
            torch.set_num_threads(3)
            return Workload(torch.relu, case.randn(case.max_size))
        def dtype(case):
            torch.set_default_dtype(torch.float64)
            return Workload(torch.relu, case.randn(case.max_size))
        def innocent(case):
            assert torch.get_default_dtype() == torch.float32
            return Workload(torch.relu, case.randn(case.max_size))
        """,
    )
    results = sweep("task=meddles.py:threads,meddles.py:dtype,meddles.py:innocent", "size=1..2")
    assert [series.status for series in results.series] == ["unsupported", "ok", "ok"]
    assert "threads=1 did not hold: torch ran with 3" in results.series[0].reason


@pytest.fixture(scope="module")
def other_python(tmp_path_factory):
    """A real environment with another NumPy and nothing else."""
    folder = tmp_path_factory.mktemp("other") / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "-q",
        "--no-compile",
    ]
    version = "numpy==1.26.4" if sys.version_info < (3, 13) else "numpy==2.1.3"
    if subprocess.run([*install, version], capture_output=True).returncode:
        pytest.skip(f"needs a package index to install {version}")
    return folder


@pytest.mark.slow
def test_another_interpreter_is_an_axis_with_the_same_inputs_and_digests(other_python, write):
    write(
        "doubles.py",
        """
        from bitsweep import Workload
        def doubles(case):
            return Workload(lambda x: x * 2, case.randn(case.max_size, 300))
        """,
    )
    results = sweep(
        "task=doubles.py:doubles", "size=1..9", "framework=numpy,torch", f"python=default,{other_python}"
    )
    ours, theirs = (s for s in results.series if s.settings["framework"] == "numpy")
    assert ours.libraries["numpy"] == np.__version__ != theirs.libraries["numpy"]
    assert theirs.effective["python"] == str(other_python / "bin/python")
    assert (ours.inputs_digest, ours.digests) == (theirs.inputs_digest, theirs.digests)
    assert "pip install torch" in only(results, framework="torch", python=str(other_python)).reason
