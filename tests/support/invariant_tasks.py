"""Tasks for sweeps with `invariant=true`."""

import torch

from bitsweep import Workload


def head(case, last="tanh"):
    model = case.init(
        torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 16))
    )
    return Workload(lambda x: getattr(torch, last)(model(x)), case.randn(case.max_size, 128))


def leaky(case):
    return Workload(lambda x: x - x.mean(0), case.randn(case.max_size, 8))


def resnet(case):
    from transformers import ResNetConfig, ResNetModel

    eighteen = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    model = case.init(ResNetModel(eighteen).eval())
    return Workload(lambda x: model(x).pooler_output, case.randn(case.max_size, 3, 32, 32))


def padded(case, model, side, text="Floating point is"):
    """At size n, a text has n - 1 tokens of padding on one side."""
    from transformers import AutoModel, AutoTokenizer

    network = case.place(case.once(lambda: AutoModel.from_pretrained(model, dtype=case.dtype)))
    ids = case.once(lambda: AutoTokenizer.from_pretrained(model))([text], return_tensors="pt").input_ids

    def encode(extra):
        amounts = (len(extra) - 1, 0) if side == "left" else (0, len(extra) - 1)
        tokens, mask, positions = (
            torch.nn.functional.pad(x, amounts)
            for x in (ids, torch.ones_like(ids), torch.arange(ids.shape[1])[None])
        )
        return network(input_ids=tokens, attention_mask=mask, position_ids=positions).last_hidden_state[
            mask.bool()
        ]

    return Workload(encode, torch.arange(case.max_size), compare="whole", label="padding")
