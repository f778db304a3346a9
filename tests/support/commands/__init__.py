"""Scripts that know nothing of bitsweep, and sweeps of them. Like the GPU tests, this needs neither Hydra nor Ray."""

import sys
from pathlib import Path

from bitsweep.protocol.plan import Link, Plan, Point, TaskRef
from bitsweep.protocol.settings import Settings
from support.probing import running

HERE = Path(__file__).parent
DEFAULTS = {"framework": "torch", "device": "cpu", "dtype": "keep", "threads": 1}


def line(script, comment):
    """Name the line of a script that ends in this comment."""
    lines = (HERE / script).read_text().splitlines()
    [number] = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {comment}")]
    return f"{script}:{number}"


def plan_for(command, axis, values, **settings):
    """Plan a command in this folder, and cross the first value of an axis with each of the others."""
    arguments = tuple(sys.executable if word == "python" else word for word in command.split())
    task = TaskRef(
        name="script", module="", function="", root=str(HERE), path=None, files={}, command=arguments
    )
    return Plan(
        id="test",
        name="test",
        created="",
        version="",
        tasks={task.name: task},
        points=tuple(
            Point(task=task.name, settings=Settings(DEFAULTS | settings | {axis: v})) for v in values
        ),
        links=tuple(Link(axis=axis, values=(values[0], v), points=(0, k)) for k, v in enumerate(values) if k),
        sizes=((1, 1000),),
        search="exhaustive",
        trials=1,
        seed=0,
        timeout=300,
        started_in=str(HERE),
    )


def crossings(plan, folder=None):
    """Run a plan whose series all run undisturbed. Give its crossings by their second value."""
    with running(plan, folder) as sweep:
        results = sweep.state.results()
    for series in results.series:
        assert series.status == "ok", f"{series.reason}\n{series.traceback}"
        assert series.command.undisturbed
    return {crossing.values[1]: crossing for crossing in results.crossings}


def first(crossing):
    """Give the step, pass, kind, operator, module and line of a crossing's first difference."""
    origin = crossing.cause.details["parted"]["first"]
    step = origin["step"]
    return (
        crossing.differs[0][0],
        origin["phase"],
        origin["kind"],
        step["operator"],
        step["module"],
        step["source"],
    )
