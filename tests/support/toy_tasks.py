"""A task for the toy framework, and a kind of workload that is not a function."""

import numpy as np

from bitsweep import Workload


def sums(case):
    return Workload(case.xp.row_sums, case.randn(case.max_size, 16))


def table(case):
    """A trial that can only be run, as a command could."""
    from bitsweep.method.fields import Field
    from bitsweep.probe.target import inputs
    from bitsweep.probe.target.trial import Trial

    rows = case.randn(case.max_size, 4)

    class Table(Trial):
        label = "line"

        def run(self, size):
            values = np.nextafter(rows[:size], np.float32(9)) if size >= 3 else rows[:size]
            return {"output": Field(values, "float32", "rows")}

    trial = Table()
    trial.inputs = inputs.of({case.seed: rows.nbytes})
    return trial
