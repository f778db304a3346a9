"""A script's tensors: their values on the host, and their names in its models."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from bitsweep.core import trees
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.interop.adapter import Host

# What DistributedDataParallel, torch.compile and FSDP put before a model's own names.
_WRAPPERS = re.compile(r"^(module(\.|$))|(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)(\.|$)")
_ALIASED = (torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.uint8)


def dense(x: Any) -> Any:
    """Give the plain tensor that holds this process's part of a value; None if there is none."""
    if not isinstance(x, torch.Tensor):
        return None
    x = x.to_local() if hasattr(x, "to_local") else x
    x = x.to_dense() if x.is_sparse else x
    return x if is_plain(x) else None


def is_plain(x: Any) -> bool:
    """Tell whether a tensor's values lie in memory of its own. Under vmap they do not, and FSDP frees a weight's."""
    if not isinstance(x, torch.Tensor) or x.is_meta or is_opaque(x):
        return False
    try:
        return bool(x.untyped_storage().nbytes() or not x.numel())
    except RuntimeError:
        return False


def is_opaque(x: Any) -> bool:
    """Tell whether a tensor keeps its values where a trace cannot read them. A subclass computes unseen, too."""
    if not isinstance(x, torch.Tensor):
        return False
    is_subclass = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return bool(is_subclass or x.is_quantized or x.is_nested or x.layout != torch.strided)


def on_host(x: Any) -> Host:
    # Memory that NumPy has seen can never be resized, which FSDP does. So NumPy is shown an alias.
    is_shared = x.is_cpu and not (x.is_conj() or x.is_neg()) and x.dtype in _ALIASED
    data, dtype = tensor_to_host(torch.from_dlpack(x.detach()) if is_shared else x)
    return np.asarray(data, order="C"), dtype


def returned(result: Any) -> list[tuple[str, Any]]:
    """List the tensors in a module's result by their paths or, if it is an object such as a distribution, in that."""
    attributes = dict(sorted(getattr(result, "__dict__", {}).items()))
    return list(_within(result, "output")) or list(_within(attributes, "output"))


def _within(result: Any, path: str) -> Iterator[tuple[str, Any]]:
    if (tensor := dense(result)) is not None:
        yield path, tensor
    for key, entry in (trees.children(result) or {}).items():
        yield from _within(entry, f"{path}.{key}")


class Names:
    """The paths of modules and weights, by id, in the largest model that holds each."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        """Without `modules`, look through every object: a model may have been copied or unpickled, unseen by any hook."""
        if modules is None:
            modules = [x for x in gc.get_objects() if issubclass(type(x), torch.nn.Module)]
        whole = [module for module in modules if "_modules" in vars(module)]
        inner = {id(child) for module in whole for child in module.children()}
        models = [list(module.named_modules()) for module in whole if id(module) not in inner]
        self.modules: dict[int, str] = {}
        self.weights: dict[int, str] = {}
        # By a weight's id: the module that holds it.
        self.owners: dict[int, Any] = {}
        for layers in sorted(models, key=len):
            for wrapped_path, layer in layers:
                path = _WRAPPERS.sub("", wrapped_path).strip(".")
                self.modules[id(layer)] = path
                for name, weight in layer.named_parameters(recurse=False):
                    self.weights[id(weight)] = f"{path}.{name}".lstrip(".")
                    self.owners[id(weight)] = layer

    def sorted(self, weights: Iterable[Any]) -> list[tuple[str, Any]]:
        """Name some weights, and order them by name, since two scripts may list the same ones in other orders."""
        named: dict[str, Any] = {}
        for place, weight in enumerate(weights):
            name = self.weights.get(id(weight), f"weight {place:04}")
            named[f"{name} ({place})" if name in named else name] = weight
        return sorted(named.items(), key=lambda entry: entry[0])
