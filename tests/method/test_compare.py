from dataclasses import replace

import numpy as np
import pytest

import bitsweep
from bitsweep.method.compare import compare
from bitsweep.results import Crossing, Hardware, Series
from bitsweep.text import comparison
from support.planted import having, noisy, results, series


def between(first, second):
    first, second = (results(side) if isinstance(side, Series) else side for side in (first, second))
    compared = compare(first, second)
    return compared, comparison.text(compared, first, second)


def with_threads(original, threads):
    return having(original, {"threads": threads})


def not_run(status):
    return Series(id="x", task="steps", settings=series().settings, status=status, reason="no such library")


def test_a_sweep_measured_twice_is_the_same():
    compared, text = between(series(2, 4), series(2, 4))
    assert (compared.status, compared.changes, compared.environment, compared.cells) == ("same", (), (), 16)
    assert text.startswith("No difference in 1 shared series, over 16 sizes in all.")


@pytest.mark.parametrize(
    ("before", "after", "expected", "words"),
    [
        ((2, 4), (2, 8), ((), (), ((4, 8),)), "threshold moved from 4 to 8"),
        ((2,), (2, 8, 9), ((8, 9), (), ()), "thresholds appeared at 8, 9"),
        ((2, 4), (4,), ((), (2,), ()), "threshold vanished at 2"),
        ((2, 6), (6, 12), ((12,), (2,), ()), "threshold appeared at 12; threshold vanished at 2"),
    ],
)
def test_thresholds_appear_vanish_and_move(before, after, expected, words):
    compared, text = between(series(*before), series(*after))
    [change] = compared.changes
    assert (compared.status, (change.appeared, change.vanished, change.moved)) == ("differs", expected)
    assert words in text
    assert "though the thresholds did not" not in text


def test_bits_that_change_under_steady_thresholds_are_a_difference():
    compared, text = between(series(4), series(4, scale=2))
    assert (compared.status, compared.changes[0].bits) == ("differs", ((1, 16),))
    assert "bits changed at batch size 1..16, though the thresholds did not" in text


@pytest.mark.parametrize(
    ("other", "unknown"), [({"seed": 1}, "inputs"), ({"scale": 2, "trials": 3}, "trials")]
)
def test_other_inputs_are_never_called_other_bits_or_the_same(other, unknown):
    compared, text = between(series(4), series(4, **other))
    assert (compared.status, compared.changes[0].unknown, compared.changes[0].bits) == (
        "cannot_tell",
        unknown,
        (),
    )
    assert "bits changed" not in text


def test_a_changed_verdict_is_reported():
    compared, text = between(series(), noisy())
    assert compared.changes[0].verdict == ("no_change", "nondeterministic")
    assert "verdict no change -> nondeterministic" in text


def test_a_series_that_stays_nondeterministic_does_not_block_the_rest():
    sweep = results(series(4), with_threads(noisy(), 2))
    compared, text = between(sweep, sweep)
    assert compared.status == "same"
    assert "nondeterministic in both" in text
    assert between(noisy(), noisy())[0].status == "cannot_tell"


def test_a_threshold_past_the_other_sweeps_sizes_did_not_appear():
    compared, text = between(series(12, sizes="1..8"), series(12))
    assert (compared.status, compared.changes, compared.cells, compared.cells_on_one_side) == (
        "same",
        (),
        8,
        8,
    )
    assert "8 sizes in all, which only one sweep measured" in text


def test_a_threshold_between_two_samples_matches_the_exact_one():
    assert between(series(6, sizes="1,4,8,16"), series(6))[0].status == "same"


def test_a_threshold_between_two_samples_can_be_shown_to_vanish():
    assert between(series(6, sizes="1,4,8,16"), series())[0].changes[0].vanished == (8,)


def test_a_threshold_at_sizes_that_the_other_passed_over_is_only_unchecked():
    [change] = between(series(sizes="1,4,8,16"), series(6))[0].changes
    assert (change.appeared, change.unchecked) == ((), (6,))


def test_a_size_that_starts_to_raise_is_a_difference():
    compared, text = between(series(), series(raises=(5,)))
    assert (compared.status, compared.changes[0].errors) == ("differs", ((5, 5),))
    assert "batch size 5 raises on one side only" in text


def test_series_on_one_side_only_are_a_difference():
    compared, text = between(results(series(), with_threads(series(), 2)), series())
    assert (compared.status, compared.only_in_first, compared.only_in_second) == ("differs", ("s1",), ())
    assert "Only in A\n  steps threads=2" in text


def test_a_series_that_can_no_longer_run_is_a_difference():
    steady = with_threads(series(), 2)
    compared, text = between(results(series(), steady), results(not_run("unsupported"), steady))
    assert compared.status == "differs"
    assert "status ok -> unsupported (no such library)" in text


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: series(task="another"), "share no series"),
        (lambda: series(sizes="20..24"), "no size"),
        (lambda: results(series(), complete=False), "second sweep is incomplete"),
        (lambda: results(series(4), complete=False), "second sweep is incomplete"),
        (lambda: results(), "share no series"),
    ],
)
def test_it_cannot_tell_without_shared_and_complete_measurements(other, reason):
    compared, text = between(series(), other())
    assert compared.status == "cannot_tell"
    assert reason in text.splitlines()[0]
    document = comparison.document(compared)
    assert (list(document)[:3], "doubt" in document) == (["status", "reason", "sweeps"], False)
    assert reason in document["reason"]


def test_series_that_ran_on_neither_side_show_nothing():
    assert between(not_run("unsupported"), not_run("unsupported"))[0].status == "cannot_tell"


def test_series_match_across_machines_and_versions_whose_differences_are_listed():
    after = results(
        series(4, hardware="two", libraries={"numpy": "9.0"}),
        hardware={"two": Hardware(cpu="Other", gpu="A GPU", driver="600")},
    )
    compared, text = between(series(4, libraries={"numpy": "2.0"}), after)
    assert compared.status == "same"
    for line in ("cpu: CPU one -> Other", "driver: none -> 600", "numpy: 2.0 -> 9.0"):
        assert line in text


def test_hardware_classes_pair_with_their_own_kind():
    before = results(series(4, hardware="a"), series(8, hardware="b"))
    upgraded = {"b2": Hardware(cpu="CPU b", python="9"), "a2": Hardware(cpu="CPU a", python="9")}
    after = results(series(8, hardware="b2"), series(4, hardware="a2"), hardware=upgraded)
    compared, _ = between(before, after)
    assert (compared.status, compared.compared) == ("same", 2)


def test_a_crossing_that_moved_is_reported():
    def sweep(at):
        sizes = {"compared": ((1, 16),), "differs": ((at, 16),)}
        crossing = Crossing(axis="threads", values=(1, 2), series=("s0", "s1"), status="differs", **sizes)
        return results(series(), with_threads(series(at), 2), crossings=(crossing,))

    assert "threads=1 against 2 differed at 5..16; now at 9..16" in between(sweep(5), sweep(9))[1]


def test_equal_bits_that_another_release_judges_differently_are_a_note():
    now = series(4)
    then = replace(
        now, verdict="undetermined", thresholds=(replace(now.thresholds[0], verdict="undetermined"),)
    )
    compared, text = between(results(then, version="0.1.0"), results(now, version="0.2.0"))
    assert (compared.status, compared.changes[0].is_note) == ("same", True)
    assert "verdict undetermined -> rounding" in text
    assert between(results(then, version="0.2.0"), results(now, version="0.2.0"))[0].status == "differs"


def test_another_release_does_not_excuse_other_bits():
    assert (
        between(results(series(4), version="0.1.0"), results(series(5), version="0.2.0"))[0].status
        == "differs"
    )


def test_text_that_only_the_later_release_compares_is_no_change_of_bits():
    x = np.ones((16, 2), np.float32)
    then = bitsweep.check(lambda x: {"y": x}, x)
    now = bitsweep.check(lambda x: {"y": x, "answer": "yes" if len(x) < 3 else "no"}, x)
    compared, _ = between(results(then, version="0.1.0"), results(now, version="0.2.0"))
    assert (compared.status, compared.changes[0].appeared) == ("same", (3,))
    assert between(then, now)[0].changes[0].bits == ((1, 16),)
