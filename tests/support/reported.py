"""Real sweeps that between them have everything that a report can show."""

import contextlib
import os
from unittest import mock

from bitsweep.axes import catalog
from bitsweep.plan import sources
from bitsweep.schedule.executor import Executor, Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store.journal import Journal
from bitsweep.sweep import explaining, fixing
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes
from support import probing

TASKS = """
import os

import numpy as np
from bitsweep import Steps, Workload

EPS = np.finfo(np.float32).eps


def periodic(case):
    '''Changes at every fourth size. The second machine gives other bits at 5, 6 and 7.'''
    def fn(x):
        is_elsewhere = "SECOND_MACHINE" in os.environ and 5 <= len(x) <= 7
        return x * (1 + np.finfo(x.dtype).eps * (2 * (len(x) // 4 % 2) + 8 * is_elsewhere))
    return Workload(fn, case.randn(case.max_size, 8))


def troubled(case, kind="noisy"):
    if kind == "broken":
        raise RuntimeError("this model cannot be built")
    random = np.random.default_rng()

    def fn(x):
        if kind == "noisy":
            return x + random.random(x.shape, np.float32) * (len(x) >= 9)
        if len(x) == 3:
            raise ValueError("three rows will not do")
        return x + (len(x) >= 6)
    return Workload(fn, case.randn(case.max_size, 8))


def late(case):
    return Workload(lambda x: x * (1 + 2 * np.finfo(x.dtype).eps * (len(x) >= 32769)), case.randn(case.max_size))


def chaos(case, grouping="left"):
    def step(x):
        return (3.9 * x) * (1 - x) if grouping == "left" else 3.9 * (x * (1 - x))
    return Steps(step, case.rand(64))
"""


class TwoMachines(Executor):
    """This machine as two hardware classes. The second one's probes have SECOND_MACHINE set."""

    def __init__(self):
        self._machines = {SerialExecutor(): {}, SerialExecutor("-second"): {"SECOND_MACHINE": "1"}}

    def classes(self):
        return [machine.here for machine in self._machines]

    def run(self, jobs, files, watcher, more=tuple):
        for machine, variables in self._machines.items():
            with mock.patch.dict(os.environ, variables):
                outcomes = list(
                    machine.run([j for j in jobs if j.hardware == machine.here.id], files, watcher)
                )
            yield from outcomes

    def close(self):
        for machine in self._machines:
            machine.close()


def _plan(folder, task, *overrides):
    (folder / "shown.py").write_text(TASKS)
    return probing.plan_of(f"task={folder / 'shown.py'}:{task}", "framework=numpy", "trials=2", *overrides)


def sweep(folder, task, *overrides):
    with probing.running(_plan(folder, task, *overrides), folder) as finished:
        return finished.state.results()


def fixed_on_two_machines(folder):
    """The task `periodic` after `explain` and `fix`. Only wrappers are tried, as settings cost a probe each."""
    plan = _plan(folder, "periodic", "size=1..24")
    with (
        contextlib.closing(Journal.create(folder, plan)) as journal,
        contextlib.closing(TwoMachines()) as executor,
        mock.patch.object(catalog, "remedies", lambda framework, device: ()),
    ):
        running = Sweep(journal, executor, sources.load(plan.tasks.values()), Watcher())
        run_passes(running)
        explaining.explain(running)
        fixing.fix(running)
        return running.state.results()


def names(page, section="series"):
    return page.locator(f"#{section} .name").all_inner_texts()


def facts(element):
    """The labelled entries of an opened row or a cause."""
    return dict(zip(*(element.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))


def fills(strip, count):
    """The topmost fill in the middle of each of `count` equal parts of a strip, as the browser has it."""
    return strip.evaluate(
        """(svg, count) => Array.from({length: count}, (_, n) => [...svg.querySelectorAll("path:not(.cursor)")]
            .findLast(path => path.isPointInFill(new DOMPoint((n + 0.5) * svg.clientWidth / count, 22)))
            ?.getAttribute("class") ?? "")""",
        count,
    )


def pointed_at(drawing, share):
    """What the page says with the pointer this share of the way along a strip or a chart."""
    drawing.hover(position={"x": share * drawing.bounding_box()["width"], "y": 18})
    return drawing.page.inner_text("#tip")


def stepped_through(element, count):
    """What the page says at each of `count` presses of the right arrow key."""
    element.focus()
    return [
        element.page.keyboard.press("ArrowRight") or element.page.inner_text("#tip") for _ in range(count)
    ]
