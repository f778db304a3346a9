"""What `dtype` casts, and what it leaves as it was loaded."""

import pytest

from support.probing import only, sweep

TASKS = """
import torch
from bitsweep import Workload

class Rotary(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4, dtype=torch.bfloat16))
        self.register_buffer("inv_freq", torch.linspace(0.1, 0.9, 4))

    def forward(self, x):
        return {"weight": self.weight.expand(len(x), 4), "buffer": self.inv_freq.expand(len(x), 4), "input": x}

def loaded(case):
    return Workload(case.place(case.once(Rotary)), torch.ones(case.max_size, 4, dtype=torch.float16))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("dtypes") / "tasks.py"
    path.write_text(TASKS)
    return sweep(f"task={path}:loaded", "size=1..2", "dtype=keep,bfloat16,float32")


def test_keep_casts_nothing(results):
    series = only(results, dtype="keep")
    assert series.output.dtypes == {"weight": "bfloat16", "buffer": "float32", "input": "float16"}
    assert not series.casts


def test_a_module_already_in_the_dtype_keeps_its_wider_buffers(results):
    dtypes = only(results, dtype="bfloat16").output.dtypes
    assert dtypes == {"weight": "bfloat16", "buffer": "float32", "input": "bfloat16"}


def test_a_module_in_another_dtype_is_cast_and_that_is_reported(results):
    series = only(results, dtype="float32")
    assert set(series.output.dtypes.values()) == {"float32"}
    assert any("bfloat16" in str(cast) for cast in series.casts)
