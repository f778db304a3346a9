import pytest

from bitsweep.axes import catalog
from support import brute, conformance, frameworks

BOTH = (False, True)
VALUES = {
    ("threads", "torch"): (1, 3),
    ("threads", "numpy"): (1, 3),
    ("threads", "opencl"): (1, 3),
    ("threads", "vulkan"): (1, 3),
    ("threads", "jax"): (1, 3),
    ("blas", "torch"): ("openblas", "reference"),
    ("layout", "torch"): ("transposed", "channels_last"),
    ("offset", "numpy"): (0, 3),
    ("mkldnn", "torch"): BOTH,
    ("deterministic", "torch"): BOTH,
    ("invariant", "torch"): BOTH,
    ("grad", "torch"): BOTH,
    ("autocast", "torch"): ("off", "bfloat16"),
    ("sdpa", "torch"): ("math", "flash"),
}
# These choose the backend or the interpreter, or need a task that compiles something.
TESTED_ELSEWHERE = {"framework", "device", "dtype", "python", "driver", "fma", "fast_math", "runtime"}
# Few CPUs can lower it, so frameworks/test_precision.py checks it against what this one does.
TESTED_ELSEWHERE |= {"matmul_precision"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "framework"), VALUES)
def test_axis_conforms(name, framework):
    frameworks.require_on_cpu(framework)
    for value in VALUES[name, framework] if name == "blas" else ():
        brute.library(value)
    with frameworks.with_lavapipe():
        conformance.check_axis(name, framework, VALUES[name, framework])


def test_every_axis_that_a_cpu_has_is_checked():
    on_a_cpu = {
        name
        for framework, declared in catalog.frameworks().items()
        for name in catalog.axes()
        if declared.devices["cpu"] == "cpu" and catalog.control(name, framework, "cpu")
    }
    assert on_a_cpu == {name for name, _ in VALUES} | TESTED_ELSEWHERE


def test_a_setting_that_the_probe_does_not_know_or_cannot_apply_is_unverified():
    [series] = frameworks.measure(
        ("unchanged", {"from_a_later_release": 1, "mkldnn": False}), last=2, trials=1
    )
    assert (series.status, series.unverified) == ("ok", ("from_a_later_release", "mkldnn"))
