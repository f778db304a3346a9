"""What a script has in place of bitsweep. This code is not run here: script.py copies what a task uses.

So it may use only NumPy, and each other. A framework's stand_in.py subclasses `Case`, and may use its own
imports too. Annotations and docstrings are not copied.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

SIZE = None
Unsupported = RuntimeError


def Workload(fn: Any, *args: Any, kwargs: Any = (), **options: Any) -> Any:
    return fn, (*args, *dict(kwargs or ()).values())


def Steps(step: Any, state: Any) -> Any:
    return step, state


class Case:
    """Its attributes are those of the backend's `script_facts`, and `max_size`."""

    device: str
    dtype: str

    def __init__(self, **facts: Any) -> None:
        vars(self).update(facts)

    def begin(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def randn(self, *shape: int) -> Any:
        return self.place(self.drawn(self.rng.standard_normal(shape)))

    def rand(self, *shape: int) -> Any:
        return self.place(self.drawn(self.rng.random(shape)))

    def drawn(self, x: Any) -> Any:
        return x.astype("float32") if self.dtype == "keep" else x

    def once(self, load: Callable[[], Any]) -> Any:
        return load()

    def place(self, x: Any) -> Any:
        return self.from_numpy(x.astype(self.dtype) if x.dtype.kind == "f" and self.dtype != "keep" else x)

    def from_numpy(self, x: Any) -> Any:
        return x

    def to_numpy(self, x: Any) -> Any:
        return np.asarray(x)

    def dense(self, x: Any) -> Any:
        """Copy a slice into memory of its own, keeping its stride order."""
        return x.copy("K")
