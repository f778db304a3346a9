"""Faults that are planted in a training script are found at their own step, operator and line."""

import pytest

from support import commands

pytestmark = pytest.mark.slow

# By fault: its verdict, step, pass, kind, operator and module, and the comment on its line.
FAULTS = {
    "kernel_bug": ("not_rounding", 3, "forward", "arithmetic", "mix", "", "kernel"),
    "division": ("rounding", 3, "forward", "operators", "mul", "", "division"),
    "gelu": ("not_rounding", 3, "forward", "argument", "gelu", "", "gelu"),
    "draw": ("not_rounding", 3, "forward", "generator", "bernoulli_", "drop", "norm"),
    "data": ("not_rounding", 3, "forward", "outside", "addmm", "first", "kernel"),
    "order": ("not_rounding", 3, "between", "outside", "stack", None, "order"),
    "seed": ("not_rounding", 1, "setup", "generator", "uniform_", "first", "seed"),
    "backward": ("not_rounding", 3, "backward", "argument", "mul", "", "backward"),
    "stale": ("not_rounding", 3, "backward", "operators", "add_", "last", "loss"),
    "scale": ("not_rounding", 3, "backward", "operators", "mul", None, "loss"),
    "rate": ("not_rounding", 3, "optimizer", "argument", "mul_", "first", "step"),
}
HIDDEN, SMALL, SAVED = (f"kernel_rounding+{fault}" for fault in ("late_rate", "late_decay", "saved"))


@pytest.fixture(scope="module")
def found():
    faults = ["none", *FAULTS, HIDDEN, SMALL, SAVED, "harmless", "short"]
    return commands.crossings(
        commands.plan_for("python faults.py {fault} {out}/w.pt", "variant.fault", faults)
    )


def parts(crossing):
    return crossing.cause.details["parts"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_where_it_was_planted(found, fault):
    verdict, *place, comment = FAULTS[fault]
    assert commands.first(found[fault]) == (*place, commands.line("faults.py", comment))
    assert found[fault].verdict == verdict
    assert [step for step, gap in found[fault].gaps if gap] == list(range(place[0], 7))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("scale", "gradients on the second side are 2 times"),
        ("backward", "are 0.5 times"),
        ("rate", "updates on the second side are 2 times"),
    ],
)
def test_a_wrong_scale_is_named_with_its_factor(found, fault, words):
    assert words in found[fault].evidence


@pytest.mark.parametrize(
    ("fault", "suspect"),
    [
        ("draw", "seed"),
        ("order", "data"),
        ("data", "data"),
        ("seed", "initial weights"),
        ("stale", "operators"),
    ],
)
def test_a_suspect_is_ruled_out_only_where_it_is_innocent(found, fault, suspect):
    assert suspect in parts(found["kernel_bug"])["ruled out"]
    assert suspect not in parts(found[fault]).get("ruled out", "")


def test_another_order_of_data_is_named(found):
    assert [fault for fault in FAULTS if "in another order" in parts(found[fault]).get("also", "")] == [
        "order"
    ]


def test_rounding_does_not_hide_a_later_fault(found):
    crossing = found[HIDDEN]
    assert commands.first(crossing)[:4] == (3, "forward", "arithmetic", "mix")
    assert (crossing.verdict, crossing.judged) == ("not_rounding", (3, 5))
    assert "at step 5. There, in the optimizer" in parts(crossing)["later"]


def test_nor_one_that_is_too_small_to_make_the_gap_leap(found):
    assert found[SMALL].verdict != "rounding"
    assert parts(found[SMALL])["later"].startswith("the optimizers' numbers differ at step 5")


def test_nor_one_that_only_the_files_show(found):
    assert (
        found[SAVED].verdict == "undetermined"
        and "`w.pt:norm.weight` differs by 0.1" in found[SAVED].evidence
    )


def test_logging_and_copying_are_no_difference(found):
    assert (found["harmless"].status, found["harmless"].compared) == ("same", ((1, 6),))


def test_a_run_that_ends_sooner_differs_in_the_steps_that_it_lacks(found):
    assert (found["short"].differs, found["short"].verdict) == (((5, 6),), "not_rounding")
