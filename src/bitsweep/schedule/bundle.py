"""bitsweep's own code as a zip, for nodes and interpreters that do not have it."""

from __future__ import annotations

import functools
import importlib.util
import io
import zipfile
from pathlib import Path

from bitsweep.core import bundled

_DRIVER_ONLY = ("_bundled", "cli", "driver", "publish")


@functools.cache
def pack() -> bytes:
    """Zip the package, less what only the driver runs, and threadpoolctl under helpers/."""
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
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED, 1)
    return packed.getvalue()
