"""Sizes that do not fit, errors that outlast their call, and changes at every size."""

import numpy as np
import pytest

import bitsweep
from bitsweep.method import crowds
from support.probing import only, sweep

TASKS = """
    import os
    import numpy as np
    from bitsweep import Workload

    BROKEN = []

    def task(case, fault):
        def run(x):
            n = len(x)
            if BROKEN:
                raise RuntimeError("still broken")
            if fault == "from_4" and n >= 4:
                BROKEN.append(True)
                raise RuntimeError("an illegal access")
            if fault == "crash_in_float64" and x.dtype == "float64":
                os.abort()
            if fault == "large" and n > 777:
                np.empty(2**55, np.uint8)
            return x if n < 3 else (x + 3) - 3
        return Workload(run, case.randn(case.max_size, 32))
"""


@pytest.fixture
def measured(write):
    write("faults.py", TASKS)
    return lambda fault, *more: only(
        sweep("task=faults.py:task", "framework=numpy", f"params.fault={fault}", *more)
    )


def test_an_adaptive_search_finds_the_largest_size_that_fits(measured):
    series = measured("large", "size=1..20000", "trials=1")
    assert (series.largest_that_fits, [error.size for error in series.errors]) == (777, [778])
    assert [(t.size, t.verdict) for t in series.thresholds] == [(3, "rounding")]


def test_a_series_stops_rising_once_size_after_size_poisons_it(measured):
    series = measured("from_4", "size=1..50")
    assert (series.measured, [error.size for error in series.errors]) == (((1, 3),), [4, 5, 6, 7])
    assert "no larger size was tried" in series.errors[-1].message


def test_a_control_that_crashes_is_left_out_and_no_size_is_blamed(measured):
    series = measured("crash_in_float64", "size=1..5")
    assert (series.errors, series.measured) == ((), ((1, 5),))
    assert [(t.size, t.verdict) for t in series.thresholds] == [(3, "rounding")]


def test_what_a_failed_call_held_is_freed():
    alive = []

    class Activation:
        def __init__(self):
            if alive:
                raise MemoryError
            alive.append(True)

        def __del__(self):
            alive.clear()

    def run(x):
        held = Activation()
        if len(x) > 4:
            raise MemoryError(held.__doc__)
        return x

    series = bitsweep.check(run, np.ones((9, 2), np.float32))
    assert (series.largest_that_fits, series.verdict) == (4, "no_change")


def test_a_size_that_fitted_once_and_does_not_again_is_given_up():
    calls = []

    def run(x):
        calls.append(len(x))
        if len(x) > 6 or (len(x) == 6 and 7 in calls):
            raise MemoryError
        return x

    assert bitsweep.check(run, np.ones((9, 2), np.float32)).largest_that_fits == 5


def test_faults_are_found_among_hundreds_of_thresholds():
    late = crowds.THOROUGH_FIRST + 21

    def run(x):
        n = len(x)
        rounded = x * n / n if n % 2 else (x * 3 + n) / 3 - x.dtype.type(n) / 3
        # One fault is far below the rounding, and the other runs only in float32.
        return rounded + (1e-9 if n == late else 0.01 if n == late + 10 and x.dtype == "float32" else 0)

    series = bitsweep.check(run, np.random.default_rng(0).standard_normal((late + 20, 16), np.float32))
    assert len(series.thresholds) == late + 19
    assert [t.size for t in series.thresholds if t.verdict != "rounding"] == [
        late,
        late + 1,
        late + 10,
        late + 11,
    ]
