"""Reading a file that `torch.save` wrote, without running any code of the file's."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import torch

from bitsweep.core import trees
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.method.fields import Field

# Types whose `repr` is all of their value.
_PLAIN = (str, bytes, bytearray, int, float, complex, set, type(None), torch.dtype, torch.device)


def load(path: Path) -> Any:
    """Give a file's dicts and lists with a `Field` for each tensor. Raise an error if it holds other objects."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        saved = torch.load(file, map_location="cpu", weights_only=True)
        if not is_zip and file.read(1):
            raise ValueError("more was written after the first object")
        return _converted(saved)


def _converted(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        return _of_tensor(node.detach())
    if (children := trees.children(node)) is not None:
        converted = {key: _converted(child) for key, child in children.items()}
        return converted if isinstance(node, dict) else list(converted.values())
    if isinstance(node, _PLAIN):
        return node
    raise TypeError(f"a {type(node).__name__} cannot be compared")


def _of_tensor(x: torch.Tensor) -> Any:
    if x.is_nested:
        return _converted(x.unbind())
    if x.layout != torch.strided:  # Made dense, it might not fit in memory.
        x = x.to_sparse().coalesce()
        return _converted({"shape": list(x.shape), "indices": x.indices(), "values": x.values()})
    return Field(*tensor_to_host(x.dequantize() if x.is_quantized else x))
