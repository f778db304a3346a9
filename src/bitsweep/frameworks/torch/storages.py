"""Moving the memory behind tensors, in place. Each keeps its identity, strides and alignment, and its aliases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bitsweep.frameworks.torch import internals
from bitsweep.method import pieces
from bitsweep.probe.backend.shelf import LARGE, Shelf, give_back_freed


def _raw(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def over(storage: Any, x: Any) -> Any:
    """Make a tensor that lies in `storage` as `x` does in its own."""
    return torch.empty(0, dtype=x.dtype, device=storage.device).set_(
        storage, x.storage_offset(), x.shape, x.stride()
    )


def copy_on(shelf: Shelf, storage: Any) -> Any:
    source, copy = _raw(storage), torch.from_numpy(shelf.space(storage.nbytes(), storage.data_ptr()))
    for index in pieces.indices(source.shape, 16 * pieces.MOVED):
        copy[index] = source[index]
        shelf.release()
    return copy.untyped_storage()


def _large(xs: Sequence[Any]) -> dict[int, list[Any]]:
    """Group tensors by the address of their storage."""
    groups = defaultdict(list)
    for x in xs:
        if internals.is_plain(x) and x.untyped_storage().nbytes() >= LARGE:
            groups[x.untyped_storage().data_ptr()].append(x)
    return groups


def _move(group: list[Any], copy: Callable[[Any], Any]) -> None:
    storage = copy(group[0].untyped_storage())
    for x in group:
        with torch.inference_mode(x.is_inference()):
            x.data = over(storage, x)


def to_shelf(xs: Sequence[Any], shelf: Shelf, but: Sequence[Any]) -> None:
    staying = _large(but)
    for address, group in _large(xs).items():
        if address not in staying and not shelf.holds(address):
            _move(group, lambda storage: copy_on(shelf, storage))
            give_back_freed()


def from_shelf(xs: Sequence[Any], shelf: Shelf, device: str) -> None:
    for address, group in _large(xs).items():
        if shelf.holds(address):
            _move(group, lambda storage: _raw(storage).to(device, copy=True).untyped_storage())
            shelf.release()
