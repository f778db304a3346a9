"""bitsweep against what a user would do instead, start to finish and side by side."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import common
from bitsweep.schedule import connection, ray_internals, watchdog

PEERS = Path(__file__).parent / "peers"
# The peer's packages stay out of .venv.
PEER_PACKAGES = Path(__file__).parents[1] / ".venv-peer"
WIDTHS = ",".join(str(width) for width in range(32, 513, 32))
REPEATS = 3
FIRST_RELEASE = "0ce0079"


def _peer(script: str, *arguments: str) -> float:
    """Time a peer. Its Ray gets the same settings as bitsweep's, so that it too reaches no other machine."""
    home = connection.scratch_folder()
    own = connection.private_home(home) | {
        "RAY_TMPDIR": home,
        "PEER_TRACKING_URI": f"sqlite:///{home}/peer.db",
    }
    path = {"PYTHONPATH": str(PEER_PACKAGES)} if script == "multirun.py" else {}
    with watchdog.guard(common.environment(), home):
        variables = common.environment() | connection.NO_TELEMETRY | ray_internals.LOOPBACK | own | path
        return common.timed([sys.executable, PEERS / script, *arguments], env=variables)[0]


def _medians(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    """Time both in turns, so that a change in the machine's load falls on both."""
    a, b = zip(*((ours(), theirs()) for _ in range(REPEATS)), strict=True)
    return statistics.median(a), statistics.median(b)


def _loop() -> list[str]:
    answers = []

    def ours() -> float:
        seconds, results = common.sweep("task=linear", "size=1..512", f"params.inputs={WIDTHS}")
        answers.append(
            {
                str(s["settings"]["params.inputs"]): [t["size"] for t in s["thresholds"]]
                for s in results["series"]
            }
        )
        return seconds

    def theirs() -> float:
        seconds, output = common.timed([sys.executable, PEERS / "loop.py", WIDTHS])
        answers.append(json.loads(output))
        return seconds

    a, b = _medians(ours, theirs)
    agree = (
        "the same thresholds"
        if all(thresholds == answers[0] for thresholds in answers)
        else "OTHER THRESHOLDS"
    )
    work = "`linear`, 16 widths × sizes 1..512 × 8 trials"
    return [work, f"{a:.1f} s", f"a one-thread torch loop: {b:.1f} s, {agree}", f"{a / b:.2f} of its time"]


def _multirun() -> list[str]:
    if not PEER_PACKAGES.is_dir():
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            str(PEER_PACKAGES),
        ]
        subprocess.run([*install, "hydra-ray-launcher==1.2.1"], check=True)
    axes = ["threads=1,2", "dtype=float32,float64"]
    ours = statistics.median(common.sweep("task=linear", "size=1..512", *axes)[0] for _ in range(REPEATS))

    def part(step: int) -> float:
        launcher = ["-m", "hydra/launcher=ray", "+hydra.launcher.ray.init.include_dashboard=false"]
        return _peer(
            "multirun.py", *launcher, f"+size=range({step // 2},513,{step})", *(f"+{axis}" for axis in axes)
        )

    few, many = part(64), part(8)  # 32 and 256 cells
    each = (many - few) / (256 - 32)
    start = few - 32 * each
    whole = start + 2048 * each
    peer = f"Hydra multirun on Ray: {whole:.0f} s, extrapolated from 32 and 256 cells ({start:.0f} s + {each:.3f} s a cell)"
    return [
        "`linear`, sizes 1..512 × 2 thread counts × 2 dtypes",
        f"{ours:.1f} s",
        peer,
        f"{whole / ours:.1f} times faster",
    ]


def _start_up() -> list[str]:
    a, b = _medians(lambda: common.sweep("task=linear")[0], lambda: _peer("start_up.py"))
    peer = f"starting Ray, importing torch and creating an MLflow database: {b:.1f} s"
    return ["one series, sizes 1..64", f"{a:.1f} s", peer, f"{a / b:.2f} of its time"]


def _default() -> list[str]:
    """Time the default sweep against the first release's, which git has."""
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=PEERS.parents[1])
        subprocess.run(["tar", "x", "-C", old], input=archive, check=True)
        released = common.environment() | {"PYTHONPATH": f"{old}/src"}
        command = [*common.BITSWEEP, "run"]
        common.timed([*command, "task=linear", "size=1"], env=released)  # It compiles its bytecode once.
        a, b = _medians(lambda: common.timed(command)[0], lambda: common.timed(command, env=released)[0])
    return ["the default sweep", f"{a:.1f} s", f"release 0.1.0: {b:.1f} s", f"{a / b:.2f} of its time"]


def _first_remedy() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        common.timed([*common.BITSWEEP, "run", "model-padding"], folder)
        start, shown = time.perf_counter(), "none was shown"
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [*common.BITSWEEP, "fix"], cwd=folder, env=common.environment(), **streams
        ) as fix:
            for line in fix.stderr:
                if line.startswith(b"A remedy for"):
                    shown = f"the first remedy after {time.perf_counter() - start:.0f} s"
        return ["`fix` on `model-padding`", f"{time.perf_counter() - start:.0f} s; {shown}", "", ""]


def _commands() -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        common.timed([*common.BITSWEEP, "run"], folder)
        rows = []
        for command in ("--help", "list", "show", "run --dry-run"):
            times = [common.timed([*common.BITSWEEP, *command.split()], folder)[0] for _ in range(REPEATS)]
            rows.append([f"`{command}`", f"{statistics.median(times):.2f} s", "", ""])
    return rows


def run() -> str:
    return common.table(
        ["Work", "bitsweep", "Against", "Ratio"],
        [_loop(), _multirun(), _start_up(), _default(), _first_remedy(), *_commands()],
    )
