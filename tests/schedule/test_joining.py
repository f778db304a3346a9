import shlex
import sys

from bitsweep.schedule import joining
from bitsweep.schedule.ray_internals import Versions
from support.nodes import CHECKOUT

MINE = Versions("2.61.0", "3.11.7")


def test_another_ray_is_installed_into_this_python():
    advice = joining.version_advice(Versions("2.55.1", "3.11.2"), MINE)
    assert advice.endswith(f": {shlex.quote(sys.executable)} -m pip install ray==2.55.1")


def test_another_python_needs_a_new_environment_with_bitsweep_in_it():
    advice = joining.version_advice(Versions("2.55.1", "3.12.1"), MINE)
    assert advice.endswith(f"of Python 3.12.1: pip install ray==2.55.1 {shlex.quote(str(CHECKOUT))}")


def test_a_ray_below_the_floor_is_not_recommended():
    advice = joining.version_advice(Versions("2.9.3", "3.11.7"), MINE)
    assert advice.endswith(f"needs Ray {joining.OLDEST_RAY} or later: on every node, pip install ray==2.61.0")


def test_the_floor_is_the_one_that_pip_is_given():
    assert f'"ray>={joining.OLDEST_RAY},' in (CHECKOUT / "pyproject.toml").read_text()
