"""What every backend must do, on whatever device. Like the GPU tests, it needs neither Hydra nor Ray."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from bitsweep.axes.frameworks import FRAMEWORKS
from bitsweep.plan import tasks
from bitsweep.protocol.plan import Plan, Point
from bitsweep.protocol.settings import Settings
from support.probing import running

HERE = Path(__file__).parent
LAVAPIPE = next(HERE.parents[1].glob(".venv-vulkan/share/vulkan/icd.d/*.json"), None)


def require(framework):
    if importlib.util.find_spec(FRAMEWORKS[framework].module) is None:
        pytest.skip(FRAMEWORKS[framework].install)


def require_on_cpu(framework):
    require(framework)
    if framework == "vulkan" and LAVAPIPE is None:
        pytest.skip("no lavapipe: run .ci/vulkan")
    if framework == "opencl" and not any(Path("/etc/OpenCL/vendors").glob("pocl*.icd")):
        pytest.skip("apt install pocl-opencl-icd")


def with_lavapipe():
    return mock.patch.dict(os.environ, {"VK_ICD_FILENAMES": str(LAVAPIPE)} if LAVAPIPE else {})


def measure(*points, last=8, trials=2):
    """The series of each (task, settings). A task is a bundled one, or else a function of kernel_tasks.py."""
    bundled = tasks.bundled_tasks()
    defaults = {"framework": "numpy", "device": "cpu", "dtype": "float32", "threads": 1}
    wanted = [Point(task=task, settings=Settings(defaults | settings)) for task, settings in points]
    found = {p.task: bundled.get(p.task) or tasks.find(f"kernel_tasks.py:{p.task}", [HERE]) for p in wanted}
    plan = Plan(
        id="test",
        name="test",
        created="",
        version="",
        tasks={name: task.ref for name, task in found.items()},
        points=tuple(wanted),
        links=(),
        sizes=((1, last),),
        search="exhaustive",
        trials=trials,
        seed=0,
        timeout=300,
    )
    with running(plan) as sweep:
        series = sweep.state.results().series
    return [next(one for one in series if Point(task=one.task, settings=one.settings) == p) for p in wanted]


def ran(*series):
    for one in series:
        assert one.status == "ok", f"{one.reason}\n{one.traceback or ''}"


def check_conformance(framework, device):
    """NumPy is the yardstick: moving bytes, and unfused + - ×, must give its very bits."""
    compiles = framework in ("cupy", "opencl", "vulkan")
    own = {"framework": framework, "device": device} | ({"fma": False} if compiles else {})
    problems = [
        ("echo", {}),
        ("echo", {"dtype": "float64"}),
        ("planted", {"params.at": 5}),
        ("descent", {}),
    ]
    # Naming the interpreter keeps the yardstick a series of its own when NumPy is under test.
    series = measure(
        *((task, settings | own) for task, settings in problems),
        *((task, settings | {"python": sys.executable}) for task, settings in problems),
    )
    ran(*series)
    for one, yardstick in zip(series, series[len(problems) :], strict=False):
        assert one.inputs_digest == yardstick.inputs_digest
        assert one.digests == yardstick.digests
        assert len(set(one.digests.values())) == 8
        assert one.effective.items() >= own.items()
        assert one.fingerprint.fuses is False
        assert one.fingerprint.reassociates is False
    echo, wide, planted, descent = series[: len(problems)]
    assert echo.verdict == wide.verdict == "no_change"
    assert wide.output.dtypes["values"] == "float64"
    assert [(error.reference, error.max_rel) for error in echo.accuracy] == [("task", 0)]
    assert [threshold.size for threshold in planted.thresholds] == [5]
    assert descent.unverified == ()
    assert ("fma" in echo.unverified) == compiles
    assert FRAMEWORKS[framework].module in echo.libraries
