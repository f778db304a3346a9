"""The bundled sweeps on real Hugging Face models, against a loop on the same model."""

import json
import subprocess
import sys

import pytest

from support import skips
from support.probing import only, sweep

pytestmark = pytest.mark.slow

pytest.importorskip("transformers", reason="needs the models extra")

LOOP = """
import json, torch
from transformers import AutoModel, AutoTokenizer

torch.set_num_threads(1)
torch.set_grad_enabled(False)
name, text = "sentence-transformers/all-MiniLM-L6-v2", "The quick brown fox jumps over the lazy dog"
model, tokenize = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
batches = {n: model(**tokenize([text] * n, return_tensors="pt")) for n in range(1, 13)}
padded = {n: model(**tokenize([text], padding="max_length", max_length=n, return_tensors="pt")) for n in range(11, 35)}
found = {
    field: [n for n in range(2, 13) if not torch.equal(batches[n][field][:-1], batches[n - 1][field])]
    for field in ("last_hidden_state", "pooler_output")
}
found["padding"] = [n for n in range(12, 35) if not torch.equal(padded[n][0][:, :11], padded[n - 1][0][:, :11])]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def loop():
    finished = subprocess.run([sys.executable, "-c", LOOP], capture_output=True, text=True)
    if "OSError" in finished.stderr:
        skips.not_on_this_machine("needs to download a model from Hugging Face")
    return json.loads(finished.stdout)


def changes(series, field):
    return [threshold.size for threshold in series.thresholds if field in threshold.fields]


def test_batch_size_thresholds_by_field(loop):
    [series] = sweep("model-batch", "size=1..12").series
    for field in ("last_hidden_state", "pooler_output"):
        assert changes(series, field) == loop[field]
    assert series.trials == 1
    assert series.verdict == ("rounding" if series.thresholds else "no_change")


def test_padding_is_rounding_with_a_mask_and_a_bug_without(loop):
    results = sweep("model-padding", "size=10..34", "params.mask=true,false")
    masked, unmasked = (only(results, params_mask=mask) for mask in (True, False))
    assert changes(masked, "last_hidden_state") == loop["padding"]
    assert masked.verdict == ("rounding" if masked.thresholds else "no_change")
    assert [(error.size, "11 tokens" in error.message) for error in masked.errors] == [(10, True)]
    assert unmasked.verdict == "not_rounding"
    assert "missing attention mask" in unmasked.evidence


@pytest.mark.usefixtures("loop")
def test_the_kv_cache_changes_logits_only_slightly_and_only_once_it_is_used():
    [crossing] = sweep("model-cache", "size=[1,6]").crossings
    assert (crossing.axis, crossing.differs, crossing.fields) == ("variant.cache", ((6, 6),), ("logits",))
    assert crossing.max_eps < 1000
