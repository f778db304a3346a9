"""The sum of n entries of one shape, at once or one axis at a time."""

from collections.abc import Sequence
from typing import Any

from bitsweep import Case, Workload, exact


def sum(case: Case, shape: Sequence[int] = (), summing: str = "at_once") -> Workload:
    def by_axis(x: Any) -> Any:
        while x.ndim:
            x = x.sum(-1)
        return x

    add = {"at_once": case.xp.sum, "by_axis": by_axis}[summing]
    return Workload(
        add, case.randn(case.max_size, *shape), compare="settings", reference=exact.sum, label="length"
    )
