"""bitsweep's own sweeps of real models, with the switch on."""

from pathlib import Path

import pytest

from support import invariant_tasks, skips
from support.language_tasks import CHAT
from support.probing import sweep

pytestmark = pytest.mark.slow

pytest.importorskip("transformers", reason="needs the models extra")

TASKS = Path(invariant_tasks.__file__)
MINI, GPT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
SHORT = "params.text=Hello there"


def steady(*arguments):
    """Run a sweep, and check that no size changes a bit and that all its series agree."""
    results = sweep(*arguments, "invariant=true", "trials=1")
    if any("OSError" in (series.reason or "") for series in results.series):
        skips.not_on_this_machine("needs to download a model from Hugging Face")
    for series in results.series:
        assert series.status == "ok", series.reason
        assert not (series.thresholds or series.errors or series.uncovered or series.position_dependent), (
            series
        )
    assert all(crossing.status == "same" for crossing in results.crossings)
    return results


@pytest.mark.parametrize("model", [MINI, GPT, CHAT])
def test_no_batch_size_changes_a_bit(model):
    [series] = steady("model-batch", f"params.model={model}", SHORT, "size=1..32").series
    assert (series.verdict, series.measured) == ("no_change", ((1, 32),))


def test_no_batch_size_changes_a_bit_of_a_resnet():
    assert steady(f"task={TASKS}:resnet", "size=1..32").series[0].verdict == "no_change"


@pytest.mark.parametrize(("model", "dtype"), [(MINI, "float16"), (GPT, "float32"), (CHAT, "bfloat16")])
def test_no_padding_on_either_side_changes_a_bit(model, dtype):
    results = steady(
        f"task={TASKS}:padded",
        f"params.model={model}",
        f"dtype={dtype}",
        "variant.side=left,right",
        "size=1,2,3,14,33",
    )
    assert [series.verdict for series in results.series] == ["no_change"] * 2 and len(results.crossings) == 1


def test_the_kv_cache_changes_no_bit():
    assert len(steady("model-cache", f"params.model={GPT}", "size=1,2,9,34").crossings) == 1


def test_a_model_that_computes_buffers_as_it_loads_has_one_digest_under_every_instruction_set():
    arguments = "model-cache", f"params.model={CHAT}", "size=2,34", "env.ATEN_CPU_CAPABILITY=default,avx2"
    assert len(steady(*arguments).crossings) == 4
