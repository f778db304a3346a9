"""A sweep that goes on from another folder, or after its task or the task's data has changed. The probes are real."""

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitsweep.core.errors import UserError
from bitsweep.plan import sources
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store import task_copies
from bitsweep.store.journal import Journal
from bitsweep.sweep import explaining, fixing
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes
from support import probing

# Its bits change at the sum of what it reads: 1 from each place, and from a neighbouring module.
TASK = """
from pathlib import Path
import numpy as np
from bitsweep import Workload
from neighbour import ONE

def named(case):
    return planted(case, ONE + int(np.load("named.npy")[0]))

def computed(case):
    here, name = Path(__file__).resolve().parent, "".join(["rows", ".n", "py"])
    rows = [np.load(folder / name) for folder in (Path(), here / "data", here.parent / "shared")]
    return planted(case, ONE + sum(int(each[0]) for each in rows), rows[2][1])

def planted(case, step, shift=0):
    x = case.randn(case.max_size, 4) + np.float32(shift)
    return Workload(lambda x: np.nextafter(x, np.float32(99)) if len(x) >= step else x, x)
"""


@pytest.fixture
def project(tmp_path, write):
    write("project/tasks/mine.py", TASK)
    write("project/tasks/neighbour.py", "ONE = 1")
    for folder in ("project", "project/tasks/data", "project/shared"):
        (tmp_path / folder).mkdir(exist_ok=True)
        np.save(tmp_path / folder / "rows.npy", [1, 0])
    np.save(tmp_path / "project/named.npy", [1])
    return tmp_path / "project"


def planned(project, function):
    """Make the sweep's folder from within the project, as `run` does, and leave."""
    os.chdir(project)
    plan = probing.plan_of(f"task=tasks/mine.py:{function}", "framework=numpy", "size=1..6", "trials=2")
    os.chdir(project.parent)
    files = sources.load(plan.tasks.values())
    Journal.create(Path("out"), replace(plan, started_in=str(project)), files).close()
    return plan.tasks.values()


def go_on(*passes):
    with (
        contextlib.closing(Journal(Path("out"))) as journal,
        contextlib.closing(SerialExecutor()) as executor,
    ):
        files = sources.load(journal.state.plan.tasks.values(), task_copies.read(journal.folder))
        sweep = Sweep(journal, executor, files, Watcher())
        for work in passes or [run_passes]:
            work(sweep)
        [series] = journal.state.results().series
        assert series.status == "ok", series.reason
        return series, sweep.undone


def thresholds():
    return [threshold.size for threshold in go_on()[0].thresholds]


def test_a_task_runs_in_the_folder_that_its_sweep_began_in(project):
    tasks = planned(project, "computed")
    assert (thresholds(), sources.edited(tasks)) == ([4], [])


def test_an_edited_task_runs_as_it_was_and_finds_data_by_any_path(project):
    tasks = planned(project, "computed")
    edited = [project / "tasks" / name for name in ("mine.py", "neighbour.py")]
    for path in edited:
        path.write_text("half a line (")
    assert (thresholds(), sorted(sources.edited(tasks))) == ([4], edited)
    assert [path.read_text() for path in edited] == ["half a line ("] * 2
    assert (project / "shared/rows.npy").exists(), "removing the mirror must not follow its links"


def test_a_sweep_goes_on_with_its_named_data_after_the_project_is_gone(project):
    planned(project, "named")
    shutil.rmtree(project)
    assert thresholds() == [2]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:300])])
def test_without_its_copy_a_sweep_takes_unchanged_files_and_refuses_others(project, damage):
    tasks = planned(project, "named")
    damage(Path("out", task_copies.FILE))
    assert len(sources.load(tasks, task_copies.read(Path("out")))) == 3
    (project / "tasks/neighbour.py").write_text("ONE = 2")
    with pytest.raises(UserError, match=r"neighbour\.py has changed"):
        go_on()


def test_explain_and_fix_refuse_data_that_has_changed_and_go_on_once_it_is_back(project):
    planned(project, "computed")
    go_on()
    np.save(project / "shared/rows.npy", [1, 5])
    series, undone = go_on(explaining.explain, fixing.fix)
    assert "other inputs than were measured" in series.thresholds[0].cause.summary
    assert (list(undone), series.remedies) == ([series.id], ())
    assert "other inputs than were measured" in series.failed_remedies[0].summary
    np.save(project / "shared/rows.npy", [1, 0])
    series, undone = go_on(explaining.explain)
    assert ("other inputs" in series.thresholds[0].cause.summary, undone) == (False, {})
