"""The `case` in JAX's scripts."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = jnp

    def from_numpy(self, x: Any) -> Any:
        return jnp.asarray(x)

    def dense(self, x: Any) -> Any:
        return x
