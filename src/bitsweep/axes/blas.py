"""BLAS libraries by name: finding one on this node, and naming one that is loaded."""

from __future__ import annotations

import glob
import os
import sys

from bitsweep.core import values
from bitsweep.workload import Unsupported

ON_CUDA = ("cublas", "cublaslt")

# Debian's package, and where distributions put the library. A bare libblas.so.3 is a link to
# whichever library is the system's choice, so it is never taken on trust.
SWAPPABLE = {
    "openblas": ("libopenblas0", ("openblas-*/libopenblas.so.0", "libopenblas.so.0")),
    "blis": ("libblis4", ("blis-*/libblas.so.3", "blis-*/libblis.so.4", "libblis.so.4")),
    "reference": ("libblas3", ("blas/libblas.so.3", "libblas.so.3")),
}
_named = values.choice("mkl", *SWAPPABLE, *ON_CUDA, netlib="reference")


def parse(text: str) -> str:
    return text if os.sep in text else _named(text)


def name_of(path: str) -> str:
    """The name of the library in a file; its real path if it is none that has a name."""
    real = os.path.realpath(path)
    tail = os.sep.join(real.split(os.sep)[-2:]).lower()
    for name in ("openblas", "blis", "mkl"):
        if name in tail:
            return name
    return "reference" if os.path.basename(real).startswith("libblas.so") else real


def locate(name: str) -> str:
    if os.sep in name:
        if not os.path.isfile(os.path.expanduser(name)):
            raise Unsupported(f"there is no BLAS library at {name}")
        return os.path.realpath(os.path.expanduser(name))
    package, patterns = SWAPPABLE[name]
    for pattern in patterns:
        for folder in ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", glob.escape(sys.prefix) + "/lib"):
            for path in sorted(glob.glob(f"{folder}/{pattern}")):
                if name_of(path) == name:
                    return os.path.realpath(path)
    raise Unsupported(f"blas={name} is not installed: apt install {package}")


def preload(name: str) -> dict[str, str | None]:
    """A preloaded library takes the BLAS calls of torch's statically linked MKL."""
    if name == "mkl" or name in ON_CUDA:
        return {}
    if sys.platform != "linux":
        raise Unsupported(
            f"blas={name} needs Linux, where a library can be preloaded in place of torch's own"
        )
    path = locate(name)
    if " " in path or ":" in path:
        raise Unsupported(f"the loader cannot preload {path}: move it to a path with no space or colon")
    return {"LD_PRELOAD": " ".join(filter(None, [path, os.environ.get("LD_PRELOAD")]))}


def same(requested: str, in_force: str) -> bool:
    return in_force == (os.path.realpath(os.path.expanduser(requested)) if os.sep in requested else requested)
