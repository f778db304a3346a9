"""Placing a torch module, and keeping one call's changes to it from the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from bitsweep.frameworks.torch import internals
from bitsweep.method.fields import Array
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

    def redraw(self, module: Any, draw: Callable[[tuple[int, ...]], Array]) -> None:
        """Give weights the variance 1 / fan-in, and keep scales near 1 and biases near 0."""
        for parameter in module.parameters():
            if parameter.is_floating_point() and parameter.numel():
                values = draw(tuple(parameter.shape))
                if bool((parameter == 1).all()):
                    values = 1 + 0.1 * values
                else:
                    values = values * (1 / math.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.1)
                parameter.data.copy_(torch.as_tensor(values))

    def snapshot(self, module: Any) -> Snapshot:
        return Snapshot(module)


def _to_channels_last(tensor: Any) -> Any:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats[tensor.ndim]) if tensor.ndim in formats else tensor


def _same_bits(a: Any, b: Any) -> bool:
    def raw(x: Any) -> Any:
        return x.contiguous().reshape(-1).view(torch.uint8)

    # Comparing values is quicker, but finds a NaN unequal to itself.
    return bool(torch.equal(a, b) or torch.equal(raw(a), raw(b)))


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
        self._kept = [
            _Kept(t, t.data, t.detach().clone(), t.grad if t.is_leaf else None) for t in tensors.values()
        ]
        self._trainable = [t for t in tensors.values() if t.is_leaf and t.requires_grad]

    def arrays(self) -> list[Any]:
        attributes = [
            x for layer, _ in self._training for x in vars(layer).values() if isinstance(x, torch.Tensor)
        ]
        return [*(kept.untouched for kept in self._kept), *attributes]

    def clear_gradients(self) -> None:
        for tensor in self._trainable:
            tensor.grad = None

    def dirty(self) -> bool:
        return any(_has_changed(table, entries) for table, entries in self._tables) or not all(
            _same_bits(kept.tensor.data, kept.untouched) for kept in self._kept
        )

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
            kept.storage.copy_(kept.untouched)

    @contextmanager
    def replaced(self, change: Callable[[Any], Any]) -> Iterator[None]:
        self._rebind()
        try:
            for kept in self._kept:
                changed = change(kept.untouched)
                kept.tensor.data = changed.clone() if changed is kept.untouched else changed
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
