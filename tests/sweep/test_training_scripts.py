"""What people really run: several ranks, Hugging Face's Trainer and a compiled model."""

import subprocess
import sys

import pytest
import torch

from support import commands

pytestmark = pytest.mark.slow

# MKL's oldest kernels add in another order than those that it picks for any CPU of today.
BRANCHES = "env.MKL_CBWR", ["COMPATIBLE", "AUTO"]
needs_mkl = pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="this CPU's torch has no MKL")


def test_ranks_are_compared_with_one_process_and_with_each_other(tmp_path):
    (tmp_path / "launch").write_text(
        f'case $1 in 1*) exec {sys.executable} ranks.py "$@";; esac; exec torchrun --nproc-per-node 2 ranks.py "$@"'
    )
    ways = ["2", "1", "1_summed", "2_rank_1"]
    found = commands.crossings(
        commands.plan_for(f"sh {tmp_path}/launch {{how}} {{out}}/w.pt", "variant.how", ways)
    )
    assert found["1"].verdict == "rounding"
    assert found["1_summed"].verdict == "not_rounding" and "are 2 times" in found["1_summed"].evidence
    assert "other numbers of processes" in found["1_summed"].cause.summary
    on_one_rank = found["2_rank_1"]
    assert commands.first(on_one_rank)[::3] == (2, "leaky_relu")
    assert (on_one_rank.cause.details["rank"], on_one_rank.verdict) == (1, "not_rounding")


@needs_mkl
def test_a_trainer_is_traced_to_a_product_that_a_standalone_script_shows(tmp_path):
    plan = commands.plan_for("python trainer.py {out}", *BRANCHES, **{"env.HF_HUB_OFFLINE": "1"})
    crossing = commands.crossings(plan, tmp_path)["AUTO"]
    step, phase, kind, operator, module, source = commands.first(crossing)
    assert (step, kind, crossing.verdict) == (1, "arithmetic", "rounding")
    assert "mm" in operator or "attention" in operator
    assert module.startswith(("transformer.h.0", "lm_head")) and source.startswith("transformers/")
    assert (
        f"in the {phase} pass" in crossing.cause.summary
        and "called from trainer.py" in crossing.cause.summary
    )
    script = tmp_path / crossing.cause.details["script"]
    assert "import bitsweep" not in script.read_text()
    assert subprocess.check_output([sys.executable, script], text=True).endswith("The bits differ.\n")


@needs_mkl
def test_a_compiled_model_stays_compiled_and_is_compared_at_its_boundary():
    crossing = commands.crossings(commands.plan_for("python compiled.py {out}/w.pt", *BRANCHES))["AUTO"]
    step, _, kind, operator, *_ = commands.first(crossing)
    assert (step, kind, operator, crossing.verdict) == (1, "compiled", "a compiled graph", "rounding")


def test_other_ways_to_the_same_steps_do_not_hide_a_fault_or_take_its_blame():
    crossing = commands.crossings(commands.plan_for("python awkward.py {b} {out}/w.pt", "variant.b", [0, 1]))[
        1
    ]
    assert commands.first(crossing) == (
        3,
        "backward",
        "argument",
        "mul",
        None,
        commands.line("awkward.py", "scale"),
    )
    assert crossing.verdict == "not_rounding" and "are 2 times" in crossing.evidence


def test_no_operator_is_blamed_for_what_it_read_from_a_tensor_that_cannot_be_followed(tmp_path):
    (tmp_path / "sparse.py").write_text(
        "import sys, torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return (x.to_sparse() * float(sys.argv[1])).to_dense() + 1\n"
        "torch.save(Model()(torch.eye(3)), sys.argv[2])\n"
    )
    plan = commands.plan_for(f"python {tmp_path}/sparse.py {{scale}} {{out}}/y.pt", "variant.scale", [2, 3])
    summary = commands.crossings(plan)[3].cause.summary
    assert "cannot be followed" in summary and "equal inputs" not in summary
