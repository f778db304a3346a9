"""Each process of a sweep gets the environment that is meant for it, and `--verbose` says what they do."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import faulty
from support.faulty import Gates, Running

pytestmark = pytest.mark.slow

# More than Ray is given in one task.
SERIES = 40
# The command line, noting every variable that bitsweep sets. MLflow starts once Ray is starting.
WATCHED = """
import json, os, sys, threading, time
from bitsweep.cli import app
from bitsweep.publish.tracking import Tracker

def note(event, arguments):
    if event in ("os.putenv", "os.unsetenv") and sys._getframe(2).f_globals["__name__"].startswith("bitsweep"):
        with open("changes", "a") as changes:
            print(json.dumps([os.fsdecode(arguments[0]), threading.active_count()]), file=changes)

def enter_late(tracker, enter=Tracker.__enter__):
    while "ray" not in sys.modules:
        time.sleep(0.01)
    return enter(tracker)

sys.addaudithook(note)
Tracker.__enter__ = enter_late
app.main()
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environments")
    home, gates = folder / "home", Gates(folder)
    home.mkdir()
    gates.hold(0)
    arguments = [
        "run",
        *gates.arguments(SERIES),
        "cluster.cpus=1",
        "mlflow.uri=sqlite:///~/x.db",
        "--json",
        "-v",
    ]
    env = {"HOME": str(home), "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/outranked.db"}
    with Running(*arguments, cwd=folder, env=env, command=[sys.executable, "-c", WATCHED]) as sweep:
        sweep.until(lambda: gates.visits(0))
        processes = {
            " ".join(process.cmdline()): process.environ()
            for process in sweep.family()
            if faulty.alive(process)
        }
        private = {
            line: (Path(variables["HOME"], "ray_bootstrap_config.yaml").exists())
            for line, variables in processes.items()
            if "HOME" in variables
        }
        gates.release(0)
        run = sweep.end()
    assert run.returncode == 0, run.stderr
    return {
        "folder": folder,
        "home": home,
        "gates": gates,
        "run": run,
        "processes": processes,
        "private": private,
    }


def only(by_command_line, pattern):
    [value] = [value for line, value in by_command_line.items() if re.search(pattern, line)]
    return value


def test_a_store_under_the_users_home_lands_there_and_outranks_the_variable(swept):
    assert faulty.mlflow_runs(swept["home"] / "x.db") == [SERIES]
    assert not (swept["folder"] / "outranked.db").exists()


@pytest.mark.parametrize("child", [r"tracking\.child", r"watchdog\.py"])
def test_the_drivers_own_children_get_the_users_home_and_none_of_rays_variables(swept, child):
    variables = only(swept["processes"], child)
    assert variables["HOME"] == str(swept["home"])
    assert not {"RAY_TMPDIR", "RAY_AUTH_MODE", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"} & variables.keys()


@pytest.mark.parametrize("daemon", [r"^\S+/gcs_server ", r"^\S+/raylet "])
def test_rays_daemons_get_a_private_home_loopback_and_a_token(swept, daemon):
    variables = only(swept["processes"], daemon)
    assert only(swept["private"], daemon)
    assert (variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], variables["RAY_AUTH_MODE"]) == ("0", "token")


def test_a_probe_gets_the_users_home_and_not_the_configs_store(swept):
    for visit in swept["gates"].visits():
        assert visit["env"]["HOME"] == str(swept["home"])
        assert visit["env"]["MLFLOW_TRACKING_URI"].endswith("outranked.db")


def test_the_driver_sets_its_variables_before_any_thread_and_never_home(swept):
    changes = [json.loads(line) for line in (swept["folder"] / "changes").read_text().splitlines()]
    names = [name for name, _ in changes]
    assert {threads for _, threads in changes} == {1}
    assert len(names) == len(set(names))
    assert not {"HOME", "MLFLOW_TRACKING_URI"} & set(names)


def test_a_workers_probe_stays_warm_from_one_task_to_the_next(swept):
    assert swept["run"].stderr.count(" starts on ") > 1
    assert len({visit["pid"] for visit in swept["gates"].visits()}) == 1


def test_verbose_tells_each_step_on_standard_error_alone(swept):
    assert json.loads(swept["run"].stdout)["complete"]
    steps = [
        "starting an embedded Ray",
        "1 CPU, 0 GPU",
        "pass: measuring",
        "pass: examining",
        f"logged {SERIES} series",
    ]
    assert [step for step in steps if step not in swept["run"].stderr] == []
