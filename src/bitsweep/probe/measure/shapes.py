"""Telling a shape that changes at some sizes, which is a finding, from a task that declares its output wrongly.

An output whose rows follow the size at none of the first few sizes has the wrong `out_dims`. One that has another
shape at each of them has a further dimension that follows the size. Both are refused early, with what to do.
"""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.method.fields import Fields, Shape, squeezed

_FIRST_SIZES = 4


class _Seen(NamedTuple):
    # Of what is compared, less its rows.
    shapes: dict[str, Shape]
    misfit: str | None


class ShapeCheck:
    def __init__(self) -> None:
        self._seen: dict[int, _Seen] = {}

    def note(self, output: Fields, size: int) -> None:
        if len(self._seen) >= _FIRST_SIZES:
            return
        compared = {name: field for name, field in output.items() if field.compare != "settings"}
        self._seen[size] = _Seen(
            {name: squeezed(f.data.shape[f.compare == "rows" :]) for name, f in compared.items()},
            next((field.misfit for field in compared.values() if field.misfit), None),
        )
        if len(self._seen) == _FIRST_SIZES:
            self.finish()

    def finish(self) -> None:
        """Raise `TaskError` if the sizes so far show a wrong declaration."""
        misfits = [seen.misfit for size, seen in self._seen.items() if size > 1]
        if misfits and all(misfits):
            raise TaskError(misfits[0])
        distinct = {tuple(seen.shapes.items()) for seen in self._seen.values()}
        if len(distinct) == len(self._seen) > 2 or self._second_dimension_is_the_size():
            (small, (first, _)), (large, (last, _)) = list(self._seen.items())[:2]
            name = next(name for name in (*last, *first) if last.get(name) != first.get(name))
            raise TaskError(
                f'what is compared of "{name}" is {first.get(name, "absent")} at size {small} and '
                f"{last.get(name, 'absent')} at size {large}, but only out_dims may follow the size: cut it to a "
                f'fixed shape, stack a list of rows into one array, or use compare={{"{name}": "ignore"}}'
            )

    def _second_dimension_is_the_size(self) -> bool:
        """Of two sizes, any change is a change at each. So a dimension must be seen to equal the size at both."""
        if len(self._seen) != 2 or any(seen.misfit for seen in self._seen.values()):
            return False
        (small, (first, _)), (large, (last, _)) = sorted(self._seen.items())
        return any(
            shape != first[name] and large in shape and (small == 1 or small in first[name])
            for name, shape in last.items()
            if name in first
        )
