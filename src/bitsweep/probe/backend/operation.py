"""One call that can be repeated on other values: an operator, or a whole workload."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.interop.adapter import Host
from bitsweep.method.fields import Array
from bitsweep.probe.backend.arrays import Arrays

# The index of one value in an array.
Element = tuple[int, ...]


class Operation:
    """`operands` are the float arrays among the arguments, on the host. Change them through `write`."""

    def __init__(
        self,
        arrays: Arrays,
        fn: Callable[..., Any],
        arguments: Sequence[Any],
        read: Callable[[Any], Array],
        is_fixed: bool = False,
        named: Mapping[str, Any] | None = None,
    ) -> None:
        """`read` picks the array of interest from a result. If it `is_fixed`, it is too large to take other values.

        `named` holds the arguments again, by the operator's names for them.
        """
        self.is_fixed = is_fixed
        self._arrays, self._fn, self._read = arrays, fn, read
        self._arguments = list(arguments)
        given = trees.reachable(self._arguments, arrays.holds_values)
        self.shapes = tuple(tuple(x.shape) for x in given)
        names = {
            id(x): name
            for name, value in (named or {}).items()
            for x in trees.reachable(value, arrays.holds_values)
        }
        self.names = tuple(names.get(id(x), "") for x in given) if names else ()
        self.operands: list[Array] = []
        self.dtypes: set[str] = set()
        # The arrays whose host copy is not their own memory, by operand.
        self._remote: dict[int, Any] = {}
        self._changed: set[int] = set()
        for x in () if is_fixed else given:
            data, dtype = self._host(x)
            if data.dtype.kind == "f" and data.size and data.flags.writeable:
                if not np.may_share_memory(data, self._host(x)[0]):
                    self._remote[len(self.operands)] = x
                self.operands.append(data)
                self.dtypes.add(dtype)

    def _host(self, x: Any) -> Host:
        host = self._arrays.host(x)
        assert host is not None
        return host

    def write(self, operand: int, index: Any, values: Any) -> None:
        self.operands[operand][index] = values
        if operand in self._remote:
            self._changed.add(operand)

    def call(self) -> Any:
        while self._changed:
            self._upload(self._changed.pop())
        return self._fn(*self._arguments)

    def _upload(self, operand: int) -> None:
        old = self._remote[operand]
        new = self._remote[operand] = self._arrays.overwritten(old, self.operands[operand])
        self._arguments = trees.apply(lambda x: new if x is old else x, self._arguments)

    def output(self) -> Array:
        return self._read(self.call())
