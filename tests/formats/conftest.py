import pytest

import bitsweep
from support import stored


@pytest.fixture(scope="session")
def here(tmp_path_factory):
    """The id and the record of the hardware class that a sweep finds this machine to be."""
    folder = tmp_path_factory.mktemp("here")
    stored.copy("offline/home", folder)
    stored.succeed("run", "task=planted.py:thirds", "framework=numpy", "size=1", "--out", "new", cwd=folder)
    [hardware_class] = stored.plain(bitsweep.load(folder / "new").hardware).items()
    return hardware_class
