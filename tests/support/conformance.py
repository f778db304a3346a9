"""What every framework and every axis must do. The checks know none of them by name, and need no Hydra or Ray."""

import json
import os
import subprocess
import sys

from bitsweep.axes import catalog, snippets
from bitsweep.protocol.settings import Settings, as_typed
from support.frameworks import DEFAULTS, measure, ran

# Reads a setting back in a process that only the lines for a user have set up.
_READ_BACK = """
import json, pkgutil, sys, types
from bitsweep.axes import catalog

name, settings = json.loads(sys.argv[1])
backend = pkgutil.resolve_name(catalog.frameworks()[settings["framework"]].backend)(settings)
control = catalog.control(name, settings["framework"], settings["device"])
trial = types.SimpleNamespace(call=types.SimpleNamespace(fn=fn))
print(json.dumps(control.read(backend) if control.read else control.read_trial(trial)))
"""


def check_framework(framework, device):
    """NumPy is the yardstick: moving bytes, and unfused + - ×, must give its very bits."""
    compiles = catalog.control("fma", framework, device) is not None
    own = {"framework": framework, "device": device} | ({"fma": False} if compiles else {})
    problems = [("echo", {}), ("echo", {"dtype": "float64"}), ("planted", {"params.at": 5}), ("descent", {})]
    # Naming the interpreter keeps the yardstick a series of its own when NumPy is under test.
    measured = measure(
        *((task, settings | own) for task, settings in problems),
        *((task, settings | {"python": sys.executable}) for task, settings in problems),
    )
    ran(*measured)
    for series, yardstick in zip(measured, measured[len(problems) :], strict=False):
        assert series.inputs_digest == yardstick.inputs_digest
        assert series.digests == yardstick.digests
        assert len(set(series.digests.values())) == 8
        assert series.effective.items() >= own.items()
        assert series.fingerprint.fuses is False
        assert series.fingerprint.reassociates is False
    echo, wide, planted, descent = measured[: len(problems)]
    assert echo.verdict == wide.verdict == "no_change"
    assert wide.output.dtypes["values"] == "float64"
    assert [(error.reference, error.max_rel) for error in echo.accuracy] == [("task", 0)]
    assert [threshold.size for threshold in planted.thresholds] == [5]
    assert descent.unverified == ()
    assert ("fma" in echo.unverified) == compiles
    assert catalog.frameworks()[framework].module in echo.libraries


def check_axis(name, framework, values):
    """Each value must be read back as itself: in a probe, and after the lines that a script or a remedy has for it."""
    axis, control = catalog.axis(name), catalog.control(name, framework, "cpu")
    assert len(values) > 1, "a reading that never changes would pass with one value"
    assert [axis.parse(as_typed(value)) for value in values] == list(values)
    assert all(catalog.axis(changed) for remedy in control.remedies for changed in remedy)
    requests = [DEFAULTS | {"framework": framework, name: value} for value in values]
    measured = measure(*(("unchanged", settings) for settings in requests), last=2, trials=1)
    ran(*measured)
    assert len({series.effective[name] for series in measured}) == len(values)
    for value, settings, series in zip(values, requests, measured, strict=True):
        assert series.unverified == ()
        assert control.holds(value, series.effective[name])
        if control.scriptable(value):
            assert _read_after_pasting(name, Settings(settings)) == series.effective[name]


def _read_after_pasting(name, settings):
    lines = [snippets.imports(settings.framework), *snippets.statements(settings), "fn = abs"]
    script = "\n".join([*lines, *snippets.wrapper_lines(settings), _READ_BACK])
    variables = {**os.environ, **snippets.environment(settings)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, json.dumps([name, settings])],
        env={variable: text for variable, text in variables.items() if text is not None},
    )
    return json.loads(printed.splitlines()[-1])
