import math

from bitsweep.results import Accuracy, Crossing, Fingerprint, Output, Results, Series, Threshold
from bitsweep.text import accuracy


def series(name, error=None, task="t", settings=None, reference="exact", **fields):
    defaults = {
        "label": "batch size",
        "measured": ((1, 8),),
        "inputs_digest": "inputs",
        "digests": {8: name},
        "accuracy": () if error is None else (Accuracy(size=8, reference=reference, max_rel=error),),
    }
    chosen = {"framework": "torch", "device": "cpu", "dtype": "float32", "variant.way": name} | (
        settings or {}
    )
    return Series(id=task + name, task=task, settings=chosen, status="ok", **defaults | fields)


def text(*members, crossings=()):
    results = Results(id="r", complete=True, hardware={}, series=members, crossings=tuple(crossings))
    return "\n".join(accuracy.lines(results))


def crossing(a, b, axis="variant.way", status="differs", **fields):
    return Crossing(axis=axis, values=(0, 1), series=(a.id, b.id), status=status, **fields)


def test_the_closer_side_is_named_with_both_errors():
    assert text(series("a", 5e-3), series("b", 4e-8)) == (
        "t: closest to the exact result is variant.way=b. "
        "At batch size 8, on one set of inputs, the error over that result's largest value is "
        "4e-08 (variant.way=b), 0.005 (variant.way=a)."
    )


def test_the_luck_of_a_last_bit_makes_no_side_closer():
    assert "t: no side is clearly closer" in text(series("a", 0), series("b", 1.1e-7))
    assert "no side is exact" in text(series("a", 3e-8), series("b", 1.1e-7))


def test_only_series_of_one_problem_and_reference_that_differ_are_ranked():
    first = series("a", 1e-3)
    assert not text(first, series("b", 1e-7, inputs_digest="other"))
    assert not text(first, series("b", 1e-7, settings={"params.n": 2}))
    assert not text(first, series("b", 1e-7, task="other"))
    assert not text(first, series("b", 1e-7, reference="float64"))
    assert not text(first, series("b", 1e-3, digests=first.digests))


def test_many_close_calls_are_one_sentence_and_an_outlier_stands_alone():
    many = [series(name, error, task) for task in "pqrs" for name, error in (("a", 2e-7), ("b", 5e-7))]
    assert text(*many).endswith("within a factor of 3.")
    [line] = text(*many, series("a", 1e-7), series("b", 1e-2)).splitlines()
    assert line.startswith("t: closest")


def test_an_axis_is_cleared_only_if_it_reached_the_code():
    a, b, c = series("a", 1e-7), series("b", 1e-2), series("c", 1e-2)
    cleared = text(a, b, c, crossings=[crossing(a, b), crossing(b, c, "fma", "same")])
    assert cleared.endswith("Changing fma under variant.way=b,c leaves the error as it is.")
    assert "Changing variant.way" not in cleared
    assert "Changing" not in text(a, b, c, crossings=[crossing(b, c, "fma", "same", unverified=True)])


def test_a_threshold_is_judged_only_by_a_fit_reference_over_enough_values():
    def across(reference="exact", verdict="rounding", values=800):
        return text(
            series(
                "a",
                thresholds=(Threshold(previous=3, size=4, verdict=verdict),),
                accuracy=tuple(
                    Accuracy(size=n, reference=reference, max_rel=e) for n, e in ((3, 2e-7), (4, 9e-7))
                ),
                output=Output(dtypes={}, values=values, nonfinite=0),
            )
        )

    assert across().startswith("t is closer to the exact result at batch size 3 than at 4")
    assert not across(values=8)
    assert not across("float64", "not_rounding")


def test_steps_that_were_not_measured_are_not_claimed():
    a, b = (
        series(name, label="step", iterates=True, fingerprint=Fingerprint(fuses=name == "b")) for name in "ab"
    )
    parting = crossing(a, b, compared=((1, 1), (8, 8)), differs=((8, 8),), gaps=((8, 0.5),))
    assert text(a, b, crossings=[parting]).splitlines() == [
        "t: variant.way=b parts from variant.way=a by step 8, and the gap is 0.5 at step 8.",
        "Measured arithmetic: only variant.way=b fuses a*b+c.",
    ]


def test_tf32_is_cleared_only_by_a_series_without_it():
    def overflowing(tf32):
        output = Output(dtypes={"output": "float32"}, values=9, nonfinite=2)
        return text(series("a", math.inf, settings={"tf32": tf32}, effective={"tf32": tf32}, output=output))

    assert "2 of 9 values" in overflowing(True)
    assert "TF32" not in overflowing(True)
    assert "TF32 is not the cause" in overflowing(False)


def test_infinities_that_the_reference_shares_are_no_finding():
    assert not text(series("a", 1e-7, output=Output(dtypes={"output": "float32"}, values=9, nonfinite=2)))


def test_a_reference_that_failed_is_reported():
    assert text(series("a", reference_error="KeyError: 'x'")).endswith("in 1 series: KeyError: 'x'")


def test_a_dtype_of_a_later_release_is_read():
    later = {"dtype": "float8"}
    assert "no side" in text(series("a", 0.1, settings=later), series("b", 0.01, settings=later))
