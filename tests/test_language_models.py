"""Generation and log-probabilities of real language models, against loops that use no part of bitsweep."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import language_tasks, skips
from support.language_tasks import CHAT, PROMPTS
from support.probing import explained, only, sweep
from support.remedying import by_name, fixed

pytestmark = pytest.mark.slow

pytest.importorskip("transformers", reason="needs the models extra")

TASKS = Path(language_tasks.__file__)
NEW = 4
TOKENIZING = 'batch = tokenizer(texts, padding=True, return_tensors="pt")'
LOADING = f"""
import json, torch
from transformers import AutoModelForCausalLM, AutoTokenizer

torch.set_num_threads(1)
torch.set_grad_enabled(False)
prompts, new = {PROMPTS!r}, {NEW}
model = AutoModelForCausalLM.from_pretrained({CHAT!r}, dtype="bfloat16")
tokenizer = AutoTokenizer.from_pretrained({CHAT!r}, padding_side="left")
options = dict(min_new_tokens=new, max_new_tokens=new, do_sample=False, output_logits=True, return_dict_in_generate=True)

def fn(texts):
    {TOKENIZING}
    made = model.generate(**batch, **options)
    return {{"tokens": made.sequences[:, -new:], "logits": torch.stack(made.logits, 1)}}
"""
GENERATING = """
passed = []
for number, layer in enumerate(model.model.layers):
    layer.register_forward_hook(lambda _, inputs, output, number=number: passed.append((number, output[0].clone())))
sides = fn(prompts[:1]), fn(prompts)
alone, batched = passed[: len(passed) // 2], passed[len(passed) // 2 :]
tokens, logits = ([side[field][0] for side in sides] for field in ("tokens", "logits"))
at = next((i for i in range(new) if tokens[0][i] != tokens[1][i]), None)
found = {"differs": not torch.equal(*logits), "at": at, "texts": [tokenizer.decode(own) for own in tokens]}
found["layer"] = next((n for (n, x), (_, y) in zip(alone, batched) if not torch.equal(x, y[-len(x) :])), None)
if at is not None:
    found["values"] = [int(own[at]) for own in tokens]
    found["margins"] = [float(-own[at].topk(2).values.diff()) for own in logits]
    found["moved"] = float((logits[0] - logits[1])[: at + 1].abs().max())
print(json.dumps(found))
"""
SCORING = """
batch = tokenizer(prompts[1:], return_tensors="pt")
made = model.generate(**batch, **options)
sampler = torch.cat(made.logits).float().log_softmax(-1).double()
trainer = model(made.sequences, use_cache=False).logits[0, -new - 1 : -1].float().log_softmax(-1).double()
gaps = (sampler - trainer)[range(new), made.sequences[0, -new:]].abs()
kl = (sampler.exp() * (sampler - trainer)).sum(-1).mean()
first = next(([0, i] for i in range(new) if gaps[i]), None)
print(json.dumps({"largest": float(gaps.max()), "mean": float(gaps.mean()), "kl": float(kl), "first": first}))
"""


def printed_by(script):
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if "OSError" in finished.stderr:
        skips.not_on_this_machine("needs to download a model from Hugging Face")
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.fixture(scope="module")
def loop():
    found = printed_by(LOADING + GENERATING)
    if not found["differs"]:
        skips.not_on_this_machine("on this CPU, padding changes no bit of the model's logits")
    return found


def assert_flips_as_the_loop_does(threshold, loop):
    assert (threshold.size, threshold.verdict) == (2, "rounding")
    if loop["at"] is None:
        assert threshold.flip is None
        return
    flip = threshold.flip
    assert (flip.field, flip.index, list(flip.values)) == ("tokens", (0, loop["at"]), loop["values"])
    assert (list(flip.margins), threshold.moved_before_flip) == (loop["margins"], loop["moved"])


def test_the_bundled_sweep_gives_the_loops_token_and_names_the_first_layer(loop, write, tmp_path):
    prompts = write("my prompts.txt", "\ufeff" + "\r\n\r\n".join(PROMPTS))
    arguments = f"params.prompts='{prompts}'", f"params.new_tokens={NEW}", "dtype=bfloat16"
    [series] = explained(tmp_path / "sweep", "model-generate", *arguments).series
    [threshold] = series.thresholds
    assert_flips_as_the_loop_does(threshold, loop)
    assert threshold.texts == (None if loop["at"] is None else tuple(loop["texts"]))
    named = "lm_head" if loop["layer"] is None else f"model.layers.{loop['layer']}."
    assert f"in {named}" in threshold.cause.summary
    assert "gives other bits from equal inputs" in threshold.cause.summary


def test_a_users_own_generate_keeps_its_model_as_loaded_and_gets_remedies_that_a_loop_confirms(loop):
    arguments = f"task={TASKS}:generate", f"params.new={NEW}", "size=1..2", "dtype=bfloat16"
    [series] = fixed(*arguments, settings=[{"invariant": True}]).series
    assert_flips_as_the_loop_does(series.thresholds[0], loop)
    assert not series.casts
    held, failed = by_name(series.remedies), by_name(series.failed_remedies)
    assert series.remedies[0] is held["invariant=true"]
    assert printed_by(series.remedies[0].code + LOADING + GENERATING)["differs"] is False
    assert printed_by(LOADING + held["row by row"].code + GENERATING)["differs"] is False
    assert any("texts padded to a fixed" in name for name in held | failed)
    for padding in (remedy for name, remedy in held.items() if "texts padded" in name):
        tokenizing, _, wrapping = padding.code.partition("\n")
        assert printed_by(LOADING.replace(TOKENIZING, tokenizing) + wrapping + GENERATING)["differs"] is False


def test_gaps_in_log_probability_are_the_loops(write):
    expected = printed_by(LOADING + SCORING)
    arguments = f"params.prompts={write('prompts.txt', PROMPTS[1])}", f"params.new_tokens={NEW}"
    [crossing] = sweep("model-logprobs", *arguments, "size=1", "dtype=bfloat16").crossings
    if not expected["kl"]:
        assert crossing.status == "same"
        return
    gaps = crossing.logprobs
    assert (crossing.verdict, gaps.tokens, gaps.first and list(gaps.first)) == (
        "rounding",
        NEW,
        expected.pop("first"),
    )
    assert {"largest": gaps.largest, "mean": gaps.mean, "kl": gaps.kl} == pytest.approx(expected, rel=1e-2)


@pytest.mark.usefixtures("loop")
def test_left_padding_is_a_bug_in_the_position_table_unless_positions_are_given(tmp_path):
    arguments = f"task={TASKS}:left_padding", "size=5..7", "params.positions=false,true"
    results = explained(tmp_path / "sweep", *arguments)
    without, given = (only(results, params_positions=on) for on in (False, True))
    assert without.verdict == "not_rounding"
    assert "mask" not in without.evidence
    assert all("embedding in transformer.wpe" in t.cause.summary for t in without.thresholds)
    assert given.verdict == ("rounding" if given.thresholds else "no_change")


@pytest.mark.usefixtures("loop")
def test_an_encoder_that_groups_texts_itself_is_said_to(tmp_path):
    [series] = explained(tmp_path / "sweep", f"task={TASKS}:encode", "size=1..3").series
    assert series.verdict == "rounding"
    for threshold in series.thresholds:
        assert "the texts are regrouped and padded to other lengths" in threshold.cause.summary
        assert "period" not in threshold.cause.summary
