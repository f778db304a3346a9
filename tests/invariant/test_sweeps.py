"""`invariant` as an axis, and as a remedy."""

import sys
from pathlib import Path

import pytest
import torch

import bitsweep
from bitsweep.text import findings
from support import invariant_tasks, skips
from support.probing import only, sweep
from support.remedying import by_name, fixed

TASKS = Path(invariant_tasks.__file__)
SWITCH = ({"invariant": True},)


def test_the_axis_is_read_back_stops_the_changes_and_differs_from_torch_by_rounding():
    results = sweep(f"task={TASKS}:head", "size=1..20", "invariant=false,true", "trials=2")
    off, on = only(results, invariant=False), only(results, invariant=True)
    assert (off.effective["invariant"], on.effective["invariant"]) == (False, True)
    assert (on.verdict, on.position_dependent, on.uncovered, on.unverified) == ("no_change", False, (), ())
    [crossing] = results.crossings
    assert (crossing.status, crossing.verdict, crossing.also_differs) == ("differs", "rounding", ())


@pytest.mark.slow
def test_a_sweep_says_what_is_uncovered_and_still_finds_a_bug():
    results = sweep(f"task={TASKS}:head", "params.last=atan", "size=1..3", "invariant=true", "trials=1")
    assert results.series[0].uncovered == ("atan",)
    assert "Bits may still vary, since the invariant switch does not cover atan." in findings.caveats(results)
    assert sweep(f"task={TASKS}:leaky", "size=1..3", "invariant=true").series[0].verdict == "not_rounding"


def test_check_sees_a_block_around_it():
    with bitsweep.invariant():
        series = bitsweep.assert_invariant(torch.nn.Linear(300, 40), torch.randn(24, 300))
    assert (series.effective["invariant"], series.uncovered) == (True, ())


@pytest.mark.slow
def test_fix_finds_that_it_mends_both_thresholds_and_a_crossing_and_says_what_it_leaves():
    arguments = f"task={TASKS}:head", "size=1..8", "trials=2"
    results = fixed(*arguments, "env.ATEN_CPU_CAPABILITY=default,avx2", "params.last=erf", settings=SWITCH)
    if not results.series[0].thresholds:
        skips.not_on_this_machine("no batch size changes this model's bits here")
    for series in (series for series in results.series if series.status == "ok"):
        remedy = by_name(series.remedies)["invariant=true"]
        assert "bitsweep.invariant().enable()" in remedy.code and not remedy.details["differs"]
    [series] = fixed(*arguments, "params.last=atan", settings=SWITCH).series
    assert (
        "does not cover atan"
        in by_name((*series.remedies, *series.failed_remedies))["invariant=true"].summary
    )


@pytest.mark.slow
def test_it_reaches_a_script_that_does_not_mention_it(write):
    script = write(
        "infer.py",
        """
        import torch
        model = torch.nn.Linear(4096, 8).requires_grad_(False)
        x = torch.arange(3 * 4096).view(3, -1).sin()
        model.weight.copy_(x[0].cos()), model.bias.zero_()
        model(x).softmax(0)
        """,
    )
    results = sweep("invariant=true", "threads=1,2", f"command=[{sys.executable},{script}]")
    assert [(series.effective["invariant"], series.unverified) for series in results.series] == [
        (True, ())
    ] * 2
    assert [crossing.status for crossing in results.crossings] == ["same"]
