"""Measuring series under any framework. Like the GPU tests, this needs neither Hydra nor Ray."""

import importlib.util
import os
from pathlib import Path
from unittest import mock

import pytest

from bitsweep.axes import catalog
from bitsweep.plan import tasks
from bitsweep.protocol.plan import Plan, Point
from bitsweep.protocol.settings import Settings
from support.probing import running

HERE = Path(__file__).parent
LAVAPIPE = next(HERE.parents[1].glob(".venv-vulkan/share/vulkan/icd.d/*.json"), None)
DEFAULTS = {"framework": "numpy", "device": "cpu", "dtype": "float32", "threads": 1}


def require(framework):
    if importlib.util.find_spec(catalog.frameworks()[framework].module) is None:
        pytest.skip(catalog.frameworks()[framework].install)


def require_on_cpu(framework):
    require(framework)
    if framework == "vulkan" and LAVAPIPE is None:
        pytest.skip("no lavapipe: run .ci/vulkan")
    if framework == "opencl" and not any(Path("/etc/OpenCL/vendors").glob("pocl*.icd")):
        pytest.skip("apt install pocl-opencl-icd")


def with_lavapipe():
    return mock.patch.dict(os.environ, {"VK_ICD_FILENAMES": str(LAVAPIPE)} if LAVAPIPE else {})


def plan_for(*points, last=8, trials=2, file="kernel_tasks.py", first=1, links=()):
    """Plan each (task, settings). A task is a bundled one, or else a function of a file in this folder."""
    bundled = tasks.bundled_tasks()
    wanted = [Point(task=task, settings=Settings(DEFAULTS | settings)) for task, settings in points]
    chosen = {p.task: bundled.get(p.task) or tasks.find(f"{file}:{p.task}", [HERE]) for p in wanted}
    return Plan(
        id="test",
        name="test",
        created="",
        version="",
        tasks={name: task.ref for name, task in chosen.items()},
        points=tuple(wanted),
        links=links,
        sizes=((first, last),),
        search="exhaustive",
        trials=trials,
        seed=0,
        timeout=300,
    )


def measure(*points, then=(), **options):
    """The series of each point of `plan_for`, after any further passes."""
    plan = plan_for(*points, **options)
    with running(plan) as sweep:
        for further in then:
            further(sweep)
        measured = sweep.state.results().series
    return [next(s for s in measured if Point(task=s.task, settings=s.settings) == p) for p in plan.points]


def ran(*measured):
    for series in measured:
        assert series.status == "ok", f"{series.reason}\n{series.traceback or ''}"
