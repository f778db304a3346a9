import pytest

from bitsweep.axes import catalog
from support import conformance, frameworks

ON_A_CPU = [name for name, framework in catalog.frameworks().items() if framework.devices["cpu"] == "cpu"]


@pytest.mark.parametrize("framework", ON_A_CPU)
def test_backend_conforms(framework):
    frameworks.require_on_cpu(framework)
    with frameworks.with_lavapipe():
        conformance.check_framework(framework, "cpu")
