"""Each switch of precision is put in force and read back, on the devices that have it."""

import pytest

from support.frameworks import measure, ran

ON_ANY_DEVICE = [
    ("linear", {"matmul_precision": "highest"}),
    ("linear", {"deterministic": True}),
    ("linear", {"autocast": "bfloat16"}),
    ("linear", {"dtype": "bfloat16", "offset": 1}),
    ("attention", {"dtype": "bfloat16", "sdpa": "math"}),
    ("attention", {"dtype": "bfloat16", "sdpa": "flash"}),
]
ON_CUDA = [
    ("conv2d", {"cudnn.enabled": False}),
    ("conv2d", {"cudnn.benchmark": True, "cudnn.tf32": False}),
    ("conv2d", {"cudnn.deterministic": True, "cudnn.tf32": True, "layout": "channels_last"}),
    ("linear", {"blas": "cublas", "matmul_precision": "high"}),
    ("linear", {"dtype": "bfloat16", "blas": "cublaslt", "reduced_precision_reduction": False}),
    ("linear", {"dtype": "bfloat16", "reduced_precision_reduction": "no_split_k"}),
    ("linear", {"dtype": "float16", "fp16_accumulation": True}),
    ("linear", {"cublas.workspace": ":16:8", "cublaslt.workspace": 1}),
    ("attention", {"dtype": "float16", "sdpa": "efficient"}),
    ("attention", {"dtype": "float16", "sdpa": "cudnn"}),
    ("getters", {"tf32": True}),
]


def check(task, settings, device, record_property):
    if device == "cuda" and pytest.importorskip("torch").cuda.get_device_capability() < (8, 0):
        pytest.skip("needs an Ampere or later GPU")
    [series] = measure(
        (task, {"framework": "torch", "device": device} | settings), last=32, file="device_tasks.py"
    )
    ran(series)
    record_property("thresholds", [threshold.size for threshold in series.thresholds])
    record_property("unverified", series.unverified)
    # Before torch 2.13 a workspace's size cannot be read.
    unread = {name for name in series.unverified if name.endswith(".workspace")}
    assert set(series.unverified) == unread
    assert series.effective.items() >= {
        (name, value) for name, value in settings.items() if name not in unread
    }
    assert series.accuracy[-1].max_rel < 0.05


@pytest.mark.parametrize(("task", "settings"), ON_ANY_DEVICE, ids=str)
def test_a_switch_is_read_back_and_the_result_is_right(task, settings, device, record_property):
    check(task, settings, device, record_property)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize(("task", "settings"), ON_CUDA, ids=str)
def test_a_switch_of_cudas_is_read_back_and_the_result_is_right(task, settings, device, record_property):
    check(task, settings, device, record_property)
