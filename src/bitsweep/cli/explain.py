"""`bitsweep explain`: add the cause of each threshold and crossing."""

from __future__ import annotations

from bitsweep.cli import options
from bitsweep.store import folders


def command(
    folder: options.Folder = None, as_json: options.Json = False, verbose: options.Verbose = False
) -> None:
    """Add the cause of each threshold and crossing: operator, kernel, order of adding, and a script."""
    folder = folders.find(folder)

    from bitsweep.cli.driving import drive
    from bitsweep.sweep.explaining import explain

    drive(folder, as_json, lambda driver: driver.add_pass(explain, "causes"), again="explain")
