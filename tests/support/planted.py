"""Series and sweeps that are really measured, on NumPy functions whose thresholds are known."""

import json
from dataclasses import replace

import numpy as np

import bitsweep
from bitsweep.core import records
from bitsweep.publish import report, summary
from bitsweep.results import Hardware, Results
from support import probing

HOSTILE = '</script><img src=x onerror="window.hacked=1"> [a](http://x.invalid) | **b** `c` @d \x1b[31m'

TASK = """
import numpy as np
from bitsweep import Workload

def steps(case, at=4, nudge=0):
    def fn(x):
        return x * (1 + np.finfo(x.dtype).eps * (2 * (len(x) >= at) + 8 * nudge * (len(x) >= 10)))
    return Workload(fn, case.randn(case.max_size, 8))
"""


def series(*thresholds, sizes="1..16", scale=1, seed=0, raises=(), **fields):
    """Its rows change by a rounding error at each of `thresholds`."""

    def steps(x):
        if len(x) in raises:
            raise ValueError(f"not at {len(x)}")
        return x * scale * (1 + 2 * np.finfo(x.dtype).eps * sum(len(x) >= size for size in thresholds))

    x = np.random.default_rng(seed).standard_normal((64, 8), np.float32)
    return _placed(bitsweep.check(steps, x, sizes=sizes), **fields)


def noisy(**fields):
    random = np.random.default_rng(0)

    def steps(x):
        return x + random.random(x.shape, np.float32) * (len(x) >= 9)

    return _placed(bitsweep.check(steps, np.ones((16, 8), np.float32)), **fields)


def _placed(original, settings=(), hardware="one", **fields):
    return having(replace(original, hardware=hardware, **fields), {"threads": 1, **dict(settings)})


def having(original, settings):
    return replace(original, settings=original.settings | settings)


def results(*members, **fields):
    """Each series is given its place as its id."""
    named = tuple(replace(original, id=f"s{place}") for place, original in enumerate(members))
    hardware = {
        original.hardware: Hardware(cpu=f"CPU {original.hardware}")
        for original in members
        if original.hardware
    }
    usual = {"id": "planted", "complete": True, "sizes": ((1, 16),), "hardware": hardware, "crossings": ()}
    return Results(series=named, **usual | fields)


def save(sweep, path):
    path.write_text(json.dumps(records.encode(sweep)))
    return path


def sweep(folder, *overrides):
    """A whole sweep's folder. Bits change at `params.at`, and at 10 too under `variant.nudge=1`."""
    folder.mkdir(parents=True)
    (folder / "planted.py").write_text(TASK)
    arguments = [f"task={folder / 'planted.py'}:steps", "framework=numpy", "size=1..16", *overrides]
    with probing.running(probing.plan_of(*arguments), folder) as ran:
        swept = ran.state.results()
        (folder / "config.yaml").write_text(ran.state.plan.config)
    save(swept, folder / "results.json")
    (folder / "report.html").write_text(report.render(swept, folder))
    (folder / "summary.txt").write_text(summary.text(swept, folder))
    return swept
