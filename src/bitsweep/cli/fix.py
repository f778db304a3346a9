"""`bitsweep fix`: try remedies, and list those that held."""

from __future__ import annotations

from bitsweep.cli import options
from bitsweep.store import folders


def command(
    folder: options.Folder = None, as_json: options.Json = False, verbose: options.Verbose = False
) -> None:
    """Try remedies on fresh trials, and list those that held, with their cost and the lines to paste."""
    folder = folders.find(folder)

    from bitsweep.cli.driving import drive
    from bitsweep.sweep.fixing import fix

    drive(folder, as_json, lambda driver: driver.add_pass(fix, "remedies"), again="fix")
