"""Watching how a function's Hugging Face tokenizers pad, and making them pad to one length.

A function may hold its tokenizer anywhere, or make one in each call. So it is their common class that is changed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bitsweep.protocol.explaining import Batches


def _base_class() -> Any:
    return getattr(sys.modules.get("transformers.tokenization_utils_base"), "PreTrainedTokenizerBase", None)


@contextmanager
def _padding_calls(replacement: Callable[..., Any]) -> Iterator[None]:
    """For the duration, a call that pads to its longest text goes to `replacement(original, *args, **kwargs)`."""
    base = _base_class()
    original = base.__call__

    def call(*args: Any, **kwargs: Any) -> Any:
        pads = kwargs.get("padding") in (True, "longest")
        return replacement(original, *args, **kwargs) if pads else original(*args, **kwargs)

    base.__call__ = call
    try:
        yield
    finally:
        base.__call__ = original


def batches(call: Callable[[], object]) -> Batches:
    """Make a call, if a tokenizer could be at work in it, and list the (texts, length) of each batch that one pads."""
    seen = []

    def watch(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        encoded = original(*args, **kwargs)
        if len(shape := np.shape(encoded["input_ids"])) == 2:
            seen.append((int(shape[0]), int(shape[1])))
        return encoded

    if _base_class():
        with _padding_calls(watch):
            call()
    return tuple(seen)


@contextmanager
def padding_to(length: int) -> Iterator[None]:
    def pad(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs | {"padding": "max_length", "max_length": length})

    with _padding_calls(pad):
        yield


def line(length: int) -> str:
    options = f'padding="max_length", max_length={length}, return_tensors="pt"'
    return f"batch = tokenizer(texts, {options})  # in place of padding=True"
