"""An output as named arrays on the host, and those as text for a JSON line."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]


class Field(NamedTuple):
    """One array of an output, in C order. Under `compare="rows"` its rows are its first dimension.

    NumPy has no bfloat16, so `data` holds those values as float32 and `dtype` keeps the true name. In an output
    that was read lazily, `data` may be a `pieces.Distant`.
    """

    data: Array
    dtype: str
    compare: str = "whole"
    # For text: the strings, of which `data` holds the checksums.
    text: Array | None = None
    # As the workload returned it, before its rows were moved or cut.
    shape: Shape | None = None
    # Release 0.1.0 did not compare it, so it has a part of its own in a stored digest.
    added: bool = False
    # Its rows should follow the size and do not. This is the error, should that be so at most sizes.
    misfit: str | None = None

    def rows(self, which: slice | Array) -> Field:
        return self._replace(data=self.data[which], text=None if self.text is None else self.text[which])


Fields = Mapping[str, Field]


def is_float(data: Array) -> bool:
    return data.dtype.kind in "fc"


def squeezed(shape: Shape) -> Shape:
    """Drop the dimensions of length 1, which a model may lose at size 1."""
    return tuple(length for length in shape if length != 1)


def shared(fields: Fields, size: int) -> dict[str, Field]:
    """Cut out the part of an output that should equal the output at the smaller `size`."""
    return {
        name: field.rows(slice(size)) if field.compare == "rows" else field
        for name, field in fields.items()
        if field.compare != "settings"
    }


def copied(fields: Fields) -> dict[str, Field]:
    return {name: field._replace(data=field.data.copy()) for name, field in fields.items()}


def on_host(fields: Fields) -> dict[str, Field]:
    """Copy an output, which may have been read lazily, into the host's memory."""
    return {name: field._replace(data=np.array(field.data, order="C")) for name, field in fields.items()}


def size_in_bytes(fields: Fields) -> int:
    return sum(field.data.nbytes for field in fields.values())


def pack(outputs: Iterable[Fields]) -> str:
    """Turn several trials' outputs into text for a JSON line."""
    trials = list(outputs)
    index = [
        [
            (name, f.dtype, f.compare, None if f.text is None else f.text.ravel().tolist(), f.shape, f.added)
            for name, f in fields.items()
        ]
        for fields in trials
    ]
    stream = io.BytesIO()
    stream.write(json.dumps(index).encode() + b"\n")
    for fields in trials:
        for field in fields.values():
            np.save(stream, field.data, allow_pickle=False)
    return base64.b64encode(stream.getvalue()).decode()


def unpack(text: str, most: int | None = None) -> list[dict[str, Field]]:
    stream = io.BytesIO(base64.b64decode(text))

    # Release 0.1.0 packed only the dtype and the comparison.
    def read(dtype: str, compare: str, strings: Any = None, shape: Any = None, added: bool = False) -> Field:
        data = np.load(stream, allow_pickle=False)
        texts = None if strings is None else np.array(strings, object).reshape(data.shape)
        return Field(data, dtype, compare, texts, None if shape is None else tuple(shape), added)

    return [{name: read(*rest) for name, *rest in fields} for fields in json.loads(stream.readline())[:most]]
