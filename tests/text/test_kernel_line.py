"""A library is named only for the side that ran in it."""

import pytest

from bitsweep.protocol.explaining import Kernel
from bitsweep.protocol.reasons import because
from bitsweep.text import explanations

SGEMM = Kernel(names=("sgemm",), seen=("sgemm",), library="liba.so")


@pytest.mark.parametrize(
    ("other", "line"),
    [
        (Kernel(names=("sgemv",), library="liba.so"), "left, sgemm; right, sgemv (in liba.so)"),
        (Kernel(names=("sgemm",), library="libb.so"), "left, sgemm in liba.so; right, sgemm in libb.so"),
        (Kernel(names=("on_a_card",)), "left, sgemm in liba.so; right, on_a_card"),
        (
            Kernel(reason=because("generated_code")),
            "left, sgemm in liba.so; right, no name, since it runs in code generated at run time",
        ),
        (Kernel(seen=("sgemm",), reason=because("nothing_stands_out")), "on both sides, sgemm (in liba.so)"),
    ],
)
def test_a_library_is_named_for_the_sides_that_ran_in_it(other, line):
    assert explanations._kernels([SGEMM, other], ("left", "right")) == line
