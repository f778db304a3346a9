"""Planted crossings, through real probes."""

import pytest

from bitsweep.core import ranges
from bitsweep.method import crossings
from bitsweep.publish import summary
from support import skips
from support.probing import sweep

TASKS = """
import os
import numpy as np
from bitsweep import Steps, Workload

def island(case, fast=False):
    shift = np.float32(0.5)
    return Workload(lambda x: x + shift * (fast and 5 <= len(x) <= 7), case.randn(case.max_size, 3))

def inputs(case):
    weight = np.full(3, int(os.environ["WEIGHT"]), np.float32)
    return Workload(lambda x: x * weight, case.randn(case.max_size, 3))

def by_process(case):
    return Workload(lambda x: x + os.getpid(), case.randn(case.max_size, 3))

def noisy(case):
    return Workload(lambda x: x + np.random.rand(), case.randn(case.max_size, 3))

def ignores(case):
    return Workload(abs, case.randn(case.max_size, 3))

def by_chance(case, edge=0):
    def total(x):
        return x[-1] + (0 < edge <= len(x) and x[-1] > 0.7)
    return Workload(total, case.rand(case.max_size), compare="settings")

def drifts(case, rate=0.5, nudge=0.0):
    def step(state):
        x, count = state
        x *= np.float32(rate)
        return x + np.float32(1 + nudge * (count >= 9)), count + 1
    return Steps(step, (case.rand(4), 0))

def chaos(case, nudge=0.0):
    return Steps(lambda x: np.float32(3.9 + nudge) * x * (1 - x), case.rand(4))
"""


@pytest.fixture
def run(write):
    write("tasks.py", TASKS)
    return lambda name, *arguments: sweep(
        f"task=tasks.py:{name}", "framework=numpy", "size=1..12", *arguments
    )


def test_a_variant_is_crossed_repeated_and_measured(run):
    results = run("island", "variant.fast=false,true")
    [crossing] = results.crossings
    assert (crossing.axis, crossing.values, crossing.status) == ("variant.fast", (False, True), "differs")
    assert (crossing.compared, crossing.differs, crossing.repeated) == (((1, 12),), ((5, 7),), True)
    assert crossing.blamed
    assert crossing.max_abs == pytest.approx(0.5)
    assert "Changing variant.fast changes bits at batch size 5..7" in " ".join(summary.text(results).split())


def test_other_inputs_are_reported_as_that(run):
    results = run("inputs", "env.WEIGHT=1,2")
    assert [(c.status, c.differs) for c in results.crossings] == [("inputs_differ", ())]
    assert "changes bits" not in summary.text(results)


@pytest.mark.parametrize("name", ["by_process", "noisy"])
def test_an_axis_is_not_blamed_for_bits_that_do_not_repeat(run, name):
    results = run(name, "threads=1,2")
    assert [(c.status, c.differs) for c in results.crossings] == [("nondeterministic", ())]
    assert {series.verdict for series in results.series} == {"nondeterministic"}
    assert results.complete


def test_an_unverified_setting_is_never_said_not_to_matter(run):
    results = run("ignores", "env.NOBODY_READS_THIS=1,2")
    assert [(c.status, c.unverified) for c in results.crossings] == [("same", True)]
    text = " ".join(summary.text(results).split())
    assert "may have been ignored" in text
    assert "No change was seen with" not in text


def test_two_frameworks_get_the_same_bytes_and_neither_is_blamed_for_its_blas():
    results = sweep("task=linear", "framework=torch,numpy", "size=1..4")
    [crossing] = results.crossings
    assert results.series[0].inputs_digest == results.series[1].inputs_digest
    if results.series[0].effective["blas"] == results.series[1].effective["blas"]:
        skips.not_on_this_machine("torch and NumPy have the same BLAS here")
    assert "blas" in crossing.also_differs
    assert not crossing.blamed
    assert "Changing framework" not in summary.text(results)


def test_gaps_that_scalars_leave_by_chance_are_closed(run):
    [crossing] = run("by_chance", "variant.edge=0,20", "size=1..60", "trials=4").crossings
    assert crossing.differs == ((20, 60),)


def test_an_adaptive_crossing_is_narrowed_to_its_edge(run):
    [crossing] = run("by_chance", "variant.edge=0,54321", "size=1..1e5").crossings
    assert crossing.differs[0][0] == 54321
    assert ranges.contains(crossing.compared, 54320)
    assert ranges.count(crossing.compared) < 2000


@pytest.mark.slow
def test_iterations_part_at_a_step_and_their_gap_stays_bounded_or_grows(run):
    [stable] = run("drifts", "variant.nudge=0,1e-6", "size=1..400").crossings
    assert (stable.differs[0][0], stable.growth) == (10, "bounded")
    assert stable.gaps[-1] == (400, pytest.approx(2e-6, rel=0.2))
    [chaotic] = run("chaos", "variant.nudge=0,1e-6", "size=1..400").crossings
    assert (chaotic.differs[0][0], chaotic.growth) == (1, "grows")


def test_a_steady_drift_is_not_called_bounded():
    drift = [crossings.Gap(step, step * 1e-8, step / 50) for step in (1, 10, 100, 500, 4000)]
    assert crossings.growth(drift) == "grows"
    assert crossings.growth([crossings.Gap(5, 1e-7, 1), crossings.Gap(8, 1e-7, 1)]) is None
