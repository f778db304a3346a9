"""A probe's first moments: take the environment and interpreter that its settings need, then serve.

Most numeric switches are read once, when a library loads, and `LD_PRELOAD` only when a process starts.
So the probe works out its environment on its own node, and replaces itself.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import sys

from bitsweep.axes import snippets
from bitsweep.core import bundled, values
from bitsweep.probe.compiled_code import compiled_apart
from bitsweep.protocol.settings import VARIABLE, Settings
from bitsweep.workload import Unsupported

_SERVE = "import sys; sys.path[0] = sys.argv[1]; from bitsweep.probe.serve import main; main(*sys.argv[2:])"


def environment(settings: Settings) -> dict[str, str]:
    """Give this process's environment under `settings`. Raw variables go first, so that an axis owns its own."""
    # Threads that spin while they wait are very slow once another process shares their cores.
    variables: dict[str, str | None] = {
        "OMP_WAIT_POLICY": "PASSIVE",
        "OPENBLAS_THREAD_TIMEOUT": "18",
        **os.environ,
    }
    names = sorted(settings, key=lambda name: not name.startswith(VARIABLE))
    for _, control, value in snippets.requested(settings, names):
        if control.environment:
            variables |= control.environment(value)
    capability = variables.get("ATEN_CPU_CAPABILITY") or ""
    if capability.isalnum():
        variables |= compiled_apart(settings, variables, capability)
    return {name: text for name, text in variables.items() if text is not None}


def main(settings_json: str, requests: str, answers: str) -> None:
    settings = Settings(json.loads(settings_json))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # If memory runs out, the kernel should end the probe and not Ray.
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG: a probe that hangs in native code must still end with its supervisor.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    python = values.interpreter(settings["python"]) if "python" in settings else sys.executable
    try:
        command = [python, "-c", _SERVE, str(bundled.PACKAGE.parent), settings.framework, requests, answers]
        os.execve(python, command, environment(settings))
    except Unsupported as error:
        refusal = str(error)
    except OSError as error:
        refusal = f"cannot start the interpreter {python}: {error.strerror}"

    from bitsweep.probe import serve

    serve.main(settings.framework, requests, answers, refusal)
