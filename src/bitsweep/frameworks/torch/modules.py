"""Placing a torch module, and keeping one call's changes to it from the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from bitsweep.frameworks.torch import distant, internals, widening
from bitsweep.method import pieces
from bitsweep.probe.backend.modules import Draw
from bitsweep.probe.backend.shelf import HEAVY, LARGE, Shelf
from bitsweep.protocol.evidence import Hint


class TorchModules:
    def __init__(self, convert: Callable[[Any, str | None], Any], channels_last: bool) -> None:
        """`convert` moves one tensor to the series' device, and to a dtype."""
        self._convert, self._channels_last = convert, channels_last

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.nn.Module)

    def parameters(self, module: Any) -> list[Any]:
        return list(module.parameters())

    def buffers(self, module: Any) -> list[Any]:
        return list(module.buffers())

    def place(self, module: Any, dtype: str | None) -> None:
        internals.convert_tensors(module, lambda x: self._convert(x, dtype))
        if self._channels_last:
            internals.convert_tensors(module, _to_channels_last)

    def redraw(self, module: Any, draw: Callable[[], Draw]) -> None:
        """Give weights the variance 1 / fan-in, and keep scales near 1 and biases near 0."""
        for parameter in module.parameters():
            if parameter.is_floating_point() and parameter.numel():
                rows, is_scale = draw(), bool((parameter == 1).all())
                fan_in = parameter[0].numel() if parameter.ndim > 1 else None
                step = max(pieces.MOVED // fan_in, 1) if fan_in else None
                for number, part in enumerate(parameter.data.split(step) if step else [parameter.data]):
                    values = rows(tuple(part.shape), number * (step or 0))
                    values = (
                        1 + 0.1 * values if is_scale else values * (1 / math.sqrt(fan_in) if fan_in else 0.1)
                    )
                    # Rounded on the host, so that every device gets the same bytes.
                    part.copy_(torch.as_tensor(values, device="cpu").to(part.dtype))

    def snapshot(self, module: Any) -> Snapshot:
        return Snapshot(module)


def _to_channels_last(tensor: Any) -> Any:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats[tensor.ndim]) if tensor.ndim in formats else tensor


def _has_changed(table: Any, entries: dict[str, Any]) -> bool:
    now = dict(table)
    return now.keys() != entries.keys() or any(now[name] is not entry for name, entry in entries.items())


class _Kept(NamedTuple):
    tensor: Any
    storage: Any
    untouched: Any
    gradient: Any


class Snapshot:
    """`ModuleState` for torch. Version counters miss writes through `.data`, so values are compared."""

    def __init__(self, module: Any) -> None:
        self.module = module
        layers = list(module.modules())
        # A frozen TorchScript module has no such flag.
        self._training = [(layer, layer.training) for layer in layers if hasattr(layer, "training")]
        self._tables = [(table, dict(table)) for layer in layers for table in internals.tensor_tables(layer)]
        tensors = {id(t): t for _, entries in self._tables for t in entries.values() if t is not None}
        self._is_heavy = sum(t.numel() * t.element_size() for t in tensors.values()) >= HEAVY
        self._shelf = Shelf()
        self._kept = [
            _Kept(t, t.data, self._spare(t), t.grad if t.is_leaf else None) for t in tensors.values()
        ]
        self._trainable = [t for t in tensors.values() if t.is_leaf and t.requires_grad]

    def _is_large(self, x: Any) -> bool:
        return self._is_heavy and internals.is_plain(x) and x.nbytes >= LARGE

    def _spare(self, x: Any) -> Any:
        """Copy a tensor. A large one goes to the shelf, and so takes no room on a GPU."""
        if not self._is_large(x):
            return x.detach().clone()
        spare = torch.from_numpy(self._shelf.space(x.nbytes)).view(x.dtype).view(x.shape)
        self._copy(spare, x.detach())
        return spare

    def _in_pieces(self, x: Any) -> Iterator[pieces.Index]:
        for index in pieces.indices(x.shape, 4 * pieces.MOVED):
            yield index
            self._shelf.release()

    def _copy(self, target: Any, source: Any) -> None:
        if not self._is_large(source):
            target.copy_(source)
        for index in self._in_pieces(source) if self._is_large(source) else ():
            target[index].copy_(source[index])

    def _is_untouched(self, kept: _Kept) -> bool:
        now, spare = kept.tensor.data, kept.untouched
        if not self._is_large(spare) or now.shape != spare.shape:
            return distant.same_bits(now, spare)
        return all(distant.same_bits(now[index], spare[index]) for index in self._in_pieces(spare))

    def arrays(self) -> list[Any]:
        attributes = [
            x for layer, _ in self._training for x in vars(layer).values() if isinstance(x, torch.Tensor)
        ]
        return [*(kept.storage for kept in self._kept), *attributes]

    def handles(self) -> list[Any]:
        return [*(kept.tensor for kept in self._kept), *self.arrays()]

    def clear_gradients(self) -> None:
        for tensor in self._trainable:
            tensor.grad = None

    def dirty(self) -> bool:
        is_rebound = any(_has_changed(table, entries) for table, entries in self._tables)
        return is_rebound or not all(map(self._is_untouched, self._kept))

    def _rebind(self) -> None:
        self.clear_gradients()
        for table, entries in self._tables:
            if _has_changed(table, entries):
                # A TorchScript module's tables are no dicts, and can only be assigned to.
                for name in dict(table).keys() - entries.keys():
                    del table[name]
                for name, entry in entries.items():
                    table[name] = entry
        for kept in self._kept:
            kept.tensor.data = kept.storage

    def restore(self) -> None:
        self._rebind()
        for kept in self._kept:
            self._copy(kept.storage, kept.untouched)

    @contextmanager
    def replaced(self, change: Callable[[Any, bool], Any]) -> Iterator[None]:
        self._rebind()
        try:
            stand_ins = {}
            for kept in self._kept:
                is_large = self._is_large(kept.storage)
                changed = change(kept.storage if is_large else kept.untouched, is_large)
                if not isinstance(changed, widening.Wide):
                    kept.tensor.data = changed.clone() if changed is kept.untouched else changed
                elif isinstance(kept.tensor, torch.nn.Parameter):
                    stand_ins[id(kept.tensor)] = torch.nn.Parameter(changed, requires_grad=False)
                else:
                    stand_ins[id(kept.tensor)] = changed
            for table, entries in self._tables if stand_ins else ():
                for name, entry in entries.items():
                    table[name] = stand_ins.get(id(entry), entry)
            yield
        finally:
            self._rebind()

    def layers(self) -> dict[str, Any]:
        return dict(self.module.named_modules())

    def hints(self) -> list[Hint]:
        hints = []
        for path, layer in self.module.named_modules():
            if isinstance(layer, internals.BatchNorm):
                if layer.running_mean is None:
                    hints.append(Hint("no_running_statistics", type(layer).__name__, path))
                elif layer.training:
                    hints.append(Hint("batch_norm_in_training", type(layer).__name__, path))
            rate = layer.p if isinstance(layer, internals.Dropout) else getattr(layer, "dropout", 0)
            if isinstance(rate, float) and rate > 0 and layer.training:
                hints.append(Hint("dropout_in_training", type(layer).__name__, path))
        return hints

    def close(self) -> None:
        if self.dirty():
            self.restore()
        self.clear_gradients()
        for kept in self._kept:
            if kept.gradient is not None:
                kept.tensor.grad = kept.gradient
        for layer, training in self._training:
            layer.training = training
