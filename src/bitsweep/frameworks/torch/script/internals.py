"""The private parts of torch that watching a script uses. tests/frameworks/test_internals.py fails when one goes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils.data.dataloader import _BaseDataLoaderIter

from bitsweep.probe.command.startup import AfterImport

# The function that every backward pass is started through.
RUNS_BACKWARD = "_engine_run_backward"
_GRAPHS = "torch._inductor.output_code"


class ScriptMode(TorchDispatchMode):  # type: ignore[misc]
    """`call` runs in place of each operator. torch.compile goes on compiling, and never compiles `call`."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def unwatched() -> AbstractContextManager[Any]:
    modes: AbstractContextManager[Any] = _disable_current_modes()
    return modes


def never_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep torch.compile out of a function. Unlike the public form, it imports dynamo only when it is called."""
    wrapped: Callable[..., Any] = torch._disable_dynamo(functools.partial(function))  # It sets an attribute.
    return wrapped


def is_operator(operator: Any) -> bool:
    return isinstance(operator, torch._ops.OpOverload)


def is_sharded(weight: Any) -> bool:
    """Tell whether a weight is a DTensor, or a part of one that the older FSDP has flattened."""
    return any(hasattr(weight, mark) for mark in ("to_local", "_is_flat_param", "_fsdp_flattened"))


def memory_of(x: Any) -> Any:
    """Name a tensor's memory. The name is never given to other memory, and keeps no values alive."""
    return StorageWeakRef(x.untyped_storage())


def last_node_number() -> int:
    """Give the number of the autograd node that was made last. An operator's node is made before it runs."""
    return int(torch.autograd._get_sequence_nr()) - 1


def running_node() -> tuple[int, Any] | None:
    """In a backward pass: the number of the node that runs, and the weight whose gradient it adds up, if it does."""
    if node := torch._C._current_autograd_node():
        return int(node._sequence_nr()), getattr(node, "variable", None)
    return (-1, None) if torch._C._current_graph_task_id() != -1 else None


def around_compiled_graphs(around: Callable[[Callable[[], Any], list[Any]], Any]) -> None:
    """Have `around(run, inputs)` stand for each call of a graph that Inductor has compiled."""

    def patch() -> None:
        graph = sys.modules[_GRAPHS].CompiledFxGraph
        call = graph.__call__
        graph.__call__ = lambda self, inputs: around(lambda: call(self, inputs), list(inputs))

    if _GRAPHS in sys.modules:
        patch()
    else:
        sys.meta_path.insert(0, AfterImport(_GRAPHS, patch))  # type: ignore[arg-type]


def on_each_batch(note: Callable[[Any, bool], None]) -> None:
    """Have `note` told the indices of each batch that a DataLoader asks for, and whether workers will load it."""
    next_index = _BaseDataLoaderIter._next_index

    def noting(self: Any) -> Any:
        indices = next_index(self)
        note(indices, self._num_workers > 0)
        return indices

    _BaseDataLoaderIter._next_index = noting
