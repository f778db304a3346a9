"""Which classes a sweep takes in and waits for, on an executor whose nodes follow a script."""

import contextlib

import pytest

from bitsweep.core.errors import UserError
from bitsweep.schedule.executor import Watcher
from bitsweep.store import folders, journal
from bitsweep.store.journal import Journal
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes
from support import probing
from support.scripted import CPU, GPU, Scripted, probe


class Growing(Scripted):
    """Starts with a CPU class. What is waited for brings `later`, or else ends in `failure`."""

    def __init__(self, later=(), failure="late", script=None):
        super().__init__(script or probe(), [CPU])
        self._later, self._failure, self.waited_for = list(later), failure, []

    def ask_for(self, need):
        return "coming"

    def wait_for(self, needs, until, watcher):
        if not until():
            self.waited_for += [need.what for need in needs]
            self._classes += self._later
        return None if until() else self._failure


def run(folder, executor, *arguments, retry=False):
    plan = probing.plan_of("task=linear", "size=1..4", *arguments or ["device=cpu,cuda"])
    stored = Journal(folder) if folders.holds_sweep(folder) else Journal.create(folder, plan)
    with contextlib.closing(stored):
        run_passes(Sweep(stored, executor, {}, Watcher()), retry=retry)
        return stored.state.results()


def placed(results):
    return sorted((s.settings["device"], s.hardware or "", s.status) for s in results.series)


EVERYWHERE = [("cpu", "cpu", "ok"), ("cpu", "gpu", "ok"), ("cuda", "gpu", "ok")]


def test_cpu_work_goes_first_and_a_gpu_node_is_then_waited_for(tmp_path):
    executor = Growing([GPU])
    results = run(tmp_path, executor)
    assert (placed(results), results.complete) == (EVERYWHERE, True)
    assert [job.hardware for job in executor.jobs] == ["cpu", "gpu", "gpu"]


def test_a_gpu_node_that_comes_too_late_leaves_its_series_pending_for_resume(tmp_path):
    results = run(tmp_path, Growing())
    assert (placed(results), results.pending, results.complete) == ([("cpu", "cpu", "ok")], 1, False)
    assert placed(run(tmp_path, Growing([GPU]))) == EVERYWHERE


@pytest.mark.parametrize("executor", [Growing(failure="none"), Scripted(probe(), [CPU])])
def test_a_gpu_that_is_not_to_be_had_is_unsupported(tmp_path, executor):
    results = run(tmp_path, executor)
    assert (placed(results), results.complete) == ([("cpu", "cpu", "ok"), ("cuda", "", "unsupported")], True)


def test_only_a_retry_looks_again_for_a_gpu_that_was_not_to_be_had(tmp_path):
    before = run(tmp_path, Scripted(probe(), [CPU]))
    assert run(tmp_path, Scripted(probe(), [CPU, GPU])) == before
    assert run(tmp_path, Scripted(probe(), [CPU]), retry=True) == before
    assert placed(run(tmp_path, Scripted(probe(), [CPU, GPU]), retry=True)) == EVERYWHERE


def test_a_sweep_that_is_interrupted_while_a_gpu_may_come_calls_nothing_unsupported(tmp_path):
    def interrupt(job):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, Growing(script=interrupt))
    results = journal.read(tmp_path).results()
    assert (results.series, results.pending) == ((), 2)


def test_a_sweep_with_no_use_for_a_gpu_waits_for_none(tmp_path):
    executor = Growing([GPU])
    assert placed(run(tmp_path, executor, "device=cpu")) == [("cpu", "cpu", "ok")]
    assert executor.waited_for == []


def test_a_class_that_is_named_is_waited_for_and_alone_is_measured(tmp_path):
    assert placed(run(tmp_path / "a", Growing([GPU]), "hardware=fast")) == [("cpu", "gpu", "ok")]
    with pytest.raises(UserError, match='no class matches "tpu"'):
        run(tmp_path / "b", Growing([GPU]), "hardware=tpu")
