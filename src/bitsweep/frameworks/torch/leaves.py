"""The tensors in a module's arguments or outputs, which may be in containers, or in objects such as a cache."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch

from bitsweep.core import trees
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.method.fields import Field, Fields

_DEEPEST = 8


def replaced(change: Callable[[Any], Any], node: Any, depth: int = 0) -> Any:
    """Rebuild `node` with `change` of each tensor, in a fixed order. What holds no tensor is not copied."""
    if isinstance(node, torch.Tensor):
        return change(node)
    if depth > _DEEPEST or callable(node):
        return node
    entries = trees.children(node)
    before = trees.attributes(node) if entries is None else entries
    after = {key: replaced(change, entry, depth + 1) for key, entry in before.items()}
    if all(after[key] is entry for key, entry in before.items()):
        return node
    if entries is not None:
        return trees.rebuild(node, after)
    twin = copy.copy(node)
    vars(twin).update(after)
    return twin


def tensors(node: Any) -> list[Any]:
    found = []

    def note(x: Any) -> Any:
        found.append(x)
        return x

    replaced(note, node)
    return found


def as_fields(node: Any) -> Fields:
    """Copy the tensors to the host, to be compared whole."""
    hosts = map(tensor_to_host, tensors(node))
    return {str(place): Field(data.copy(), dtype) for place, (data, dtype) in enumerate(hosts)}
