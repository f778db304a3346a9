import shutil

import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """A test that takes this runs on a GPU in `make test-gpu`, and on a CPU in CI."""
    if request.param == "cuda" and shutil.which("nvidia-smi") is None:
        pytest.skip("no NVIDIA GPU")
    return request.param
