"""From sampled addresses to the names of the native kernels that hold them.

A short call spends most of its time outside its kernel: in the interpreter, the dispatcher and the allocator.
So those samples are set aside by library and by name, and of the rest a function is named only if it takes a
clear share. Routines that only pack or copy operands come last, since they run on both sides of most thresholds.
"""

from __future__ import annotations

import bisect
import ctypes
import functools
import os
import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from bitsweep.method.fields import Array
from bitsweep.probe.backend import sampler
from bitsweep.probe.backend.native import SymbolInfo
from bitsweep.protocol.explaining import Kernel
from bitsweep.protocol.reasons import NoFinding, because

_ELF64_SYMBOL = np.dtype(
    [("name", "u4"), ("info", "u1"), ("other", "u1"), ("section", "u2"), ("start", "u8"), ("size", "u8")]
)
_FUNCTION = 2
# Assembly often declares neither a type nor a size. Such a routine reaches to the next symbol.
_GLOBAL_WITHOUT_TYPE = 0x10

# The interpreter, the allocator, the dispatcher and waiting threads: a short call spends most time there.
_IDLE_LIBRARY = re.compile(r"python|^lib(c|stdc\+\+|c10|gomp|iomp5|omp|pthread|gcc_s|ffi)\b|^ld-|vdso")
_IDLE_SYMBOL = re.compile(
    r"^(c10|std|torch|pybind11|at::(_ops|impl|detail|internal))::|^at::Tensor|^at::\w+$|^mkl_serv_|^_?Py"
    r"|alloc|^blas_memory|^exec_blas"
)
# Names that are a kernel's, and not those of routines that arrange its operands or pass the call on.
_COMPUTES = re.compile(r"gemm|gemv|syrk|dot|ker(nel)?|_sum|bmm|attention|::(AVX\d+|DEFAULT)::", re.IGNORECASE)
_ARRANGES = re.compile(
    r"copy|pack|reorder|_beta|scal(e|_|$)|fill|^cblas_|::meta::|structured_|cat_", re.IGNORECASE
)
# Such a name needs this share of the samples outside the above. Any other needs a share of all samples.
_SHARE, _SHARE_OF_ALL, _LEAST = 0.05, 0.2, 5
# In place of a library's name, for code that was generated at run time.
_NO_LIBRARY = ""


@functools.cache
def _functions(path: str) -> tuple[Array, int] | None:
    """Read a library's functions by address, and where their names start in the file."""
    try:
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile
    except ImportError:
        return None
    try:
        with open(path, "rb") as file:
            elf = ELFFile(file)
            table = elf.get_section_by_name(".symtab")
            if table is None or elf.elfclass != 64:
                return None
            # pyelftools would take many seconds to parse torch's symbols one by one.
            entries = np.frombuffer(table.data(), _ELF64_SYMBOL)
            code = (entries["info"] & 15 == _FUNCTION) | (entries["info"] == _GLOBAL_WITHOUT_TYPE)
            entries = entries[code & (entries["start"] > 0)]
            return entries[np.lexsort((entries["size"], entries["start"]))], table.stringtable["sh_offset"]
    except (OSError, ELFError):
        return None


@functools.cache
def _name_at(path: str, offset: int) -> str:
    with open(path, "rb") as file:
        file.seek(offset)
        return _readable(file.read(4096).partition(b"\0")[0])


@functools.cache
def _readable(symbol: bytes) -> str:
    """Demangle a C++ name, without its return type, template arguments and parameters."""
    if not symbol.startswith(b"_Z"):
        return symbol.decode()
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text = (demangle(symbol, None, None, ctypes.byref(ctypes.c_int())) or symbol).decode()
    text = text.replace("(anonymous namespace)::", "")
    # A loop's body is a lambda, whose kernel is named only inside the template arguments of its caller.
    if owner := re.search(r"at::native::[\w:]+(?=(<[^()]*>)?\([^{]*\)::\{lambda)", text):
        return owner[0]
    while (bare := re.sub(r"<[^<>]*>", "", text)) != text:
        text = bare
    return str(text.partition("(")[0].split()[-1])


@functools.cache
def _resolve(address: int) -> tuple[str, str | None]:
    """Find the library and the function at an address."""
    info = SymbolInfo()
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(info)):
        return _NO_LIBRARY, None
    path = os.fsdecode(info.file)
    library = os.path.basename(path)
    if info.name:
        return library, _readable(info.name)
    if table := _functions(path):
        entries, names = table
        offset = address - info.base
        entry = entries[bisect.bisect(entries["start"], offset) - 1]
        if entry["start"] <= offset and (offset < entry["start"] + entry["size"] or not entry["size"]):
            return library, _name_at(path, names + int(entry["name"]))
    return library, None


def sampled(call: Callable[[], object]) -> Kernel:
    """Name the native functions in which `call` spends its time."""
    call()
    try:
        addresses = sampler.addresses(call, 0.1)
        kernel = _busiest(addresses)
        # A short kernel, or one whose thread waits for others, needs longer.
        if kernel.reason and kernel.reason.kind == "nothing_stands_out":
            kernel = _busiest(addresses + sampler.addresses(call, 0.3))
    except NoFinding as refusal:
        return Kernel(reason=refusal.reason)
    return kernel


def _busiest(addresses: Counter[int]) -> Kernel:
    counts: Counter[tuple[str, str | None]] = Counter()
    for address, count in addresses.items():
        library, name = _resolve(address)
        # Extension modules have "cpython" in their names, and do hold kernels.
        if not _IDLE_LIBRARY.search(library.partition(".cpython")[0]) and not _IDLE_SYMBOL.search(name or ""):
            counts[library, name] += count

    def computes(name: str | None) -> bool:
        return bool(name and _COMPUTES.search(name) and not _ARRANGES.search(name))

    least = {True: _SHARE * counts.total(), False: _SHARE_OF_ALL * addresses.total()}
    busy = [
        function
        for function, count in counts.most_common()
        if count >= max(_LEAST, least[computes(function[1])])
    ]
    busy.sort(key=lambda function: bool(_ARRANGES.search(function[1] or "")))
    seen = tuple(sorted({name for _, name in counts if name}))
    if not busy:
        return Kernel(seen=seen, reason=because("nothing_stands_out"))
    library, name = busy[0]
    if library == _NO_LIBRARY:
        return Kernel(seen=seen, reason=because("generated_code"))
    if name is None:
        return Kernel(library=library, seen=seen, reason=because("no_symbol", library=library))
    names = (name, *(other for place, other in busy[1:3] if other and place == library and computes(other)))
    return Kernel(names=names, seen=seen, library=library)
