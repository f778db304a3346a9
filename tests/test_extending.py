"""A framework, axes and a kind of workload that are defined under tests/ work with no edit to src/."""

import os
from pathlib import Path

import numpy as np
import pytest

from bitsweep.axes import catalog
from bitsweep.sweep import explaining, fixing
from support import conformance, probing, scripts, sweeps
from toy import library

TESTS = Path(__file__).parent
TASKS = TESTS / "support/toy_tasks.py"


@pytest.fixture(scope="module", autouse=True)
def _plugged_in():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(catalog.PLUGINS, "toy.spec")
        patch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        yield


def test_the_toy_framework_conforms():
    conformance.check_framework("toy", "cpu")


@pytest.mark.parametrize(
    ("name", "framework"), [("backwards", "toy"), ("rowwise", "toy"), ("rowwise", "numpy")]
)
def test_a_toy_axis_conforms(name, framework):
    conformance.check_axis(name, framework, (False, True))


def test_they_are_listed(tmp_path):
    listing = " ".join(sweeps.bitsweep("list", cwd=tmp_path).stdout.split())
    assert all(words in listing for words in ("jax, toy", "adds from the last term", "one row at a time"))


def test_an_axis_of_one_framework_is_not_swept_under_another():
    plan = probing.plan_of("task=dot", "framework=numpy,toy", "backwards=false,true")
    settings = [(point.settings.framework, point.settings.get("backwards")) for point in plan.points]
    assert settings == [("numpy", None), ("toy", False), ("toy", True)]


def examined(folder, *arguments):
    with probing.running(probing.plan_of(*arguments, "size=1..8", "trials=2"), folder) as sweep:
        explaining.explain(sweep)
        fixing.fix(sweep)
        return sweep.state.results()


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "sweep"
    return folder, examined(folder, f"task={TASKS}:sums", "framework=toy", "rowwise=false,true")


def test_its_threshold_is_found_judged_and_explained(swept):
    folder, results = swept
    [threshold] = probing.only(results, rowwise=False).thresholds
    assert (threshold.size, threshold.verdict) == (library.SWITCHES_AT, "rounding")
    assert [side["order"]["verified"] for side in threshold.cause.details["sides"]] == [True, True]
    assert "The bits differ" in scripts.run(folder, threshold.cause)


def test_a_wrapper_axis_is_blamed_and_its_lines_are_in_the_script(swept):
    folder, results = swept
    [crossing] = results.crossings
    assert (crossing.axis, crossing.differs, crossing.blamed) == ("rowwise", ((5, 8),), True)
    assert "The bits differ" in scripts.run(folder, crossing.cause)


def test_the_remedies_that_the_axes_declare_are_tried_and_can_be_pasted(swept, monkeypatch):
    remedies = {remedy.details["name"]: remedy for remedy in probing.only(swept[1], rowwise=False).remedies}
    assert remedies.keys() == {"backwards=true", "rowwise=true"}
    x = library.Array(np.random.default_rng(0).standard_normal((8, 16), np.float32))

    def is_invariant(fn):
        return np.array_equal(fn(x[:4]), np.asarray(fn(x))[:4])

    for remedy in remedies.values():
        monkeypatch.setattr(library, "backwards", False)
        names = {"fn": library.row_sums}
        assert not is_invariant(names["fn"])
        exec(f"import toy.library\n{remedy.code}", names)
        assert is_invariant(names["fn"])


def test_a_trial_with_no_ability_has_its_thresholds_found_and_nothing_guessed(tmp_path, monkeypatch):
    monkeypatch.delenv(catalog.PLUGINS)
    monkeypatch.setattr(catalog, "remedies", lambda framework, device: [])
    [series] = examined(tmp_path / "sweep", f"task={TASKS}:table", "framework=numpy").series
    [threshold] = series.thresholds
    assert (threshold.size, series.label, series.verdict) == (3, "line", "undetermined")
    assert (series.position_dependent, series.accuracy, series.remedies) == (None, (), ())
    assert "cannot be traced" in threshold.cause.summary
    assert "cannot be written as one" in threshold.cause.summary
