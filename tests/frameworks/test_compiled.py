"""torch.compile, as the runtime axis and inside a task, against plain loops in processes of their own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bitsweep.axes import catalog
from support import runtime_tasks
from support.probing import explained, only, sweep
from support.remedying import by_name, fixed

pytestmark = pytest.mark.slow

TASKS = Path(runtime_tasks.__file__)
PRELUDE = f"""
import json, runpy, torch
tasks = runpy.run_path({str(TASKS)!r})
torch.set_num_threads(1)
torch.set_grad_enabled(False)
torch.manual_seed(0)
"""


def printed_by(script, shell_line=""):
    shell = ["sh", "-c", shell_line + '\nexec "$@"', "sh"]
    return json.loads(subprocess.check_output([*shell, sys.executable, "-c", PRELUDE + script]))


def sizes(series):
    return [threshold.size for threshold in series.thresholds]


def test_a_compiled_model_repeats_and_has_the_thresholds_of_a_loop(tmp_path):
    expected = printed_by("""
model, xs = torch.compile(tasks["network"]()), torch.randn(8, 8, 128)
ys = {n: [model(x[:n].clone()) for x in xs] for n in range(1, 9)}
print([n for n in range(2, 9) if any(not torch.equal(a, b[:-1]) for a, b in zip(ys[n - 1], ys[n]))])
""")
    results = explained(
        tmp_path / "sweep",
        f"task={TASKS}:compiles_itself,{TASKS}:plain",
        "size=1..8",
        "runtime=default,inductor",
    )
    for series in only(results, "compiles_itself", runtime=None), only(results, "plain", runtime="inductor"):
        assert sizes(series) == expected
        assert series.verdict == ("rounding" if expected else "no_change")
        assert series.effective["runtime"] == "inductor"
        assert [(c.size, c.kind) for c in series.compilations] == [(1, "static"), (2, "dynamic")]
        for threshold in series.thresholds:
            said = "at 1 for fixed shapes" if threshold.size == 2 else "both sizes run the same code"
            assert said in threshold.cause.summary
    assert only(results, "plain", runtime=None).compilations == ()


def test_the_fall_back_at_the_recompile_limit_is_the_cause(tmp_path):
    [expected] = printed_by("""
fn, x = torch.compile(tasks["scaled_if_compiled"], backend="aot_eager", dynamic=False), torch.randn(12, 64)
ys = [fn(x[:n].clone()) for n in range(1, 13)]
print([len(b) for a, b in zip(ys, ys[1:]) if not torch.equal(a, b[:-1])])
""")
    [series] = explained(tmp_path / "sweep", f"task={TASKS}:past_the_limit", "size=1..12").series
    assert (sizes(series), series.verdict) == ([expected], "rounding")
    assert (series.compilations[-1].size, series.compilations[-1].kind) == (expected, "limit")
    assert "so the fall back to eager is the cause" in series.thresholds[0].cause.summary


def test_a_difference_in_tracing_is_placed_in_its_module(tmp_path):
    arguments = f"task={TASKS}:parts_in_tracing", "size=2", "runtime=eager,aot_eager"
    [crossing] = explained(tmp_path / "sweep", *arguments).crossings
    assert (crossing.verdict, crossing.blamed) == ("rounding", True)
    assert "parts from eager in tracing: dynamo's graph" in crossing.cause.summary
    assert "1.1 (Scale) is the first module" in crossing.cause.summary


FUSED = f"task={TASKS}:fused", "size=2", "dtype=bfloat16", "runtime=eager,inductor"


def test_a_difference_from_fusing_is_placed_in_inductor(tmp_path):
    [crossing] = explained(tmp_path / "sweep", *FUSED).crossings
    assert (crossing.verdict, crossing.blamed) == ("rounding", True)
    assert "in the code that Inductor generates" in crossing.cause.summary
    assert "1 (Chain) is the first module" in crossing.cause.summary


def test_emulating_casts_is_found_to_give_eagers_bits_and_a_loop_agrees():
    options = [r for r in catalog.remedies("torch", "cpu") if "TORCHINDUCTOR" in next(iter(r))]
    series = only(fixed(*FUSED, settings=options), runtime="inductor")
    remedy = by_name(series.remedies)["env.TORCHINDUCTOR_EMULATE_PRECISION_CASTS=1"]
    assert remedy.details["agrees"] == ["runtime=eager"]
    loop = """
model, x = tasks["Chain"](), torch.randn(2, 64).bfloat16()
print(json.dumps(torch.equal(model(x), torch.compile(model)(x))))
"""
    assert (printed_by(loop), printed_by(loop, remedy.code)) == (False, True)


def test_eager_turns_off_a_tasks_own_compiling():
    [series] = sweep(f"task={TASKS}:past_the_limit", "size=1..12", "runtime=eager").series
    assert (series.verdict, series.compilations) == ("no_change", ())


def test_the_runtime_takes_the_place_of_a_tasks_own_backend():
    [series] = sweep(f"task={TASKS}:past_the_limit", "size=1..2", "runtime=inductor").series
    assert (series.status, series.effective["runtime"]) == ("ok", "inductor")


CHECK = """
import bitsweep
graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward
fn, x = torch.compile(tasks["scaled_if_compiled"], backend=backend, dynamic={dynamic}), torch.randn(12, 64)
for n in {earlier}:
    fn(x[:n])
series = bitsweep.check(fn, x)
still_compiled = [torch.equal(fn(x[:n]), x[:n] * 0.1) for n in (3, 12)]
print(json.dumps([series.verdict, still_compiled, torch._dynamo.config.recompile_limit]))
"""


@pytest.mark.parametrize(
    ("dynamic", "earlier", "verdict"),
    [(None, [], "no_change"), (None, [4, 5], "no_change"), (False, [], "rounding"), (False, [3], "rounding")],
)
def test_check_leaves_the_callers_function_compiled(dynamic, earlier, verdict):
    assert printed_by(CHECK.format(dynamic=dynamic, earlier=earlier)) == [verdict, [True, True], 8]
