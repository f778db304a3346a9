import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = {
    "in a test": "def test(): pytest.skip('apt install it')",
    "by a mark": "@pytest.mark.skipif(True, reason='apt install it')\ndef test(): pass",
    "a whole file": "pytest.importorskip('no_such_module', reason='apt install it')",
    "expected": "def test(): skips.not_on_this_machine('no such CPU')",
}


def run_pytest(*options):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "support.skips",
        "--continue-on-collection-errors",
        *options,
    ]
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def _skipping_tests(write):
    for number, text in enumerate(SKIPPING.values()):
        write(f"test_{number}.py", f"import pytest\nfrom support import skips\n{text}\n")


def test_ci_fails_on_every_skip_but_the_expected_one():
    ended = run_pytest("--strict-skips")
    assert ended.returncode == 1
    assert "1 failed, 1 skipped, 2 errors" in ended.stdout
    assert "this skip is not expected: Skipped: apt install it" in ended.stdout


def test_elsewhere_a_missing_package_only_skips():
    ended = run_pytest()
    assert (ended.returncode, "4 skipped" in ended.stdout) == (0, True)
