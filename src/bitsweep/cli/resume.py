"""`bitsweep resume`."""

from __future__ import annotations

from bitsweep.cli import options
from bitsweep.store import folders


def command(folder: options.Folder = None, as_json: options.Json = False) -> None:
    """Finish an interrupted sweep."""
    from bitsweep.cli import driving

    driving.drive(folders.find(folder), driving.finish, as_json=as_json)
