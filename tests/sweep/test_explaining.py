import re
from pathlib import Path

import pytest

from bitsweep.publish import summary
from bitsweep.sweep import explaining
from bitsweep.text import layout
from support import frameworks, probing, scripts, skips
from support.probing import explained

CULPRITS = Path(__file__).parents[1] / "support" / "culprits.py"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    names = ("layers", "flattened", "branches", "outside", "shy", "batch_norm")
    tasks = ",".join(f"{CULPRITS}:{name}" for name in names)
    results = explained(
        tmp_path_factory.mktemp("planted") / "sweep", f"task={tasks}", "size=2..4", "trials=2"
    )
    return {name: series.thresholds[0].cause for name, series in zip(names, results.series, strict=True)}


def test_the_blame_goes_to_the_first_operator_that_reaches_the_output(planted):
    cause = planted["layers"]
    line = 1 + next(
        k for k, text in enumerate(CULPRITS.read_text().splitlines()) if "the guilty line" in text
    )
    assert cause.summary.startswith("Where: mix in first (Mix) gives other bits from equal inputs")
    assert f"culprits.py:{line}" in cause.summary
    assert "Operands: x (2, 8) against (3, 8)." in cause.summary


def test_later_layers_are_guilty_only_if_they_differ_on_equal_inputs(planted):
    assert planted["layers"].details["layers"] == ["first", "second"]
    assert planted["layers"].details["place"]["complete"]


def test_rows_are_followed_through_a_flattened_dimension(planted):
    assert planted["flattened"].summary.startswith("Where: mix in Mix gives other bits from equal inputs")


def test_two_paths_are_named_and_what_follows_them_is_not_blamed(planted):
    where = planted["branches"].details["parts"]["where"]
    assert re.match(
        r"the sides run other code: at batch size 2 it runs div, .*; at 3 it runs mul, .*neg.*inputs differ already",
        where,
    )
    assert planted["branches"].details["layers"] == []


def test_a_difference_from_outside_torch_blames_no_operator(planted):
    assert "equal inputs" not in planted["outside"].summary
    assert "first shows at neg" in planted["outside"].summary


def test_a_trace_that_changes_the_bits_does_not_count(planted):
    assert "tracing changes the output's bits" in planted["shy"].summary
    assert planted["shy"].details["place"]["step"] is None


def test_a_bug_is_not_put_down_to_the_rounding_before_it(planted):
    assert planted["batch_norm"].details["layers"] == ["1"]
    assert "once earlier differences" in planted["batch_norm"].summary


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundled") / "sweep"
    return folder, explained(folder, "task=linear,conv2d", "size=1..5", "framework=torch,numpy", "trials=2")


@pytest.mark.slow
def test_each_threshold_of_linear_has_verified_orders_that_differ(bundled):
    thresholds = [t for series in bundled[1].series if series.task == "linear" for t in series.thresholds]
    if not thresholds:
        skips.not_on_this_machine("this CPU's BLAS gives Linear the same bits at these sizes")
    for threshold in thresholds:
        a, b = threshold.cause.details["sides"]
        assert a["order"]["terms"] == b["order"]["terms"] == 128
        assert a["order"]["verified"] and b["order"]["verified"]
        assert a["order"]["digest"] != b["order"]["digest"]
        for kernel in (a["kernel"], b["kernel"]):
            assert re.search("gem[mv]|dot", kernel["names"][0]) if kernel["names"] else kernel["reason"]


@pytest.mark.slow
def test_a_convolution_names_its_backends(bundled):
    import torch

    first = probing.only(bundled[1], "conv2d", framework="torch").thresholds[0]
    for size, side in zip((first.previous, first.size), first.cause.details["sides"], strict=True):
        operands = torch.ones(size, 8, 8, 8), torch.ones(16, 8, 3, 3), torch.ones(16)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        backend = torch._C._select_conv_backend(*operands, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
        torch.set_num_threads(threads)
        assert side["kernel"]["backend"].startswith(backend.name)


@pytest.mark.slow
def test_the_scripts_show_the_difference_without_bitsweep(bundled):
    folder, results = bundled
    causes = [t.cause for series in results.series for t in series.thresholds[:1]]
    causes += [c.cause for c in results.crossings if c.status == "differs"][:1]
    assert causes
    for cause in causes:
        assert "The bits differ" in scripts.run(folder, cause)


@pytest.mark.slow
def test_the_lines_fit_a_terminal(bundled):
    lines = summary.full(bundled[1]).splitlines()
    assert any(line.startswith("Cause (conv2d) at") for line in lines)
    assert max(map(len, lines)) <= layout.WIDTH


@pytest.mark.slow
def test_a_crossing_is_traced_to_its_operator_and_has_a_script(tmp_path):
    results = explained(tmp_path / "sweep", "task=sum", "size=400000", "threads=1,2")
    [crossing] = results.crossings
    assert (
        "Where: sum gives other bits from equal inputs. Operands: input (400000,)." in crossing.cause.summary
    )
    assert "The bits differ" in scripts.run(tmp_path / "sweep", crossing.cause)


@pytest.mark.slow
def test_accumulators_and_not_fusing_explain_a_long_dot_product(tmp_path):
    frameworks.require_on_cpu("opencl")
    folder = tmp_path / "sweep"
    arguments = "task=dot_kernel", "framework=opencl", "size=400000", "trials=1", "variant.accumulators=1,32"
    results = explained(folder, *arguments)
    cause = results.crossings[0].cause
    single, many = (side["order"] for side in cause.details["sides"])
    assert (single["words"], single["verified"]) == ("in sequence", True)
    assert (many["words"], many["verified"]) == (
        "in 32 blocks of up to 12,500, each in sequence, then added",
        True,
    )
    assert single["error"] == pytest.approx(results.series[0].accuracy[0].max_rel, rel=0.01)
    assert single["error"] > 10 * max(many["error"], single["fusing_moves"])
    assert "The bits differ" in scripts.run(folder, cause)


def test_a_period_is_examined_once_and_every_threshold_gets_a_cause(write):
    write(
        "tail.py",
        """
        import numpy as np
        from bitsweep import Workload

        def tail(case):
            def fn(x):
                whole = len(x) // 4 * 4
                return np.concatenate([x[:whole] / 3, x[whole:] * np.float32(1 / 3)])
            return Workload(fn, case.randn(case.max_size, 64))
        """,
    )
    [series] = explained(
        Path("sweep"), "task=tail.py:tail", "framework=numpy", "size=1..40", "trials=1"
    ).series
    repeats = {t.size: t.cause.details.get("repeats") for t in series.thresholds}
    assert repeats == {4: None, 8: None} | dict.fromkeys(range(12, 41, 4), 8)


def test_a_probe_that_fails_leaves_a_reason_and_is_asked_again(write):
    write(
        "moody.py",
        """
        import os
        from bitsweep import Workload

        def moody(case):
            assert not os.path.exists("broken"), "no model here"
            return Workload(lambda x: x / 3 if len(x) < 2 else x * (1 / 3), case.randn(case.max_size, 64))
        """,
    )
    with probing.running(probing.plan_of("task=moody.py:moody", "framework=numpy", "size=1..2")) as sweep:
        broken = write("broken", "")
        explaining.explain(sweep)
        assert "no model here" in sweep.state.results().series[0].thresholds[0].cause.summary
        broken.unlink()
        explaining.explain(sweep)
        assert sweep.state.results().series[0].thresholds[0].cause.details["script"]
