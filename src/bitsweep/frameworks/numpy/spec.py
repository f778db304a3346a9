"""NumPy's declaration, and its controls for the shared axes."""

from __future__ import annotations

import os
from dataclasses import replace

from bitsweep.axes import blas, common
from bitsweep.axes.declaration import Control
from bitsweep.axes.frameworks import Framework


def _thread_statements(count: int, device: str) -> list[str]:
    # A BLAS caps OMP_NUM_THREADS at the number of cores, and this call does not.
    above_cores = count > (os.cpu_count() or 1)
    return [f"import threadpoolctl; threadpoolctl.threadpool_limits({count})"] if above_cores else []


FRAMEWORK = Framework(
    name="numpy",
    aliases=("np",),
    rank=1,
    module="numpy",
    install="pip install numpy",
    imported_as="np",
    devices={"cpu": "cpu", "cuda": "cpu", "gpu": "cpu"},
    backend="bitsweep.frameworks.numpy.backend:NumpyBackend",
    stand_in="bitsweep.frameworks.numpy.stand_in:Case",
    adapter="bitsweep.interop.adapter:Adapter",
    controls={
        **common.ARRANGEMENT,
        "threads": replace(common.THREADS, statements=_thread_statements),
        "blas": Control(
            read=lambda backend: backend.blas(),
            holds=blas.same,
            advice="NumPy's BLAS is fixed when it is built: sweep python= over environments with other builds",
            can_change=lambda effective: False,
        ),
    },
    distributions=("numpy",),
    variables=("NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"),
)
