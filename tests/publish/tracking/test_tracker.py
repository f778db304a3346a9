import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from bitsweep.protocol.journal import Repeat, ThresholdCauses, WordedCause, WordedRemedies
from bitsweep.protocol.measuring import Observation
from bitsweep.publish import terminal
from bitsweep.publish.tracking import stores
from bitsweep.publish.tracking import tracker as tracker_module
from bitsweep.results import Cause, Remedy, Series
from bitsweep.store import journal
from support import manual, planted
from support.tracking import assert_whole, client, history, log, of_sweep, runs, tracker, until, working_in

STORE = Path("bitsweep-runs/mlflow.db")


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Two sweeps, logged at once into a store that did not exist, under a path that URIs dislike."""
    home = tmp_path_factory.mktemp("tracking") / "50% of my runs"
    first = planted.sweep(home / "first", "params.at=4,12", "variant.nudge=0,1", "device=cpu")
    planted.sweep(home / "second", "framework=numpy,cupy", "device=cpu,cuda")
    with working_in(home), tracker(Path("first")) as first_tracker, tracker(Path("second")) as other:
        messages = [first_tracker.finish(), other.finish()]
    # The tests read a copy whose path fits a URI.
    return home, shutil.copy(home / STORE, home.parent / "read.db"), first, messages


@pytest.fixture
def moved(logged, tmp_path):
    home = shutil.copytree(logged[0], tmp_path / "moved")
    with working_in(home):
        yield home


def child_process():
    # A new process's command line is empty for a moment after Popen returns.
    [child] = until(
        lambda: [
            process
            for process in psutil.Process().children()
            if process.status() != "zombie" and "tracking.child" in " ".join(process.cmdline())
        ]
    )
    return child


def append(folder, *records):
    with (folder / "journal.jsonl").open("ab") as stream:
        stream.writelines(map(journal.to_line, records))


@pytest.mark.slow
def test_two_sweeps_at_once_share_a_new_store_quietly(logged):
    home, store, _, messages = logged
    assert messages == [
        f"MLflow: the runs are in {STORE}; open them with `{terminal.program()} ui {name}`"
        for name in ("first", "second")
    ]
    parents, _ = runs(store)
    assert [run.info.status for run in parents] == ["FINISHED"] * 2
    assert len({run.info.experiment_id for run in parents}) == 1
    assert sorted(path.name for path in home.iterdir()) == ["bitsweep-runs", "first", "second"]


def test_each_series_is_a_child_run_named_by_what_differs(logged):
    _, store, results, _ = logged
    [parent], children = runs(store, of_sweep(results))
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert {run.data.tags["bitsweep.series"] for run in children} == {series.id for series in results.series}
    [run] = [run for run in children if run.info.run_name.startswith("steps params.at=4 variant.nudge=1 (")]
    [hardware] = results.hardware.values()
    assert {
        "task": "steps",
        "dtype": "float32",
        "params.at": "4",
        "cpu": hardware.cpu,
    }.items() <= run.data.params.items()
    assert (run.data.tags["verdict"], run.data.tags["differs_across"]) == ("rounding", ",variant.nudge,")
    assert history(store, run, "bits_changed") == [(size, size in (4, 10)) for size in range(1, 17)]
    assert history(store, run, "crossings_differing") == [(1, 0), (9, 0), (10, 1), (16, 1)]


def test_a_table_shows_a_lines_peak_and_not_its_last_size(logged):
    _, store, results, _ = logged
    _, children = runs(store, f"{of_sweep(results)} and metrics.bits_changed = 1")
    assert len(children) == 4
    for run in children:
        assert history(store, run, "change_eps")[-1] == (16, 0)
        assert run.data.metrics["change_eps"] == run.data.metrics["max_eps"] > 0
        assert run.data.metrics["crossings_differing"] == run.data.metrics["max_crossings_differing"] == 1


def test_mlflow_takes_each_filter_in_the_manual(logged):
    [filters] = manual.blocks("docs/mlflow-ui.md", "sql")
    found = [len(runs(logged[1], condition)[1]) for condition in filters.splitlines()]
    assert any(found)


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("metrics.first_threshold < 8", 2),
        ("metrics.thresholds = 2", 2),
        ("tags.threshold_sizes LIKE '%,12,%'", 2),
        ("tags.threshold_sizes LIKE '%,2,%'", 0),
        ("params.blas = 'openblas' and params.Sweep LIKE '% first'", 4),
        ("params.`params.at` = '12' and metrics.first_threshold = 10", 1),
    ],
)
def test_thresholds_are_searchable(logged, condition, count):
    assert len(runs(logged[1], f"{of_sweep(logged[2])} and {condition}")[1]) == count


def test_the_parent_holds_the_sweeps_files(logged):
    home, store, results, _ = logged
    [parent], _ = runs(store, of_sweep(results))
    files = Path(client(store).download_artifacts(parent.info.run_id, ""))
    for name in ("summary.txt", "config.yaml", "results.json", "report.html"):
        assert (files / name).read_bytes() == (home / "first" / name).read_bytes()
    assert (parent.data.metrics["series_ok"], parent.data.metrics["crossings_that_differ"]) == (4, 2)


def test_a_series_that_cannot_run_is_a_run_without_metrics(logged):
    _, children = runs(logged[1], "tags.status = 'unsupported'")
    assert children
    assert {(run.info.status, len(run.data.metrics)) for run in children} == {("KILLED", 0)}


@pytest.mark.slow
def test_later_records_change_only_their_own_runs_even_after_a_move(logged, moved):
    results, folder = logged[2], moved / "first"
    explained, unsteady, *_ = results.series
    before = {run.data.tags["bitsweep.series"]: run for run in runs(logged[1], of_sweep(results))[1]}
    append(
        folder,
        ThresholdCauses(series=explained.id, causes={4: WordedCause(cause=Cause(summary="Another kernel."))}),
        WordedRemedies(series=results.series[2].id, held=(Remedy(summary="Pad it."),), failed=()),
        Repeat(series=unsteady.id, broke=((10, 10),)),
    )
    (folder / "scripts").mkdir()
    (folder / "scripts/steps_at_4.py").write_text("print('another kernel')")
    with working_in(folder), tracker(Path()) as running:
        assert "the runs are in ../bitsweep-runs/mlflow.db" in running.finish()
    [parent], children = runs(moved / STORE, of_sweep(results))
    after = {run.data.tags["bitsweep.series"]: run for run in children}
    assert len(children) == len(before)
    assert after[explained.id].data.tags["cause"] == "Another kernel."
    assert after[results.series[2].id].data.tags["remedy"] == "Pad it."
    assert after[unsteady.id].data.tags["verdict"] == "nondeterministic"
    assert (
        after[unsteady.id].data.tags["threshold_sizes"] == ",4,"
    )  # It lies below the first size that varies.
    assert len(history(moved / STORE, after[unsteady.id], "bits_changed")) == 9
    for name in (series.id for series in results.series[2:]):
        assert after[name].info.run_id == before[name].info.run_id
        assert len(history(moved / STORE, after[name], "bits_changed")) == 16
    assert parent.info.artifact_uri.startswith(moved.as_uri())
    assert_whole(moved / STORE, folder)


@pytest.mark.slow
def test_series_are_logged_as_they_finish_and_once_after_a_resume(logged, moved):
    folder = moved / "live"
    results = planted.sweep(folder, "params.at=4,5,6")
    plan, seen, *observed = journal.Follower(folder).poll()
    blank = {"id": observed[1].series.id, "task": "steps", "settings": observed[1].series.settings}
    lost = Observation(series=Series(**blank, status="failed", reason="node lost"), lost=True)
    (folder / "journal.jsonl").unlink()
    append(folder, plan, seen, observed[0])

    def statuses():
        return sorted(
            run.info.status for part in runs(moved / STORE, of_sweep(results), deleted=True) for run in part
        )

    with tracker(folder):
        until(lambda: statuses() == ["FINISHED", "RUNNING"])
        child = child_process()
        append(folder, lost)
        until(lambda: statuses() == ["FAILED", "FINISHED", "RUNNING"])
    assert not child.is_running()
    assert statuses() == ["FAILED", "FINISHED", "KILLED"]

    append(folder, *observed[1:])
    with tracker(folder) as running:
        running.finish()
    assert statuses() == ["FINISHED"] * 4
    assert sorted(
        run.data.metrics["first_threshold"] for run in runs(moved / STORE, of_sweep(results))[1]
    ) == [4, 5, 6]


@pytest.mark.slow
def test_retries_late_classes_and_new_remedies_leave_each_series_once_in_its_last_state(moved):
    folder, store = moved / "late", moved / STORE
    results = planted.sweep(folder, "params.at=4,5", "variant.nudge=0,1")
    plan, first_class, *rest = journal.Follower(folder).poll()
    observed = [record for record in rest if isinstance(record, Observation)]
    ids = [observation.series.id for observation in observed]

    def without_result(observation, status, **fields):
        series = observation.series
        same = {name: getattr(series, name) for name in ("id", "task", "settings", "hardware")}
        return Observation(series=Series(**same, status=status, reason="not this time", **fields))

    def remedy(summary):
        return WordedRemedies(series=ids[3], held=(Remedy(summary=summary),), failed=())

    def children():
        return {run.data.tags["bitsweep.series"]: run for run in runs(store, of_sweep(results))[1]}

    (folder / "journal.jsonl").unlink()
    failed = without_result(observed[0], "failed", effective={"only.then": 1})
    append(folder, plan, first_class, failed, without_result(observed[1], "unsupported"), *observed[2:])
    append(folder, remedy("Pad it."))
    log(folder)
    assert assert_whole(store, folder).data.metrics["series_failed"] == 1

    late = replace(first_class, id="late", hardware=replace(first_class.hardware, cpu="A later CPU"))
    with tracker(folder) as running:
        append(folder, *rest, remedy("Split it."))
        until(lambda: {run.info.status for run in children().values()} == {"FINISHED"})
        append(folder, late)
        for slot in journal.read(folder).missing():
            [twin] = [seen for seen in observed if seen.series.settings == dict(slot.point.settings)]
            append(folder, replace(twin, series=replace(twin.series, id=slot.id, hardware="late")))
        running.finish()
    totals, last = assert_whole(store, folder).data.metrics, children()
    assert [totals[f"series_{status}"] for status in ("ok", "failed", "unsupported")] == [8, 0, 0]
    assert last[ids[3]].data.tags["remedy"] == "Split it."
    assert sorted(run.data.tags["series_name"].partition(" on ")[2] for run in last.values()) == sorted(
        [first_class.id, "late"] * 4
    )


@pytest.mark.slow
def test_a_series_that_no_node_could_run_gives_way_to_a_late_gpus(logged, moved):
    folder = moved / "second"
    [first_class] = journal.read(folder).classes.values()
    waiting = {slot.id for slot in journal.read(folder).slots() if slot.hardware is None}
    append(folder, replace(first_class, id="late", hardware=replace(first_class.hardware, gpu="A card")))
    for slot in journal.read(folder).missing():
        place = {
            "id": slot.id,
            "task": "steps",
            "settings": dict(slot.point.settings),
            "hardware": slot.hardware,
        }
        append(folder, Observation(series=Series(**place, status="failed", reason="it raised")))
    log(folder)
    assert_whole(moved / STORE, folder)
    assert not waiting & set(stores.read_logged(folder).runs)


def test_a_deleted_experiment_does_not_end_logging(logged, moved):
    client(moved / STORE).delete_experiment(stores.read_logged(moved / "first").experiment)
    with tracker(moved / "first") as running:
        running.finish()
    assert len(runs(moved / STORE)[1]) == len(logged[2].series)
    assert (
        client(moved / STORE).get_experiment(stores.read_logged(moved / "first").experiment).name
        == "bitsweep-2"
    )


@pytest.mark.slow
def test_a_damaged_store_is_reported_and_left_alone(moved):
    (moved / STORE).write_bytes(b"not a database" * 100)
    with tracker(Path("first")) as running:
        message = running.finish()
    assert "file is not a database" in message
    assert "`bitsweep resume first`" in message
    assert (moved / STORE).read_bytes() == b"not a database" * 100


@pytest.mark.parametrize(("fault", "words"), [(signal.SIGKILL, "status -9"), (signal.SIGSTOP, "no answer")])
def test_a_child_that_dies_or_hangs_does_not_hold_the_sweep(moved, monkeypatch, fault, words):
    monkeypatch.setattr(tracker_module, "STALL", 1.0)
    monkeypatch.setattr(tracker_module, "GRACE", 0.1)
    with tracker(Path("first")) as running:
        child = child_process()
        assert stores.NO_TELEMETRY.items() <= child.environ().items()
        child.send_signal(fault)
        assert words in running.finish()
    assert not child.is_running()


def test_a_password_that_was_not_stored_is_asked_for(moved):
    (moved / "first/mlflow.json").write_text(json.dumps({"uri": "http://me:***@127.0.0.1:1"}))
    with tracker(Path("first")) as running:
        assert "put the whole URI in MLFLOW_TRACKING_URI" in running.finish()
