"""The least of tasks. `bitsweep nodes` runs it to learn whether a framework and its settings work on a node."""

from __future__ import annotations

from bitsweep.workload import Case, Workload


def ready(case: Case) -> Workload:
    x = case.randn(case.max_size, 4)
    return Workload(lambda x: x @ x.T if hasattr(x, "__matmul__") else x, x, compare="settings")
