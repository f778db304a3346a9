"""What `bitsweep.invariant()` costs, and how much it errs, as ratios to stock torch in the same process."""

import copy
import functools
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForCausalLM, ResNetConfig, ResNetModel
from transformers.utils import logging

import bitsweep
from benchmarks.common import table, timed

THREADS = (1, 2)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DECODERS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
# Inputs and outputs of layers of those models, of a larger one and of a very small one; and whether it is a `Linear`.
LAYERS = (
    (384, 1536, True),
    (576, 1536, True),
    (1536, 576, True),
    (768, 3072, False),
    (4096, 4096, True),
    (64, 4096, True),
)
# More than a CPU's caches hold, so that weights come from memory as a model's do.
WEIGHT_BYTES = 2**27
FIRST_USE = f"""
import time, torch, transformers
model, ids = transformers.AutoModel.from_pretrained({DECODERS[1]!r}, dtype="float32"), torch.arange(32)[None]
torch.set_grad_enabled(False)
model(ids)
times = [time.perf_counter()]
import bitsweep
with bitsweep.invariant():
    for _ in range(2):
        times.append(time.perf_counter())
        model(ids)
    times.append(time.perf_counter())
print(times[1] - times[0], 2 * times[2] - times[1] - times[3])
"""


def _ratio(
    call: Callable[..., object], prepare: Callable[[], tuple[Any, ...]] = tuple, seconds: float = 3
) -> float:
    """Time the two in turn, and take the median of the ratios. Page faults make single calls vary by a tenth."""
    times: list[list[float]] = [[], []]
    while len(times[0]) < 12 or sum(map(sum, times)) < seconds:
        for own, context in zip(times, (bitsweep.invariant, nullcontext), strict=True):
            given = prepare()
            with context():
                start = time.perf_counter()
                call(*given)
                own.append(time.perf_counter() - start)
    return statistics.median(ours / stock for ours, stock in zip(*times, strict=True))


def _by_threads(*arguments: Any) -> Iterator[str]:
    for threads in THREADS:
        torch.set_num_threads(threads)
        yield f"{_ratio(*arguments):.2f}"


def _tokens(batch: int, length: int) -> Any:
    return torch.randint(1000, 2000, (batch, length))


def _decoding(model: Any, batch: int) -> Iterator[str]:
    cache, token = model(_tokens(batch, 128), logits_to_keep=1).past_key_values, _tokens(batch, 1)
    return _by_threads(
        lambda own: [model(token, past_key_values=own) for _ in range(4)], lambda: (copy.deepcopy(cache),)
    )


def _models() -> Iterator[list[str]]:
    encoder = AutoModel.from_pretrained(ENCODER)
    for shape in (1, 16), (8, 64), (1, 512):
        yield [
            "all-MiniLM-L6-v2",
            "{} × {} tokens".format(*shape),
            *_by_threads(functools.partial(encoder, _tokens(*shape))),
        ]
    for name, dtype in (*((name, "float32") for name in DECODERS), (DECODERS[1], "bfloat16")):
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        label = name.partition("/")[2].removesuffix("-Instruct") + ", bfloat16" * (dtype == "bfloat16")
        for length in (32, 256)[: 2 if dtype == "float32" else 1]:
            prefill = functools.partial(model, _tokens(1, length), logits_to_keep=1)
            yield [label, f"prefill of {length} tokens", *_by_threads(prefill)]
        for batch in (1, 8)[: 2 if dtype == "float32" else 1]:
            yield [label, f"decode, batch {batch}", *_decoding(model, batch)]
    resnet = ResNetModel(ResNetConfig()).eval()
    for batch in (1, 8):
        yield [
            "ResNet-50",
            f"batch {batch}",
            *_by_threads(functools.partial(resnet, torch.randn(batch, 3, 224, 224))),
        ]


def _products() -> Iterator[list[str]]:
    for inputs, outputs, is_linear in LAYERS:
        shape = (outputs, inputs) if is_linear else (inputs, outputs)
        stored = [
            torch.nn.Parameter(torch.randn(shape)) for _ in range(WEIGHT_BYTES // (4 * inputs * outputs))
        ]
        weights = [each.T if is_linear else each for each in stored]
        for threads in THREADS:
            torch.set_num_threads(threads)
            ratios = []
            for rows in ROWS:
                x, some = torch.randn(rows, inputs), weights[: -(-len(weights) * 32 // max(rows, 32))]
                ratios.append(_ratio(lambda: [(x @ each).shape for each in some], seconds=0.6))  # noqa: B023
            name = f"{inputs} → {outputs}" + ", as in GPT-2" * (not is_linear)
            yield [name, str(threads), *(f"{ratio:.2f}" for ratio in ratios)]


def _errors() -> Iterator[list[str]]:
    calls: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
        **{
            f"product, {rows} × {terms:,}": (F.linear, [(rows, terms), (256, terms)])
            for rows, terms in ((1, 576), (64, 576), (64, 4096), (64, 28672), (64, 131072))
        },
        "convolution": (F.conv2d, [(2, 128, 28, 28), (64, 128, 3, 3)]),
        "attention, 1,024 keys": (F.scaled_dot_product_attention, [(1, 4, 1024, 64)] * 3),
        "softmax": (lambda x: x.softmax(-1), [(64, 4096)]),
        "layer norm": (lambda x: F.layer_norm(x, (768,)), [(64, 768)]),
        "GELU": (F.gelu, [(10**6,)]),
    }
    for name, (function, shapes) in calls.items():
        ratios = []
        for dtype in (torch.float32, torch.bfloat16, torch.float16):
            inputs = [torch.randn(shape).to(dtype) for shape in shapes]
            exact = function(*(x.double() for x in inputs))
            with bitsweep.invariant():
                ours = function(*inputs)
            ratios.append(f"{(ours - exact).norm() / (function(*inputs) - exact).norm():.2f}")
        yield [name, *ratios]


def run() -> str:
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    warnings.simplefilter("ignore", FutureWarning)
    torch.manual_seed(0)
    entering, building = map(float, timed([sys.executable, "-c", FIRST_USE])[1].split())
    with torch.no_grad():
        return "\n\n".join(
            [
                f"Entering first takes {entering:.2f} s, and building SmolLM2's kernels in its first call {building:.2f} s.",
                table(["Time over stock torch's", "", "1 thread", "2 threads"], _models()),
                table(["Time over MKL's", "Threads", *(f"{rows:,}" for rows in ROWS)], _products()),
                table(["Error over stock torch's", "float32", "bfloat16", "float16"], _errors()),
            ]
        )
