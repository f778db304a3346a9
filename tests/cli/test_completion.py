"""Shell completion: what is offered, and what real shells make of it."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys

import pytest

from bitsweep.axes import catalog
from bitsweep.cli import app, candidates
from bitsweep.plan import suggestions
from bitsweep.plan.options import OPTIONS
from support.sweeps import COMMAND, environment


@pytest.fixture
def project(write):
    write("my sweeps/first.yaml", "task: linear")
    write("my sweeps/shape/wide.yaml", "{}")
    write("it's $(touch hit).yaml", "")
    write("broken.yaml", "task: [")
    write("mine.py", "def head(case, width=1): ...\ndef _helper(case): ...")
    write("bitsweep-runs/20240101-abcd/journal.jsonl", "")
    program = write("bin/bitsweep", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"')
    program.chmod(0o755)
    return environment(PATH=f"{program.parent}:{os.environ['PATH']}", HOME=os.getcwd(), TERM="dumb")


def offered(line):
    return candidates.of(shlex.split(f"{line}''"), app._COMMANDS, app._command)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("r", "resume run"),
        ("run --config", "--config-dir --config-name --config-path"),
        ("run --cfg ", "all hydra job"),
        ("show --format=c", "--format=csv"),
        ("run --dry-run linear-", "linear-batch"),
        ("run default linear-", ""),
        ("run -cd 'my sweeps' -cn f", "first"),
        ("run 'my sweeps/first.yaml' sh", "shape="),
        ("run 'my sweeps/first.yaml' shape=", "shape=wide"),
        ("run 'my sweeps/first.yaml' params.", "params.inputs= params.outputs="),
        ("run task=mine.py:head +variant.", "+variant.width="),
        ("run ~thr", "~threads"),
        ("run dtype=float32,f", "dtype=float32,float16 dtype=float32,float64"),
        ("run tf32=", "tf32=false tf32=true"),
        ("run cluster=l", "cluster=local cluster=localhost"),
        ("run task=mi", "task=mine.py:"),
        ("run task=dot,mine.py:", "task=dot,mine.py:head"),
        ("run hydra.ru", "hydra.run.dir="),
        ("run env.MKL_C", "env.MKL_CBWR="),
        ("run broken.yaml params.", ""),
        ("run task=absent.py:", ""),
        ("explain 2024", "20240101-abcd"),
        ("resume ti", "timeout="),
        ("nodes cluster.c", "cluster.cpus="),
        ("nothing ", ""),
    ],
)
def test_what_is_offered(project, line, expected):
    assert offered(line) == expected.split()


@pytest.mark.parametrize("command", app._COMMANDS)
def test_every_command_offers_its_flags(command):
    assert offered(f"{command} --verb") == ["--verbose"]


def test_every_key_is_offered_and_every_value_that_a_wrong_one_is_told_of(project):
    assert {f"{key}=" for key in (*catalog.axes(), *OPTIONS)} <= set(offered("run default "))
    for key, declared in (catalog.axes() | OPTIONS).items():
        try:
            declared.parse("qqqqqq")
        except ValueError as error:
            named = re.findall(r"\w+", str(error).partition("choose from ")[2])
            assert {name.lower() for name in named} <= set(suggestions.values_of(key, [])), key
        for value in suggestions.values_of(key, []):
            declared.parse(value)


def test_a_query_loads_no_heavy_library(project):
    command = [sys.executable, "-X", "importtime", "-m", "bitsweep", "run", "-sc", "query=bash"]
    variables = project | {"COMP_LINE": "bitsweep run default params.in"}
    finished = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert finished.stdout == "params.inputs=\n"
    assert not imported & {"ray", "mlflow", "torch", "numpy", "hydra", "omegaconf"}


# What is typed, and the arguments that the command then gets. An X shows whether a space was added.
TYPED = [
    ("ru\t--dry\tX", ["run", "--dry-run", "X"]),
    ("run dt\tbf\tX", ["run", "dtype=bfloat16", "X"]),
    ("run dtype=float32,k\t", ["run", "dtype=float32,keep"]),
    ("run task=mi\t\t", ["run", "task=mine.py:head"]),
    ("run my\t\x05fi\tshape=\t", ["run", "my sweeps/first.yaml", "shape=wide"]),
    ("run 'my sweeps/f\t", ["run", "my sweeps/first.yaml"]),
    ("run -cd ~/my\t\x05 -cn f\t", ["run", "-cd", "HOME/my sweeps/", "-cn", "first"]),
    ("run it\t", ["run", "it's $(touch hit).yaml"]),
    ("run cluster=s X\x02\x02\t", ["run", "cluster=shared", "X"]),
]
SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(bitsweep run -sc install=bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'bindkey -e; eval "$(bitsweep -sc install=bash)"'),
    "fish": (["fish", "--no-config", "-i"], "bitsweep -sc install=fish | source"),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(project, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    command, install = SHELLS[shell]
    ours, theirs = pty.openpty()

    def enter(keys, then):
        """Type a line, and give what it prints between the marks."""
        os.write(ours, f"{keys}{then}\r".encode())
        seen = b""
        while not (found := re.search(rb"<(.*)>\r\nfinished", seen)):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return found[1].decode().replace(os.getcwd(), "HOME").split("><")

    finish = "; printf '\\n%s\\n' finished"
    with subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, env=project
    ) as process:
        try:
            enter(install, f"; printf '<%s>' ready{finish}")
            for keys, expected in TYPED:
                # Ctrl-A, and then a command in front that prints the words; Ctrl-E goes back to the end.
                assert enter(f"bitsweep {keys}", f"\x01printf '<%s>' \x05{finish}") == ["bitsweep", *expected]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert not os.path.exists("hit")
