"""JAX's declaration, and its controls for the shared axes."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.axes import common
from bitsweep.axes.declaration import Control, Variables
from bitsweep.axes.frameworks import Framework
from bitsweep.core import system


def _device_variables(device: str) -> Variables:
    # Left to itself, JAX takes most of a GPU's memory as it starts.
    return {"JAX_PLATFORMS": device} | (
        {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if device == "cuda" else {}
    )


def _dtype_statements(dtype: str, device: str) -> list[str]:
    return ['jax.config.update("jax_enable_x64", True)'] if dtype == "float64" else []


def _tf32_statements(on: bool, device: str) -> list[str]:
    return [f'jax.config.update("jax_default_matmul_precision", "{"tensorfloat32" if on else "float32"}")']


FRAMEWORK = Framework(
    name="jax",
    rank=5,
    module="jax",
    install="pip install jax" if system.is_macos() else 'pip install jax (or "jax[cuda13]" for a GPU)',
    devices={"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"},
    backend="bitsweep.frameworks.jax.backend:JaxBackend",
    stand_in="bitsweep.frameworks.jax.stand_in:Case",
    adapter="bitsweep.frameworks.jax.adapter:JaxAdapter",
    controls={
        "device": Control(environment=_device_variables, read=lambda backend: backend.platform()),
        # Series of several dtypes share a probe, so the backend sets this one itself as each begins.
        "dtype": replace(common.DTYPE, statements=_dtype_statements, apply=lambda backend, dtype: None),
        # XLA sizes its pool from these, and else from the cores that the process may use.
        "threads": common.threads_with("PJRT_NPROC", "NPROC"),
        "tf32": replace(
            common.TF32,
            devices=("cuda",),
            environment=lambda on: {"NVIDIA_TF32_OVERRIDE": None},
            statements=_tf32_statements,
        ),
    },
    # It lists no distribution and no variable: nodes that have JAX would get new class ids, and their stored sweeps
    # could not be resumed. Each series records JAX's version.
)
