"""A sweep on the embedded Ray that is interrupted, killed, short of disk or without its MLflow server."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

from bitsweep.core import bundled, records
from support import faulty, network, probing, sweeps
from support.faulty import Gates, Running
from support.sweeps import bitsweep

pytestmark = pytest.mark.slow

SERIES = 5
# Fails with Ray running, as a bug in bitsweep would.
BUGGY = """
from bitsweep.cli import app
from bitsweep.sweep import measuring
measuring._observation = lambda blank, outcome: 1 / 0
app.main()
"""
# Is slow to publish and to leave, as on a busy machine, while a thread uses Ray's object store.
SLOW_TO_STOP = """
import os, sys, threading, time
from bitsweep.cli import app
from bitsweep.driver import publishing

def use_the_store():
    while True:
        time.sleep(0.01)
        sys.modules["ray"].put(0)

def late(function):
    return lambda *arguments: (time.sleep(1), function(*arguments))[1]

def publish_beside_ray(*arguments, publish=late(publishing.publish)):
    threading.Thread(target=use_the_store).start()
    publish(*arguments)

publishing.publish, os.execv, os._exit = publish_beside_ray, late(os.execv), late(os._exit)
app.main()
"""
ASK_THE_HEAD = (
    "import sys, ray; print(ray._raylet.GcsClient(address=sys.argv[1]).internal_kv_keys(b'', None))"
)


def ask_the_head(sweep, token):
    """As another program on this machine would."""
    [raylet] = [process for process in sweep.family() if faulty.named(process, "raylet")]
    address = re.search(r"--gcs-address=(\S+)", " ".join(raylet.cmdline()))[1]
    own = Path(raylet.environ()["RAY_AUTH_TOKEN_PATH"]).read_text()
    env = sweeps.environment(
        RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token or own, RAY_py_gcs_connect_timeout_s="5"
    )
    return subprocess.run(
        [sys.executable, "-c", ASK_THE_HEAD, address], env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One sweep: Ctrl-C as Ray starts, Ctrl-C later, `kill -9`, a torn line, an edited task, and at last its end."""
    folder = tmp_path_factory.mktemp("story")
    out, gates = folder / "out", Gates(folder)
    seen = {"folder": folder, "gates": gates, "survivors": {}}

    def end(name, sweep):
        seen[name], seen["survivors"][name] = sweep.end(), sweep.survivors()

    gates.hold(2)
    gates.hold(3)
    with Running("run", *gates.arguments(SERIES), "cluster.cpus=1", "--out=out", cwd=folder) as sweep:
        sweep.until(lambda: any(faulty.named(process, "gcs_server") for process in sweep.family()))
        os.killpg(sweep.process.pid, signal.SIGINT)
        end("early", sweep)

    with Running("resume", "--json", cwd=folder, env={"RAY_AUTH_MODE": "disabled"}) as sweep:
        sweep.until(lambda: gates.visits(2) and len(faulty.journalled(out)) == 2)
        seen["second writer"] = bitsweep("resume", cwd=folder)
        seen["asked"] = [ask_the_head(sweep, token) for token in (None, "0" * 64)]
        os.killpg(sweep.process.pid, signal.SIGINT)
        end("interrupted", sweep)
    seen["partial"] = (out / "results.json").read_text()

    gates.release(2)
    with Running("resume", cwd=folder) as sweep:
        sweep.until(lambda: gates.visits(3) and len(faulty.journalled(out)) == 3)
        sweep.process.kill()
        end("killed", sweep)
    seen["shown"] = bitsweep("show", "--json", cwd=folder)

    source = gates.file.read_text()
    gates.file.write_text("half a line (")
    gates.release(3)
    journal = out / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-100])
    with Running("resume", "--json", cwd=folder) as sweep:
        end("finished", sweep)
    gates.file.write_text(source)
    seen["visits"] = [len(gates.visits(n)) for n in range(SERIES)]
    return seen


def test_ctrl_c_while_ray_starts_exits_130_with_a_sweep_to_resume(story):
    assert story["early"].returncode == 130
    assert faulty.own_lines(story["early"].stderr) == [
        "bitsweep: interrupted",
        f"Nothing that finished is lost: `{shlex.join(sweeps.COMMAND)} resume out` goes on from here.",
    ]


def test_ctrl_c_exits_130_with_the_partial_results(story):
    assert story["interrupted"].returncode == 130, story["interrupted"].stderr
    document = json.loads(story["interrupted"].stdout)
    assert (document["complete"], document["pending"]) == (False, 3)
    assert faulty.thresholds(document) == faulty.planted([0, 1])
    assert json.loads(story["partial"]) == document


def test_the_embedded_ray_refuses_another_token_even_where_the_environment_turns_tokens_off(story):
    own, other = story["asked"]
    assert own.returncode == 0, own.stderr
    assert other.returncode != 0
    assert "token" in other.stderr.lower()


def test_a_sweep_has_one_writer(story):
    assert story["second writer"].returncode == 2
    assert "another bitsweep is working on" in story["second writer"].stderr


def test_kill_9_loses_nothing_that_finished(story):
    assert faulty.thresholds(json.loads(story["shown"].stdout)) == faulty.planted([0, 1, 2])


def test_no_process_outlives_any_ending(story):
    assert story["survivors"] == {"early": [], "interrupted": [], "killed": [], "finished": []}


def test_resume_says_that_it_goes_on_with_the_task_as_it_was(story):
    assert "gated.py changed after this sweep began" in faulty.own_lines(story["finished"].stderr)[0]


def test_resume_runs_only_the_missing_series_and_the_torn_one(story):
    assert story["visits"] == [1, 1, 3, 2, 1]


def test_resume_ends_as_an_unbroken_sweep_does_with_each_run_once(story):
    assert story["finished"].returncode == 0
    assert [line[:7] for line in faulty.own_lines(story["finished"].stderr)[1:]] == ["MLflow:"]
    unbroken = records.encode(probing.sweep(*story["gates"].arguments(SERIES)))
    document = json.loads(story["finished"].stdout)
    for key in ("complete", "hardware", "series", "crossings"):
        assert document[key] == unbroken[key]
    assert faulty.thresholds(document) == faulty.planted(range(SERIES))
    assert faulty.mlflow_runs(story["folder"] / "bitsweep-runs/mlflow.db") == [SERIES]


def test_resume_of_a_finished_sweep_writes_its_files_again_without_ray(story):
    out = story["folder"] / "out"
    journal = (out / "journal.jsonl").read_bytes()
    for name in ("results.json", "report.html"):
        (out / name).unlink()
    run = bitsweep(
        "resume", "--json", cwd=story["folder"], env={"RAY_ADDRESS": f"127.0.0.1:{faulty.free_port()}"}
    )
    assert run.returncode == 0, run.stderr
    assert (out / "results.json").read_text() == run.stdout == story["finished"].stdout
    assert (out / "report.html").exists()
    assert (out / "journal.jsonl").read_bytes() == journal
    assert faulty.mlflow_runs(story["folder"] / "bitsweep-runs/mlflow.db") == [SERIES]


def test_two_sweeps_at_once_in_one_new_folder_do_not_harm_each_other(tmp_path):
    gates = Gates(tmp_path)
    long = tmp_path / ("long" * 12)
    long.mkdir()
    with (
        Running("run", *gates.arguments(2), "cluster.cpus=1", "--json", cwd=tmp_path) as first,
        Running(
            "run", *gates.arguments(3), "cluster.cpus=1", "--json", cwd=tmp_path, env={"TMPDIR": str(long)}
        ) as other,
    ):
        for count, run in ((2, first.end()), (3, other.end())):
            assert run.returncode == 0, run.stderr
            assert faulty.thresholds(json.loads(run.stdout)) == faulty.planted(range(count))
    assert sorted(faulty.mlflow_runs(tmp_path / "bitsweep-runs/mlflow.db")) == [2, 3]
    assert list(long.iterdir()) == []
    for visit in gates.visits():
        assert visit["env"]["HOME"] == str(Path.home())
        assert not [name for name in visit["env"] if name.startswith("RAY_")]


def test_a_ray_that_fails_to_start_is_started_again(tmp_path):
    with Running("run", *Gates(tmp_path).arguments(1), "cluster.cpus=1", "--json", cwd=tmp_path) as sweep:
        [raylet] = sweep.until(
            lambda: [process for process in sweep.family() if faulty.named(process, "raylet")]
        )
        raylet.kill()
        run = sweep.end()
        assert run.returncode == 0, run.stderr
        assert faulty.thresholds(json.loads(run.stdout)) == faulty.planted([0])
        assert sweep.survivors() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_to_the_group_ends_with_the_results_and_130_however_busy_ray_is(tmp_path, number):
    gates = Gates(tmp_path)
    gates.hold(1)
    arguments = ["run", *gates.arguments(2), "cluster.cpus=1", "--out=out"]
    with Running(*arguments, cwd=tmp_path, command=[sys.executable, "-c", SLOW_TO_STOP]) as sweep:
        sweep.until(lambda: gates.visits(1) and faulty.journalled(tmp_path / "out"))
        os.killpg(sweep.process.pid, number)
        run = sweep.end()
        assert (run.returncode, sweep.survivors()) == (130, []), run.stderr
    assert faulty.thresholds(json.loads((tmp_path / "out/results.json").read_text())) == faulty.planted([0])


def test_an_unexpected_error_shows_its_traceback_and_ends_everything(tmp_path):
    arguments = ["run", "task=dot", "framework=numpy", "size=2", "cluster.cpus=1"]
    with Running(*arguments, cwd=tmp_path, command=[sys.executable, "-c", BUGGY]) as sweep:
        run = sweep.end()
        assert run.returncode == 3
        assert "Traceback" in run.stderr
        assert "ZeroDivisionError" in run.stderr
        assert sweep.survivors() == []


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:{closed}", "Connection refused"),
        ("ray://127.0.0.1:{closed}", "HOST:PORT"),
        ("127.0.0.1:port", "Port"),
        ("127.0.0.1:{open}", "does not answer as a Ray head"),
    ],
)
def test_a_cluster_that_cannot_be_joined_is_one_message_and_leaves_nothing(tmp_path, address, message):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        target = address.format(closed=faulty.free_port(), open=mute.getsockname()[1])
        run = bitsweep(
            "run",
            "task=dot",
            "--out=a/b",
            cwd=tmp_path,
            env={"RAY_ADDRESS": target, "RAY_AUTH_TOKEN": "0" * 64},
        )
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert line.startswith(f"bitsweep: cannot join the Ray cluster at {target}")
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_a_message_and_exit_3_and_resume_finishes(tmp_path):
    network.require()
    gates, disk = Gates(tmp_path), tmp_path / "disk"
    disk.mkdir()
    with contextlib.closing(network.Host()) as host:

        def run(*arguments):
            return host.run(*sweeps.COMMAND, *arguments, cwd=tmp_path, env=sweeps.environment(), check=False)

        host.mount(disk, "24k")
        full = run("run", *gates.arguments(12), "cluster.cpus=1", "--out=disk/out", "--json")
        assert full.returncode == 3
        assert "cannot write disk/out/journal.jsonl: No space left on device" in full.stderr, full.stderr
        assert "Traceback" not in full.stderr
        kept = faulty.thresholds(json.loads(full.stdout))
        assert 0 < len(kept) < 12

        no_start = run("run", *gates.arguments(1), "--out=disk/another")
        assert no_start.returncode == 3
        assert host.run("ls", disk).stdout == "out\n"

        # Room for the whole journal and MLflow's small files, and not for results.json beside it.
        plan, hardware, series, *_ = host.run("cat", disk / "out/journal.jsonl").stdout.splitlines()
        host.run("mount", "-o", f"remount,size={len(plan + hardware + 12 * series) + 4 * 4096}", disk)
        publishing = run("resume", "disk/out", "--json")
        assert publishing.returncode == 3
        assert "bitsweep: cannot write disk/out/results.json: No space left on device" in publishing.stderr
        assert json.loads(publishing.stdout)["complete"]

        host.run("mount", "-o", "remount,size=4m", disk)
        finished = run("resume", "disk/out", "--json")
    assert finished.returncode == 0, finished.stderr
    assert faulty.thresholds(json.loads(finished.stdout)) == faulty.planted(range(12))
    assert [len(gates.visits(n)) for n, _ in kept] == [1] * len(kept)
    assert faulty.mlflow_runs(tmp_path / "bitsweep-runs/mlflow.db") == [12]


@contextlib.contextmanager
def mlflow_server(folder, port):
    def answers():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=30).status == 200

    script = [bundled.folder("cluster") / "mlflow-server.sh"]
    with Running(folder, f"--port={port}", cwd=folder.parent, env=faulty.ON_PATH, command=script) as server:
        try:
            server.until(answers)
            yield
        finally:
            family = server.family()
            os.killpg(server.process.pid, signal.SIGKILL)
            psutil.wait_procs(family, timeout=10)


def test_a_sweep_outlives_its_mlflow_server_and_resume_logs_the_rest_once(tmp_path):
    gates, store, port = Gates(tmp_path), tmp_path / "server", faulty.free_port()
    env = {"MLFLOW_TRACKING_URI": f"http://me:pass-word@127.0.0.1:{port}"}
    store.mkdir()
    (store / "password").write_text("pass-word")
    gates.hold(1)
    with contextlib.ExitStack() as stack:
        with mlflow_server(store, port):
            arguments = ["run", *gates.arguments(3), "cluster.cpus=1", "mlflow=server"]
            sweep = stack.enter_context(Running(*arguments, cwd=tmp_path, env=env))
            sweep.until(lambda: gates.visits(1) and faulty.mlflow_runs(store / "mlflow.db") == [1])
        gates.release(1)
        run = sweep.end()
    assert run.returncode == 0
    assert "MLflow logging did not finish" in run.stdout

    with mlflow_server(store, port):
        resumed = bitsweep("resume", cwd=tmp_path, env=env)
    assert f"MLflow: http://127.0.0.1:{port}/" in resumed.stdout
    assert faulty.mlflow_runs(store / "mlflow.db") == [3]
    written = [path.read_bytes() for path in (tmp_path / "bitsweep-runs").rglob("*") if path.is_file()]
    assert not any(b"pass-word" in text for text in (*written, (run.stdout + run.stderr).encode()))
