"""A workload's arguments at each size: dense, aligned copies that keep stride order and aliasing.

Libraries choose their kernels by strides and addresses, so a plain slice `x[:n]` would measure those as well as
the size. Each argument is therefore taken apart once, into a source (its values, with dimensions in their order
in memory) and a view (the permutation that gives the argument back). At each size the sources are copied, and
the views and containers rebuilt around the copies. Two arguments on the same memory, as `x` and `x.T`, share a
source, and so still alias.
"""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.core.errors import TaskError
from bitsweep.probe.backend.arrays import ALIGNMENT, Arrays, HostArrays
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.shelf import Shelf
from bitsweep.probe.target import modules
from bitsweep.workload import SIZE, Workload

logger = logging.getLogger(__name__)

# Builds one argument from the size and from the views of this call's copies.
Builder = Callable[[int, list[Any]], Any]
Order = tuple[int, ...]

_HOST = HostArrays()
_PLAIN = (int, float, complex, str, bytes, np.generic)


@dataclass(frozen=True)
class Source:
    """The untouched values behind one or more arguments, with dimensions in their order in memory."""

    arrays: Arrays
    array: Any
    axis: int | None
    # It was made for calls that do not write to it, and is too large to copy for them.
    is_lent: bool = False


@dataclass(frozen=True)
class _View:
    source: int
    order: Order | None
    needs_gradient: bool


def _stride_order(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """List the dimensions, outermost first. Those of length 1 or stride 0 say nothing, and keep their places."""
    telling = [d for d in range(len(shape)) if shape[d] > 1 and strides[d]]
    by_stride = iter(sorted(telling, key=lambda d: -abs(strides[d])))
    return tuple(next(by_stride) if d in telling else d for d in range(len(shape)))


def _layout_order(layout: str | None, rank: int) -> Order | None:
    """Give the order that a layout asks for; None where it does not apply."""
    if layout == "channels_last" and rank in (4, 5):
        return (0, *range(2, rank), 1)
    if layout == "transposed" and rank > 1:
        return (*range(rank - 2), rank - 1, rank - 2)
    return tuple(range(rank)) if layout == "contiguous" else None


class Arguments:
    """They are built as one list, in which those that are passed by keyword come last."""

    def __init__(self, backend: Backend, workload: Workload, max_size: int, place: bool):
        """With `place`, arrays move to the series' framework, device and dtype; without, they stay as given."""
        self.sources: list[Source] = []
        # The arrays as the workload sees them at the largest size, and other values that it is given.
        self.given: list[Any] = []
        self.follow_size = False
        self.only_arrays_follow = True
        self._backend = backend
        self._max_size = max_size
        self._place = place
        self._offset = backend.settings.get("offset", 0)
        self._views: list[_View] = []
        self._unsliced: list[Any] = []
        self._known: dict[Any, int] = {}
        self._keywords = list(workload.kwargs)
        named = dict(enumerate(workload.args, 1)) | workload.kwargs
        self._builders = [
            self._builder(arg, dim, f"argument {name}")
            for (name, arg), dim in zip(named.items(), workload.in_dims, strict=True)
        ]
        self._whole: dict[int, Any] = {}

    def at(self, size: int, shelf: Shelf | None = None) -> list[Any]:
        """Build the arguments. Sliced ones are new copies. Whole ones are copied once, and again after `restore`.

        What is read from `shelf` is released as it is copied, so that the two are not in memory together.
        """
        copies = []
        for index, source in enumerate(self.sources):
            fresh = source.array if source.is_lent else self._whole.get(index)
            if fresh is None:
                fresh = source.arrays.copy(source.array, source.axis, size, self._offset)
                if source.axis is None:
                    self._whole[index] = fresh
                    if shelf and shelf.holds(source.arrays.memory(source.array)[0]):
                        shelf.release()
            copies.append(fresh)
        views = []
        for view in self._views:
            x, arrays = copies[view.source], self.sources[view.source].arrays
            x = x if view.order is None else arrays.transpose(x, view.order)
            views.append(arrays.with_gradient(x) if view.needs_gradient else x)
        return [build(size, views) for build in self._builders]

    def split(self, values: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Part a list of the arguments into the positional ones and those passed by keyword."""
        if not self._keywords:
            return values, {}
        count = len(values) - len(self._keywords)
        return values[:count], dict(zip(self._keywords, values[count:], strict=True))

    def dirty(self, shelf: Shelf) -> bool:
        """Tell whether a call has written to an argument that is passed whole."""
        for index, used in self._whole.items():
            source = self.sources[index]
            if not source.arrays.same_bits(used, source.array):
                return True
            shelf.release()
        return False

    def unsliced(self) -> list[Any]:
        """List every array that is known to refer to the memory of an argument that is passed whole."""
        return [*self._unsliced, *self._whole.values()]

    def shelve_copies(self, shelf: Shelf) -> None:
        for index in self._whole:
            self._whole[index] = self.sources[index].arrays.shelved(self._whole[index], shelf)

    def sliced_bytes(self) -> int:
        sliced = [source for source in self.sources if source.axis is not None]
        return sum(
            math.prod(s.array.shape) * s.arrays.to_host(s.arrays.copy(s.array, s.axis, 1))[0].itemsize
            for s in sliced
        )

    def restore(self) -> None:
        self._whole = {}

    def mapped(self, change: Callable[[Source], Any], lend: bool = False) -> Arguments:
        """Make the same arguments, with other values behind them. With `lend`, new whole ones are not copied again."""

        def changed(source: Source) -> Source:
            x = change(source)
            if not lend or x is source.array or source.axis is not None or self._offset:
                return replace(source, array=x)
            return replace(source, array=source.arrays.dense(x), is_lent=True)

        twin = copy.copy(self)
        twin.sources = list(map(changed, self.sources))
        twin.restore()
        return twin

    def arrangement(self) -> dict[str, Any]:
        """Read layout and offset back from real copies."""
        layout, backend = self._backend.settings.get("layout"), self._backend
        if layout is None and "offset" not in backend.settings:
            return {}
        layouts, offsets = set(), set()
        for x in trees.reachable(self.at(self._max_size), backend.is_array):
            address, strides = backend.memory(x)
            if (order := _layout_order(layout, len(strides))) is not None:
                steps = [strides[d] for d in order if x.shape[d] > 1]
                layouts.add(layout if steps == sorted(steps, reverse=True) else "another")
            shifted = (address - self._offset * x.itemsize) % ALIGNMENT == 0
            offsets.add(self._offset if shifted else address % ALIGNMENT // x.itemsize)
        return {
            "layout": layouts.pop() if len(layouts) == 1 else "as given",
            "offset": offsets.pop() if len(offsets) == 1 else "as given",
        }

    def _builder(self, node: Any, dim: Any, where: str) -> Builder:
        if node is SIZE:
            self.follow_size, self.only_arrays_follow = True, False
            return lambda size, views: size
        if self._backend.holds_values(node):
            index = self._add_array(node, dim, where)
            return lambda size, views: views[index]
        if modules.is_module(self._backend, node):
            module = modules.place(self._backend, node) if self._place else node
            self.given.append(module)
            return lambda size, views: module
        if dim is not None and self._is_batch_of_values(node):
            self._check_length(len(node), 0, where)
            self.follow_size, self.only_arrays_follow = True, False
            self.given.append(repr(list(node)))
            return lambda size, views: copy.copy(node[:size])
        entries = trees.children(node)
        if entries is not None:
            dims = self._spread(dim, entries, where)
            parts = {
                key: self._builder(entry, dims[key], f"{where}[{key!r}]") for key, entry in entries.items()
            }
            return lambda size, views: trees.rebuild(
                node, {key: part(size, views) for key, part in parts.items()}
            )
        if node is None or isinstance(node, _PLAIN):
            self.given.append(repr(node.item() if isinstance(node, np.generic) else node))
        elif not callable(node):
            try:
                copy.deepcopy(node)
            except Exception:  # A handle, such as a queue or a file, has no copy and is passed as it is.
                logger.debug("a %s cannot be copied", type(node).__name__, exc_info=True)
                return lambda size, views: node
            return lambda size, views: copy.deepcopy(node)
        return lambda size, views: node

    @staticmethod
    def _is_batch_of_values(node: Any) -> bool:
        """Tell a batch, such as a list of sentences or numbers, from a container, such as a list of arrays."""
        if isinstance(node, np.ndarray):
            return node.ndim > 0
        return isinstance(node, list) and bool(node) and all(isinstance(item, _PLAIN) for item in node)

    @staticmethod
    def _spread(dim: Any, entries: dict[Any, Any], where: str) -> dict[Any, Any]:
        if isinstance(dim, Mapping) and dim.keys() == entries.keys():
            return dict(dim)
        if isinstance(dim, (tuple, list)) and len(dim) == len(entries):
            return dict(zip(entries, dim, strict=True))
        if isinstance(dim, (Mapping, tuple, list)):
            raise TaskError(f"in_dims for {where} must be one value, or have its entries {list(entries)}")
        return dict.fromkeys(entries, dim)

    def _check_length(self, length: int, dim: int, where: str) -> None:
        if length < self._max_size:
            raise TaskError(
                f"{where} has {length} entries along dimension {dim}, and the largest size is {self._max_size}: "
                "give it that many (case.max_size), lower the sizes, or set its in_dims to the batch "
                "dimension, or to None to pass it whole"
            )

    def _add_array(self, leaf: Any, dim: Any, where: str) -> int:
        original, rank = leaf, len(leaf.shape)
        holder: Arrays = self._backend if self._backend.is_array(leaf) else _HOST
        if not holder.is_array(leaf):
            leaf = _HOST.place(leaf, None)
        if dim is not None and rank:
            if not isinstance(dim, int) or not -rank <= dim < rank:
                raise TaskError(f"in_dims is {dim!r} for {where}, whose shape is {tuple(leaf.shape)}")
            self._check_length(leaf.shape[dim], dim, where)
            self.follow_size = True
        address, strides = holder.memory(leaf)
        order = _layout_order(self._backend.settings.get("layout"), rank) or _stride_order(
            leaf.shape, strides
        )
        axis = order.index(dim % rank) if dim is not None and rank else None
        unmoved = order == tuple(range(rank))
        # Arguments that are the same memory, seen in any order of dimensions, share one copy.
        key = (address, str(getattr(leaf, "dtype", "")), axis, *((leaf.shape[d], strides[d]) for d in order))
        if key not in self._known:
            self._known[key] = len(self.sources)
            base = leaf if unmoved else holder.transpose(leaf, order)
            owner = self._backend if self._place else holder
            self._backend.note_cast("inputs", [base] if self._place else [])
            self.sources.append(
                Source(owner, owner.place(base, self._backend.cast_to) if self._place else base, axis)
            )
        source = self.sources[self._known[key]]
        back = None if unmoved else tuple(order.index(d) for d in range(rank))
        if (key, back) not in self._known:
            self._known[key, back] = len(self._views)
            self._views.append(_View(self._known[key], back, self._backend.needs_gradient(original)))
            self.given.append(source.array if back is None else source.arrays.transpose(source.array, back))
            self._unsliced += [source.array, self.given[-1]] if axis is None else []
        self._unsliced += [original] if axis is None else []
        return self._known[key, back]
