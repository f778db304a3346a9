"""Running the scripts that `explain` writes, as a machine without bitsweep would."""

import re
import subprocess
import sys

_WITHOUT_BITSWEEP = (
    "import runpy, sys; sys.modules['bitsweep'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
)


def text(folder, cause):
    return (folder / cause.details["script"]).read_text()


def run(folder, cause):
    """Return what a cause's script prints."""
    assert not re.search(r"(import|from) bitsweep", text(folder, cause))
    command = [sys.executable, "-c", _WITHOUT_BITSWEEP, folder / cause.details["script"]]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stdout
