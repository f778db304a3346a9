"""bitsweep's own code as a zip, for nodes and interpreters that do not have it."""

from __future__ import annotations

import functools
import importlib.util
import io
import marshal
import sys
import zipfile
from importlib.machinery import SourceFileLoader
from pathlib import Path, PurePosixPath

from bitsweep.core import bundled

_DRIVER_ONLY = ("_bundled", "cli", "driver", "publish")
# Bytecode that is not checked against its source (PEP 552), since unzipping gives that a new date.
_UNCHECKED_HEADER = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


@functools.cache
def pack(compiled: bool = True) -> bytes:
    """Zip the package, less what only the driver runs, and threadpoolctl under helpers/.

    If `compiled`, it holds bytecode too, which spares each worker's first probe half a second under this Python.
    """
    files = {
        f"bitsweep/{path.relative_to(bundled.PACKAGE)}": path
        for path in sorted(bundled.PACKAGE.rglob("*"))
        if path.is_file()
        and path.suffix != ".pyc"
        and path.relative_to(bundled.PACKAGE).parts[0] not in _DRIVER_ONLY
    }
    helper = importlib.util.find_spec("threadpoolctl")
    if helper and helper.origin:
        origin = Path(helper.origin)
        parts = sorted(origin.parent.rglob("*.py")) if helper.submodule_search_locations else [origin]
        top = origin.parents[1] if helper.submodule_search_locations else origin.parent
        files |= {f"helpers/{path.relative_to(top)}": path for path in parts}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, path in files.items():
            archive.writestr(
                zipfile.ZipInfo(name),
                path.read_bytes(),
                zipfile.ZIP_STORED if compiled else zipfile.ZIP_DEFLATED,
            )
            if (
                compiled
                and path.suffix == ".py"
                and (code := SourceFileLoader(name, str(path)).get_code(name))
            ):
                cached = path.stem + f".{sys.implementation.cache_tag}.pyc"
                place = PurePosixPath(name).with_name("__pycache__") / cached
                archive.writestr(zipfile.ZipInfo(str(place)), _UNCHECKED_HEADER + marshal.dumps(code))
    return packed.getvalue()
