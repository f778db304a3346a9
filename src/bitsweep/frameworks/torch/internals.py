"""The private parts of torch that bitsweep uses. tests/frameworks/test_internals.py fails when one goes."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._python_dispatch import TorchDispatchMode

# The library that holds torch's CPU kernels and, in the wheels for x86, a statically linked MKL.
CPU_LIBRARY = os.path.realpath(os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_cpu.so"))

BatchNorm = _BatchNorm
Dropout = _DropoutNd


class Mode(TorchDispatchMode):  # type: ignore[misc]
    """While it is entered, `call` runs in place of each operator."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports torch._dynamo, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class WatchingMode(Mode):
    """A mode that is entered around a whole call, which may hold compiled code."""

    def __enter__(self) -> Any:
        self._stack = ExitStack()
        self._stack.enter_context(uncompiled())
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        with self._stack:
            super().__exit__(*error)


class StandIn(torch.Tensor):  # type: ignore[misc]
    """A tensor with no memory of its own. `call` runs in place of each operator that is given one."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def like(cls, x: Any, dtype: Any) -> Any:
        made = cls._make_wrapper_subclass(cls, x.shape, strides=x.stride(), dtype=dtype, device=x.device)
        torch._C._set_throw_on_mutable_data_ptr(made)  # Native code would otherwise be handed a null pointer.
        return made

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return cls.call(func, args, kwargs or {})

    @classmethod
    def call(cls, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def is_plain(x: Any) -> bool:
    """Tell whether a tensor is just strides over its storage."""
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and not (x.is_nested or x.is_quantized or x.is_meta or x.is_conj() or x.is_neg())
    )


def uncompiled() -> AbstractContextManager[Any]:
    """Run compiled code eagerly. Code that meets a mode otherwise is marked as unfit to compile, for good."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


def arguments_of(operator: Any) -> list[Any]:
    """List an operator's declared arguments. Each has a `name`, a `type`, a `default_value` and `is_out`."""
    return list(operator._schema.arguments)


def written_arguments(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    declared = arguments_of(operator)
    given = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
    written = [given.get(each.name) for each in declared if each.alias_info and each.alias_info.is_write]
    return [x for value in written for x in (value if isinstance(value, (list, tuple)) else [value])]


def version(x: Any) -> int:
    """Count the writes to a tensor's memory that autograd knows of."""
    return 0 if x.is_inference() else int(x._version)


def convolution_backend(*args: Any) -> str:
    """Name the backend that `aten.convolution` chooses for these arguments."""
    return str(torch._C._select_conv_backend(*args).name)


def convert_tensors(module: Any, convert: Callable[[Any], Any]) -> None:
    """Replace each parameter and buffer. `Module.to` would also cast complex ones, and drop their imaginary parts."""
    module._apply(convert)


def tensor_tables(layer: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the live dicts that hold one layer's own parameters and buffers."""
    return layer._parameters, layer._buffers


def mkl_branch() -> int | None:
    """Read the code of the reproducibility branch that torch's own MKL is on; None if it does not say."""
    read = getattr(ctypes.CDLL(CPU_LIBRARY), "mkl_serv_cbwr_get", None)
    return None if read is None else int(read(-1))
