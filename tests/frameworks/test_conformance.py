import pytest

from bitsweep.axes.frameworks import FRAMEWORKS
from support import frameworks

ON_A_CPU = [name for name, framework in FRAMEWORKS.items() if framework.devices["cpu"] == "cpu"]


@pytest.mark.parametrize("framework", ON_A_CPU)
def test_backend_conforms(framework):
    frameworks.require_on_cpu(framework)
    with frameworks.with_lavapipe():
        frameworks.check_conformance(framework, "cpu")
