import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bitsweep.publish import summary
from support import brute, culprits, frameworks, probing, skips
from support.remedying import by_name, fixed

pytestmark = pytest.mark.slow

CULPRITS = Path(culprits.__file__)


@pytest.fixture(scope="module")
def planted():
    names = ("layers", "batch_norm", "least_row", "by_position", "by_position_relabelled", "running_sum")
    tasks = ",".join(f"{CULPRITS}:{name}" for name in names)
    settings = ({"deterministic": True}, {"blas": "/no/such/library.so"})
    results = fixed(f"task={tasks}", "size=2..8", "trials=2", settings=settings)
    return dict(zip(names, results.series, strict=True)), results


def test_wrappers_go_on_the_guilty_layers_and_are_listed_cheapest_first(planted):
    remedies = planted[0]["layers"].remedies
    expected = {f"{name} in 2 layers" for name in ("pad to at least 3", "tiles of 16 rows", "row by row")}
    assert expected <= by_name(remedies).keys()
    assert [remedy.slowdown for remedy in remedies] == sorted(remedy.slowdown for remedy in remedies)


def test_the_lines_to_paste_make_the_model_invariant_in_a_plain_loop(planted):
    def changes(model):
        x = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))
        return any(not torch.equal(model(x[:size]), model(x)[:size]) for size in range(2, 8))

    assert changes(culprits.Model())
    for remedy in planted[0]["layers"].remedies:
        names = {"model": culprits.Model()}
        exec(remedy.code, names)
        assert not changes(names["model"]), remedy.summary


def test_what_failed_and_what_could_not_be_tried_are_told_apart(planted):
    failed = by_name(planted[0]["layers"].failed_remedies)
    assert (
        failed["deterministic=true"].summary == "deterministic=true failed: the bits change at batch size 3."
    )
    assert "could not be tried: there is no BLAS library" in failed["blas=/no/such/library.so"].summary
    text = summary.full(planted[1])
    assert "Failed, since the bits change at batch size 3: deterministic=true." in text
    assert "from bitsweep import remedies" in text


def test_a_bug_gets_a_pointer_and_no_numeric_remedy(planted):
    series = planted[0]["batch_norm"]
    [note] = series.failed_remedies
    assert not series.remedies
    assert "not rounding" in note.summary
    assert "in layer 1 (BatchNorm1d)" in note.summary


def test_padding_that_is_steady_and_wrong_does_not_hold(planted):
    series = planted[0]["least_row"]
    assert "more than rounding" in by_name(series.failed_remedies)["pad to a multiple of 16"].summary
    assert not any("pad" in name for name in by_name(series.remedies))


@pytest.mark.parametrize("task", ["by_position", "by_position_relabelled"])
def test_tiles_in_which_position_matters_do_not_hold(planted, task):
    series = planted[0][task]
    assert "depend on its position" in by_name(series.failed_remedies)["tiles of 16 rows"].summary
    assert "row by row" in by_name(series.remedies)


def test_a_dependence_on_position_that_is_meant_does_not_count_against_padding(planted):
    series = planted[0]["running_sum"]
    assert series.position_dependent
    assert "pad to at least 3" in by_name(series.remedies)
    assert "more than rounding" in by_name(series.failed_remedies)["row by row"].summary


def test_a_crossing_is_mended_only_by_what_makes_both_sides_agree():
    results = fixed(
        "task=sum", "size=100000..100001", "threads=1,2", settings=({"threads": 1}, {"mkldnn": False})
    )
    series = probing.only(results, threads=2)
    assert by_name(series.remedies).keys() == {"threads=1", "float64"}
    assert "torch.set_num_threads(1)" in by_name(series.remedies)["threads=1"].code
    assert "still differ from threads=1" in by_name(series.failed_remedies)["mkldnn=false"].summary


def test_unfusing_mends_an_iteration():
    frameworks.require_on_cpu("opencl")
    results = fixed("task=descent", "size=1..10", "trials=1", "framework=numpy,opencl", settings=None)
    series = probing.only(results, framework="opencl")
    if not series.fingerprint.fuses:
        skips.not_on_this_machine("this OpenCL device does not fuse")
    [remedy] = series.remedies
    assert remedy.details["agrees"] == ["framework=numpy"]
    assert "FP_CONTRACT OFF" in remedy.code


LOOP = """
import torch
torch.set_num_threads(1)
x, layer = torch.randn(8, 128), torch.nn.Linear(128, 256)
print(all(torch.equal(layer(x[:size]), layer(x)[:size]) for size in range(1, 8)))
"""


def test_another_blas_is_listed_with_a_line_that_works_in_a_shell():
    brute.library("reference")
    [series] = fixed("task=linear", "size=1..8", "trials=2", settings=({"blas": "reference"},)).series
    remedy = by_name(series.remedies)["blas=reference"]
    shell = f'{remedy.code}\n"$PYTHON" -c "$LOOP"'
    environment = os.environ | {"PYTHON": sys.executable, "LOOP": LOOP}
    assert subprocess.check_output(["sh", "-c", shell], env=environment, text=True).strip() == "True"


def test_minilm_is_traced_to_its_pooler_and_its_attention_and_both_are_mended():
    transformers = pytest.importorskip("transformers", reason="needs the models extra")
    name, text = "sentence-transformers/all-MiniLM-L6-v2", "The quick brown fox jumps over the lazy dog"
    batch, padding = fixed("task=hf_batch,hf_padding", "size=[1..5,11,12,15..17]", "trials=1").series
    if "OSError" in (batch.reason or ""):
        skips.not_on_this_machine("needs to download a model from Hugging Face")
    # With another CPU's kernels, the encoder's own Linear layers may change first.
    for threshold in (t for t in batch.thresholds if t.fields == ("pooler_output",)):
        assert threshold.cause.details["layers"] == ["pooler.dense"]
    places = [t.cause.details["place"]["step"] for t in padding.thresholds]
    assert all(place["module"].startswith("encoder.layer.0.") for place in places)
    for place in (place for place in places if place["module_class"] != "Linear"):
        assert place["module"] == "encoder.layer.0.attention.self"
        assert "attention" in place["operator"]

    model = transformers.AutoModel.from_pretrained(name)
    ids = transformers.AutoTokenizer.from_pretrained(name)([text], return_tensors="pt").input_ids

    def encode(ids, mask):
        return model(input_ids=ids, attention_mask=mask).last_hidden_state[:, :11]

    def by_length(fn):
        padded = (torch.nn.functional.pad(ids, (0, length - 11)) for length in (11, 12, 15, 16, 17))
        return {fn(x, (x != 0).long()).numpy().tobytes() for x in padded}

    def by_batch(fn):
        batches = (ids.repeat(size, 1) for size in range(1, 6))
        return {fn(x, torch.ones_like(x)).pooler_output[0].numpy().tobytes() for x in batches}

    def pasted(series, fn):
        names = {"model": model, "fn": fn}
        exec(next(remedy.code for remedy in series.remedies if "float64" not in remedy.summary), names)
        return names["fn"]

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            assert len(by_length(encode)) > 1 == len(by_length(pasted(padding, encode)))
            whole = lambda ids, mask: model(input_ids=ids, attention_mask=mask)  # noqa: E731
            assert len(by_batch(whole)) > 1 == len(by_batch(pasted(batch, whole)))
    finally:
        torch.set_num_threads(threads)


FLIPPING = """
import numpy as np
from bitsweep import Workload

def tokens(case):
    def choose(x):
        forwards, backwards = (a.cumsum(2)[..., -1] for a in (x, x[..., ::-1]))
        return np.stack([forwards, backwards if len(x) > 1 else forwards], -1).argmax(-1)
    return Workload(choose, case.randn(case.max_size, 30, 50))

def one_trial(case):
    from bitsweep.method import draws
    x = case.randn(case.max_size, 50)
    is_rare = case.seed == draws.trial_seed(0, 1)
    return Workload(lambda x: (x[:, ::-1] if is_rare and len(x) % 2 else x).cumsum(1)[:, -1], x)
"""


def test_a_remedy_is_not_failed_for_changing_a_token_that_rounding_flipped(write):
    [series] = fixed(f"task={write('flipping.py', FLIPPING)}:tokens", "framework=numpy", "size=1..4").series
    assert (series.verdict, series.thresholds[0].flip is not None) == ("rounding", True)
    assert "row by row" in by_name(series.remedies)


def test_remedies_face_the_trial_that_found_the_fault_and_say_why_they_fail(write):
    task = f"task={write('flipping.py', FLIPPING)}:one_trial"
    results = fixed(task, "framework=numpy", "size=1..8", settings=({"threads": 2},))
    assert "row by row" in by_name(results.series[0].remedies)
    assert "Failed, since the bits change at batch size 2: threads=2." in summary.full(results)
