"""The loop a user would write by hand, in a process of its own. It shares no code and no inputs with bitsweep."""

import functools
import glob
import json
import os
import subprocess
import sys

import pytest

LIBRARIES = {
    "openblas": ("/usr/lib/*/openblas-*/libopenblas.so.0", "libopenblas0"),
    "blis": ("/usr/lib/*/blis-*/libblas.so.3", "libblis4"),
    "reference": ("/usr/lib/*/blas/libblas.so.3", "libblas3"),
}


def library(name):
    pattern, package = LIBRARIES[name]
    return next(iter(glob.glob(pattern)), None) or pytest.skip(f"needs the system package {package}")


@functools.cache
def _run(mode, name, first, last, threads, dtype, blas):
    variables = {"MKL_DYNAMIC": "FALSE"} | ({"LD_PRELOAD": library(blas)} if blas else {})
    arguments = json.dumps([mode, name, first, last, threads, dtype])
    return json.loads(
        subprocess.check_output([sys.executable, __file__, arguments], env=os.environ | variables)
    )


def thresholds(name, last=64, *, threads=1, dtype="float32", blas=None):
    """Sizes at which any shared row differs from the size before, in any of many inputs."""
    return _run("thresholds", name, 1, last, threads, dtype, blas)


def differing(name, first, last, *, threads=(1, 2), dtype="float32"):
    """Sizes at which two thread counts disagree, in any of many inputs."""
    a, b = (_run("bytes", name, first, last, count, dtype, None) for count in threads)
    return [size for size, x, y in zip(range(first, last + 1), a, b, strict=True) if x != y]


def _cases(torch, numpy, last, dtype):
    def r(*shape):
        x = torch.randn(*shape, dtype=getattr(torch, dtype))
        # Rounding to bfloat16 hides a change of order, unless the large terms cancel.
        return torch.where(torch.rand(*shape) < 0.5, x.sign(), x * 2**-18) if dtype == "bfloat16" else x

    def linear(inputs, outputs):
        x, w, b = r(last, inputs), r(outputs, inputs), r(outputs)
        return lambda n: torch.nn.functional.linear(x[:n].clone(), w, b)

    def bmm():
        x, y = r(3, last, 6), r(3, 10, 6).transpose(1, 2)
        return lambda n: torch.bmm(x[:, :n].contiguous(), y).transpose(0, 1)

    def conv2d():
        x, w, b = r(last, 8, 8, 8), r(16, 8, 3, 3), r(16)
        return lambda n: torch.nn.functional.conv2d(x[:n].clone(), w, b)

    def on(function, *width):
        x = r(last, *width)
        return lambda n: function(x[:n].clone())

    def numpy_dot():
        x, y = (torch.rand(last, dtype=torch.float64).numpy() for _ in range(2))
        return lambda n: torch.tensor(numpy.dot(x[:n], y[:n]))

    return {
        "linear": lambda: linear(128, 256),
        "linear384": lambda: linear(384, 384),
        "bmm": bmm,
        "conv2d": conv2d,
        "sigmoid": lambda: on(torch.sigmoid, 1),
        "softmax": lambda: on(lambda x: x.softmax(-1), 256),
        "layer_norm": lambda: on(lambda x: torch.nn.functional.layer_norm(x, (256,)), 256),
        "sum": lambda: on(torch.sum),
        "numpy_dot": numpy_dot,
    }


def _main(mode, name, first, last, threads, dtype):
    import hashlib

    import numpy
    import threadpoolctl
    import torch

    threadpoolctl.threadpool_limits(threads)
    torch.set_num_threads(threads)
    torch.manual_seed(1234)
    trials = [
        _cases(torch, numpy, last, dtype)[name]() for _ in range(64 if name in ("sum", "numpy_dot") else 16)
    ]

    def raw(x):
        return x.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()

    if mode == "bytes":
        return [
            hashlib.sha1(b"".join(raw(run(n)) for run in trials)).hexdigest() for n in range(first, last + 1)
        ]
    return [n for n in range(2, last + 1) if any(raw(run(n)[: n - 1]) != raw(run(n - 1)) for run in trials)]


if __name__ == "__main__":
    print(json.dumps(_main(*json.loads(sys.argv[1]))))
