import os
import subprocess
import sys
from unittest import mock

import pytest

from bitsweep.core.errors import TaskError
from bitsweep.frameworks.vulkan import spirv
from support import frameworks
from support.frameworks import measure, ran

pytestmark = pytest.mark.slow

VULKAN = {"framework": "vulkan"}
# (u + v) - v is 0 as written. Lavapipe makes it u, unless each instruction has NoContraction.
ABSORBED = {"params.body": "x[0] = absorb(float2(x[0]), float2(x[1])).y;", "params.operands": [0.5, 2**24]}
# Infinity times zero is NaN, and without float controls it may be taken for 0.
TIMES_ZERO = {"params.body": "x[0] = x[0] * 0.0;", "params.operands": ["inf"], "params.expected": "nan"}


@pytest.fixture
def lavapipe():
    frameworks.require_on_cpu("vulkan")
    with frameworks.with_lavapipe():
        yield


def test_settings_reach_a_shader_that_was_not_written_for_them(lavapipe):
    strict = VULKAN | {"fma": False, "fast_math": False, "threads": 2, "driver": "lavapipe"}
    simplified, zero, absorbed, nan = series = measure(
        *(
            ("statement", settings | problem)
            for settings in (VULKAN, strict)
            for problem in (ABSORBED, TIMES_ZERO)
        ),
        last=1,
    )
    ran(*series)
    assert (simplified.accuracy[0].max_abs, absorbed.accuracy[0].max_abs) == (0.5, 0)
    assert (zero.output.nonfinite, nan.output.nonfinite) == (0, 1)
    assert (simplified.fingerprint.reassociates, absorbed.fingerprint.reassociates) == (True, False)
    assert (zero.effective["fma"], zero.effective["fast_math"]) == ("unused", True)
    assert (nan.effective["threads"], nan.unverified) == (2, ())


def test_a_driver_that_does_not_fuse_never_passes_for_one_that_does(lavapipe):
    fused, broken = measure(
        ("statement", VULKAN | ABSORBED | {"fma": True}),
        ("statement", VULKAN | ABSORBED | {"fma": True, "params.body": "x[0] = missing;"}),
        last=1,
    )
    assert fused.status == "unsupported"
    assert fused.reason.startswith("fma=true did not hold")
    assert "does not compile" in broken.reason
    assert "undefined identifier 'missing'" in broken.traceback


def test_no_driver_says_how_to_get_one(tmp_path):
    frameworks.require("vulkan")
    with mock.patch.dict(os.environ, VK_ICD_FILENAMES=str(tmp_path / "none.json")):
        [series] = measure(("descent", VULKAN))
    assert series.status == "unsupported"
    assert "mesa-lavapipe" in series.reason


def test_an_entry_point_that_a_macro_hides_is_refused():
    with pytest.raises(TaskError, match="void main"):
        spirv.annotated("/* void main() { */ ENTRY(main) { }", "main", [7], [])


def test_an_adapter_is_described_by_its_driver(lavapipe):
    script = """
import slangpy
from bitsweep.frameworks.vulkan import backend
own = backend.describe(backend._open("cpu", None))
[listed] = [a for a in slangpy.Device.enumerate_adapters(slangpy.DeviceType.vulkan) if "llvmpipe" in a.name]
assert own == (listed.vendor_id, bytes(listed.luid).hex(), False), own
"""
    with frameworks.with_lavapipe():
        subprocess.run([sys.executable, "-c", script], check=True)
