"""ONNX Runtime as a runtime."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import runtime_tasks
from support.probing import explained, only, sweep

pytestmark = pytest.mark.slow

pytest.importorskip("onnxruntime", reason="needs the onnx extra")

TASKS = Path(runtime_tasks.__file__)
LOOP = f"""
import runpy, numpy, onnxruntime, torch
model = runpy.run_path({str(TASKS)!r})["network"]()
torch.onnx.export(model, (torch.randn(2, 128),), "model.onnx", dynamic_shapes=({{0: "batch"}},), verbose=False)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, xs = onnxruntime.InferenceSession("model.onnx", options), torch.randn(8, 12, 128).numpy()
ys = [[session.run(None, {{session.get_inputs()[0].name: x[:n]}})[0] for x in xs] for n in range(1, 13)]
print([len(b[0]) for a, b in zip(ys, ys[1:]) if any(not numpy.array_equal(p, q[:-1]) for p, q in zip(a, b))])
"""


def test_thresholds_are_those_of_a_loop_and_only_threads_reach_the_session(tmp_path):
    expected = json.loads(subprocess.check_output([sys.executable, "-c", LOOP], cwd=tmp_path))
    results = sweep(
        f"task={TASKS}:plain", "size=1..12", "runtime=onnxruntime", "threads=1,2", "mkldnn=false", "trials=2"
    )
    assert [threshold.size for threshold in only(results, threads=1).thresholds] == expected
    for series in results.series:
        assert series.effective["threads"] == series.settings["threads"]
        assert (series.effective["runtime"], series.unverified) == ("onnxruntime", ("mkldnn",))
        assert "onnxruntime" in series.libraries


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    names = ("first_node", "exported_with_one_branch", "unexportable", "with_keywords")
    tasks = ",".join(f"{TASKS}:{name}" for name in names)
    arguments = f"task={tasks}", "size=1..3", "runtime=eager,onnxruntime", "trials=2"
    results = explained(tmp_path_factory.mktemp("onnx") / "sweep", *arguments)
    exported = {name: only(results, name, runtime="onnxruntime") for name in names}
    return {name: (s, next(c for c in results.crossings if s.id in c.series)) for name, s in exported.items()}


def test_the_first_node_to_depart_is_named_with_its_module(crossed):
    _, crossing = crossed["first_node"]
    assert (crossing.verdict, crossing.blamed) == ("rounding", True)
    assert (
        "(Tanh) is the first to differ. It stands for aten.tanh.default in layer 2 (Tanh)"
        in crossing.cause.summary
    )


def test_a_branch_that_the_export_dropped_is_not_rounding_and_not_the_runtimes_fault(crossed):
    _, crossing = crossed["exported_with_one_branch"]
    assert (crossing.verdict, crossing.differs) == ("not_rounding", ((1, 1),))
    assert "parts from eager in the export" in crossing.cause.summary


def test_a_module_that_cannot_be_exported_is_unsupported_with_the_exporters_reason(crossed):
    series, crossing = crossed["unexportable"]
    assert (series.status, crossing.status) == ("unsupported", "not_compared")
    assert "cannot be exported to ONNX" in series.reason
    assert "data-dependent" in series.reason


def test_keyword_arguments_and_output_fields_pass_through_the_export(crossed):
    series, crossing = crossed["with_keywords"]
    assert (list(series.output.dtypes), crossing.status) == (["kept"], "same")


@pytest.mark.parametrize(
    ("missing", "setting"), [("onnxruntime", "runtime=onnxruntime"), ("jax", "framework=jax")]
)
def test_a_missing_extra_is_unsupported_with_the_command_that_installs_it(
    write, monkeypatch, missing, setting
):
    monkeypatch.setenv(
        "PYTHONPATH",
        str(write("site/sitecustomize.py", f"import sys; sys.modules[{missing!r}] = None").parent),
    )
    [series] = sweep("task=linear", "size=2", setting).series
    assert series.status == "unsupported"
    assert f"pip install {missing}" in series.reason
