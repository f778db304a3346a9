"""Large weights, large outputs, running out of memory and a poisoned device, on either device."""

import json

import pytest

from bitsweep.axes import catalog
from bitsweep.sweep import explaining, fixing
from support.frameworks import measure, ran

OWN = {"file": "device_tasks.py"}
MIB = 2**20
# `explain` reads the framework's, to name a kernel, whatever the model's size.
SYMBOL_TABLES = 32 * MIB


def peak(folder):
    return max(json.loads(file.read_text()) for file in folder.glob("*.json"))


@pytest.mark.parametrize("weights", ["drawn", "loaded", "repeated", "arguments", "in_one_layer"])
def test_a_probe_holds_its_weights_at_most_two_and_a_half_times(
    torch_on, weights, tmp_path, monkeypatch, record_property
):
    monkeypatch.setattr(catalog, "remedies", lambda framework, device: ())
    settings = torch_on | {"params.folder": str(tmp_path), "params.weights": weights}
    further = {"drawn": [explaining.explain, fixing.fix], "in_one_layer": [explaining.explain]}.get(
        weights, []
    )
    [series] = measure(("heavy", settings), last=2, trials=8, then=further, **OWN)
    ran(series)
    record_property("peak over the weights", round(peak(tmp_path) / (128 * MIB), 2))
    assert series.trials == (1 if weights == "repeated" else 8)
    assert series.verdict in ("rounding", "no_change")
    assert series.accuracy[-1].max_rel < 1e-4
    assert peak(tmp_path) < 2.5 * 128 * MIB + SYMBOL_TABLES * bool(further)
    if further and series.thresholds:
        assert series.thresholds[0].cause.summary.startswith("Where: addmm in ")
        assert series.thresholds[0].cause.details["script"]
    if weights == "drawn" and series.thresholds:
        assert any("copy_weights=False" in remedy.code for remedy in series.remedies)


def test_a_large_output_is_judged_in_a_few_times_its_memory(torch_on, tmp_path, record_property):
    points = [
        ("wide_output", torch_on | {"params.folder": str(tmp_path), "params.fault": on})
        for on in (False, True)
    ]
    sound, faulty = measure(*points, first=63, last=65, **OWN)
    ran(sound, faulty)
    record_property("peak over the output", round(peak(tmp_path) / (64 * MIB), 2))
    assert [(t.size, t.verdict, t.rows) for t in sound.thresholds] == [(64, "rounding", (0, 62))]
    assert [(t.size, t.verdict) for t in faulty.thresholds] == [(64, "not_rounding")]
    assert peak(tmp_path) < 10 * 64 * MIB


def test_running_out_of_memory_ends_the_rise_and_keeps_the_rest(torch_on):
    [series] = measure(("greedy", torch_on), last=40, trials=1, **OWN)
    ran(series)
    assert (series.largest_that_fits, series.measured) == (11, ((1, 11),))
    assert [error.size for error in series.errors] == [12]
    assert [(t.size, t.verdict) for t in series.thresholds] == [(5, "rounding")]
    assert "the largest that fits is 11" in series.summary


def test_after_a_poisoned_device_the_series_goes_on_in_a_new_probe(torch_on):
    [series] = measure(("poisoning", torch_on | {"params.at": [3, 7]}), **OWN)
    ran(series)
    assert (series.measured, series.largest_that_fits) == (((1, 2), (4, 6), (8, 8)), None)
    assert [error.size for error in series.errors] == [3, 7]
    assert all("the series went on in a new process" in error.message for error in series.errors)
    assert [(t.size, t.verdict) for t in series.thresholds] == [(5, "rounding")]
