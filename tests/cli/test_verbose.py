import subprocess
import sys

import pytest

from support import sweeps

LOGS = """
import logging
from bitsweep.publish import progress, verbose

verbose.turn_on()
with progress.Bar():
    try:
        raise OSError("http://me:pass-word@host hf_abcdefgh")
    except OSError:
        logging.getLogger("bitsweep.any").debug("[red]a\\x1b[2J\\nb", exc_info=True)
"""


def logged(**variables):
    env = sweeps.environment(HF_TOKEN="hf_abcdefgh", TERM="xterm", **variables)
    return subprocess.run([sys.executable, "-c", LOGS], env=env, capture_output=True, check=True)


def test_records_are_redacted_and_escaped_and_stay_off_standard_output():
    run = logged()
    assert run.stdout == b""
    assert b"bitsweep.any: [red]a\\x1b[2J\n    b\n" in run.stderr
    assert b"OSError: http://me:***@host ***" in run.stderr
    assert b"\x1b" not in run.stderr


def test_on_a_terminal_the_bar_is_erased_before_a_record_and_drawn_again_after_it():
    before, _, after = logged(FORCE_COLOR="1").stderr.partition(b"bitsweep.any")
    assert b"\x1b[2K" in before.rpartition(b"starting Ray")[2]
    assert b"starting Ray" in after


@pytest.mark.parametrize(
    "command", ["run", "resume", "show", "explain", "fix", "compare", "list", "nodes", "ui"]
)
def test_every_command_takes_it(command, tmp_path):
    assert "-v, --verbose" in sweeps.bitsweep(command, "--help", cwd=tmp_path).stdout
