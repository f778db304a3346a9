import pytest

from bitsweep.schedule.worker import with_gpus


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"])
def test_a_probe_gets_rays_gpus_in_order_in_the_variable_that_ray_set(variable):
    node = {variable: "2,3,10", "HOME": "/home"}
    assert with_gpus(node, {variable: "10,2"}, ["10", "2"], "cuda") == {variable: "2,10", "HOME": "/home"}


def test_a_series_on_a_cpu_sees_no_gpu():
    assert with_gpus({}, {}, [], "cpu") == {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    assert with_gpus({"A": "1"}, {}, [], "gpu") == {"A": "1"}
