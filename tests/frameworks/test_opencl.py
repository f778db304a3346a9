import os
from unittest import mock

import pytest

from support import frameworks
from support.frameworks import measure, ran

pytestmark = pytest.mark.slow

OPENCL = {"framework": "opencl"}
# a*a + c is 2**-24 in one rounding, and 0 in two.
PRODUCT = {"params.body": "x[0] = x[0] * x[0] + x[1];", "params.operands": [1 + 2**-12, -(1 + 2**-11)]}


@pytest.fixture(autouse=True)
def _pocl():
    frameworks.require_on_cpu("opencl")


def test_fma_decides_whether_the_tasks_own_kernel_fuses():
    fused, apart = measure(*(("statement", OPENCL | PRODUCT | {"fma": on}) for on in (True, False)), last=1)
    ran(fused, apart)
    assert (fused.accuracy[0].max_abs, apart.accuracy[0].max_abs) == (2**-24, 0)
    assert (fused.fingerprint.fuses, apart.fingerprint.fuses) == (True, False)
    assert fused.unverified == apart.unverified == ()


def test_fast_math_is_read_back_and_overrules_the_pragma():
    fast, both = measure(
        ("statement", OPENCL | PRODUCT | {"fast_math": True}),
        ("statement", OPENCL | PRODUCT | {"fast_math": True, "fma": False}),
        last=1,
    )
    assert fast.effective["fast_math"] is True
    assert fast.fingerprint.reassociates
    assert both.status == "unsupported"
    assert both.reason.startswith("fma=false did not hold")


def test_a_setting_that_the_task_did_not_take_is_unverified():
    [series] = measure(("options_only", OPENCL | {"fma": False, "fast_math": False}), last=2)
    assert series.unverified == ("fma",)


def test_a_kernel_that_cannot_be_used_says_why():
    broken, misnamed, mistyped, half = measure(
        ("statement", OPENCL | PRODUCT | {"fma": False, "params.body": "x[0] = missing;"}),
        ("statement", OPENCL | PRODUCT | {"params.name": "kk"}),
        ("statement", OPENCL | PRODUCT | {"dtype": "float64"}),
        ("dot", OPENCL | {"dtype": "bfloat16"}),
        last=1,
    )
    assert broken.status == "failed"
    assert ":2:" in broken.reason and "undeclared identifier 'missing'" in broken.reason
    assert "BUILD_PROGRAM_FAILURE" in broken.traceback
    assert 'did you mean "k"?' in misnamed.reason
    assert (mistyped.status, half.status) == ("unsupported", "unsupported")
    assert "has no `double`" in mistyped.reason


def test_driver_and_threads_are_set_and_read_back():
    chosen, absent, yardstick = measure(
        ("strided", OPENCL | {"driver": "pocl", "threads": 3}),
        ("strided", OPENCL | {"driver": "Portable Computing Langage"}),
        ("strided", {}),
    )
    ran(chosen)
    assert chosen.effective["driver"] == "Portable Computing Language"
    assert chosen.effective["threads"] == 3
    assert chosen.digests == yardstick.digests
    assert absent.status == "unsupported"
    assert 'did you mean "Portable Computing Language"?' in absent.reason


def test_no_driver_names_the_package(tmp_path):
    with mock.patch.dict(os.environ, OCL_ICD_VENDORS=str(tmp_path)):
        [series] = measure(("dot", OPENCL))
    assert (series.status, series.reason) == (
        "unsupported",
        "OpenCL has no cpu device: apt install pocl-opencl-icd",
    )
