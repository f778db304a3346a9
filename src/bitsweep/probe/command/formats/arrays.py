"""Files of arrays: NumPy's, safetensors and torch's."""

from __future__ import annotations

import json
import os
import pkgutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.method.fields import Array, Field
from bitsweep.probe.command.formats import opaque
from bitsweep.probe.command.formats.entries import Entry, OutFolder, numbers
from bitsweep.probe.command.formats.text import is_number

# The number that torch.save pickled first, before it wrote zip files.
_OLD_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_SAFETENSORS_DTYPES = {
    "BOOL": "?",
    "C64": "<c8",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_LONGEST_SAFETENSORS_HEADER = 100_000_000


def _joined(key: str, part: object) -> str:
    return f"{key}.{part}" if key else str(part)


def _of_numpy(key: str, data: Array, out: OutFolder) -> Iterator[Entry]:
    if data.dtype.names:
        for column in data.dtype.names:
            yield from _of_numpy(_joined(key, column), data[column], out)
    elif data.dtype.kind not in "biufc":
        yield out.digest_of_values(key, [data.shape, *data.ravel().tolist()])
    else:
        entry = numbers(key, data, "array")
        if data.dtype.char in "gG" and np.finfo(data.dtype).nmant == 63:
            # x86's long double fills 10 of its bytes, and the rest are whatever was in memory.
            entry.field.data.reshape(-1).view(np.uint8).reshape(-1, np.longdouble().itemsize)[:, 10:] = 0
        yield entry


def npy(path: Path, out: OutFolder) -> Iterator[Entry]:
    arrays = []
    with path.open("rb") as file:
        while file.tell() < os.fstat(file.fileno()).st_size:  # np.save can add to an open file.
            arrays.append(np.lib.format.read_array(file, allow_pickle=False))
    for index, data in enumerate(arrays):
        yield from _of_numpy(str(index) if len(arrays) > 1 else "", data, out)


def npz(path: Path, out: OutFolder) -> Iterator[Entry]:
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            key = name.removesuffix(".npy")
            with archive.open(name) as member:
                try:
                    data = np.lib.format.read_array(member, allow_pickle=False)
                except ValueError:  # One entry of objects, such as a config, should not hide the others.
                    member.seek(0)
                    yield out.digest(key, opaque.content(member, out))
                else:
                    yield from _of_numpy(key, data, out)


def _e4m3_values() -> Array:
    codes = np.arange(128)
    exponent, fraction = codes >> 3, (codes & 7) / 8
    positive = np.where(exponent, (1 + fraction) * 2.0 ** (exponent - 7), fraction / 64)
    positive[-1] = np.nan
    return np.concatenate([positive, -positive]).astype(np.float32)


def _decoded(raw: Array, dtype: str) -> tuple[Array, str | None] | None:
    """Give a safetensors entry's values and, where NumPy lacks their type, its name."""
    if dtype == "BF16":
        return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32), "bfloat16"
    if dtype == "F8_E5M2":
        return (raw.astype(np.uint16) << 8).view(np.float16).astype(np.float32), "float8_e5m2"
    if dtype == "F8_E4M3":
        return _e4m3_values()[raw], "float8_e4m3fn"
    return (raw.view(_SAFETENSORS_DTYPES[dtype]), None) if dtype in _SAFETENSORS_DTYPES else None


def safetensors(path: Path, out: OutFolder) -> Iterator[Entry]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LONGEST_SAFETENSORS_HEADER:
            raise ValueError("this is no safetensors header")
        header = json.loads(file.read(length))
        # The library writes these in another order each time.
        if metadata := header.pop("__metadata__", None):
            yield out.digest_of_values(
                "__metadata__", [text for pair in sorted(metadata.items()) for text in pair]
            )
        spans = sorted(about["data_offsets"] for about in header.values())
        edges = [0, *(edge for span in spans for edge in span), path.stat().st_size - 8 - length]
        if edges[::2] != edges[1::2] or edges != sorted(edges):
            raise ValueError("the entries do not fill the file")
        for key, about in sorted(header.items()):
            start, stop = about["data_offsets"]
            file.seek(8 + length + start)
            raw = np.fromfile(file, np.uint8, stop - start)
            if decoded := _decoded(raw, about["dtype"]):
                yield numbers(key, decoded[0].reshape(about["shape"]), "array", decoded[1])
            else:
                yield out.digest(key, [repr((about["dtype"], about["shape"])).encode(), raw.tobytes()])


def is_torch_file(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(opaque.ZIP_MAGIC):
        return b"/data.pkl" in start
    return start.startswith(b"\x80") and _OLD_TORCH_MAGIC in start[:32]


def _of_tree(key: str, node: Any, out: OutFolder) -> Iterator[Entry]:
    if isinstance(node, Field):
        yield numbers(key, node.data, "array", node.dtype)
    elif is_number(node) or (isinstance(node, (list, tuple)) and node and all(map(is_number, node))):
        yield numbers(key, np.array(node, np.float64), "text")
    elif children := trees.children(node):
        for part in sorted(children, key=str) if isinstance(node, dict) else children:
            yield from _of_tree(_joined(key, part), children[part], out)
    else:
        yield out.digest_of_values(key, sorted(node, key=repr) if isinstance(node, set) else [node])


def torch_file(path: Path, out: OutFolder) -> Iterator[Entry]:
    load = pkgutil.resolve_name("bitsweep.frameworks.torch.saved:load")
    return _of_tree("", load(path), out)
