"""A sweep's own copy of its tasks' files, so that it can go on after they have been edited, moved or deleted.

It is a zip with one entry for each file, named `<SHA-256>/<file name>`.
"""

from __future__ import annotations

import base64
import hashlib
import io
import logging
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from bitsweep.protocol.plan import Plan
from bitsweep.store import folders

FILE = "sources.zip"

logger = logging.getLogger(__name__)


def write(folder: Path, plan: Plan, files: Mapping[str, str]) -> None:
    """`files` holds each file of the plan's tasks as base64, by its SHA-256."""
    names = {
        sha: PurePosixPath(name).name for task in plan.tasks.values() for name, sha in task.files.items()
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for sha, name in names.items():
            archive.writestr(f"{sha}/{name}", base64.b64decode(files[sha]))
    folders.write_aside(folder / FILE, packed.getvalue())


def read(folder: Path) -> dict[str, bytes]:
    """Read the files by their SHA-256. There are none in a sweep of release 0.1.0, or if the zip is damaged."""
    try:
        with zipfile.ZipFile(folder / FILE) as archive:
            return {hashlib.sha256(data).hexdigest(): data for data in map(archive.read, archive.namelist())}
    except (OSError, zipfile.BadZipFile):
        logger.debug("%s has no copy of its tasks' files", folder, exc_info=True)
        return {}
