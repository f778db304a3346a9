"""Passes that are cut short, fail or are asked for again, on an executor that follows a script."""

import contextlib
import functools
from dataclasses import replace

import pytest

from bitsweep.core import records
from bitsweep.protocol.explaining import SideFacts, SideRequest, ThresholdRequest, TraceRequest
from bitsweep.protocol.fixing import Attempt, SettingsRequest, Wrapper, WrapperAttempts, WrapperRequest
from bitsweep.protocol.journal import Amendment
from bitsweep.protocol.measuring import MeasureRequest
from bitsweep.protocol.outcomes import Failed, Lost, Ok, Unsupported
from bitsweep.store import journal
from bitsweep.store.journal import Journal
from bitsweep.sweep import explaining, fixing
from support import probing, scripted
from support.scripted import probe, unless, with_a_threshold

NO_REPLY = [Failed("it broke"), Lost("it broke"), Unsupported("it broke")]


@functools.cache
def plan_of(*arguments):
    return probing.plan_of("task=linear", "size=1..8", *arguments)


@pytest.fixture
def run(tmp_path):
    def run_sweep(script, *arguments, folder=tmp_path, **options):
        return scripted.run(folder, plan_of(*arguments or ["threads=1,2"]), script, **options)

    return run_sweep


def interrupted_after(count, script):
    answered = []

    def interrupting(job):
        if len(answered) == count:
            raise KeyboardInterrupt
        answered.append(job)
        return script(job)

    return interrupting


def requests(jobs):
    return [records.encode(job.request) for job in jobs]


def held(results):
    return [[remedy.details["name"] for remedy in series.remedies] for series in results.series]


def fix_and_tell(undone):
    def work(sweep):
        fixing.fix(sweep)
        undone.update(sweep.undone)

    return work


def three_counts(job):
    """The script of a probe with a threshold, whose bits also differ between counts of threads."""
    own = probe(lambda job, size: job.settings.threads)
    match job.request:
        case MeasureRequest():
            measured = with_a_threshold(job).reply
            return Ok(
                replace(measured, series=replace(measured.series, digests=own(job).reply.series.digests))
            )
        case TraceRequest():
            return Ok(dict.fromkeys(job.request.sizes, ()))
        case SideRequest():
            return Ok(tuple(SideFacts(side=None) for _ in job.request.questions))
    return with_a_threshold(job) or own(job)


def crossing_only(job):
    """The script of a probe whose bits differ only between counts of threads, and agree row by row."""
    bits = Attempt(digests={1: str(job.settings.threads)}, seconds={1: 1.0}, trials=8)
    if isinstance(job.request, WrapperRequest):
        same = replace(bits, digests={1: "same"})
        return Ok(WrapperAttempts(baseline=bits, attempts=((Wrapper("row_by_row"), same),)))
    return (
        Ok(bits)
        if isinstance(job.request, SettingsRequest)
        else probe(lambda j, size: j.settings.threads)(job)
    )


@pytest.mark.parametrize("script", [three_counts, crossing_only])
def test_fix_interrupted_anywhere_asks_for_nothing_twice_and_ends_as_an_unbroken_one(run, tmp_path, script):
    run(script, folder=tmp_path / "whole")
    whole, every_job = run(script, folder=tmp_path / "whole", work=fixing.fix)
    assert all(held(whole))
    for count in range(len(every_job)):
        folder = tmp_path / str(count)
        run(script, folder=folder)
        with pytest.raises(KeyboardInterrupt):
            run(interrupted_after(count, script), folder=folder, work=fixing.fix)
        so_far = journal.read(folder).results()
        assert not any("nothing to compare" in r.summary for s in so_far.series for r in s.failed_remedies)
        if sum(isinstance(job.request, WrapperRequest) for job in every_job[:count]) == 2:
            assert all(held(so_far))
        results, jobs = run(script, folder=folder, work=fixing.fix)
        assert (results, requests(jobs)) == (whole, requests(every_job[count:]))


def test_a_finished_fix_asks_and_writes_nothing(run, tmp_path):
    run(three_counts)
    results, _ = run(three_counts, work=fixing.fix)
    before = (tmp_path / "journal.jsonl").read_bytes()
    assert run(None, classes=(), work=fixing.fix) == (results, [])
    assert (tmp_path / "journal.jsonl").read_bytes() == before


def test_a_wrapper_that_has_held_is_kept_though_its_probe_then_dies(run):
    def work(sweep):
        def dying(jobs, files, watcher, more):
            for job in jobs:
                if isinstance(job.request, WrapperRequest):
                    watcher.interim(job, records.encode(with_a_threshold(job).reply))
                    yield job, Failed("it crashed")
                else:
                    yield job, with_a_threshold(job)

        sweep.executor.run = dying
        fixing.fix(sweep)
        assert len(sweep.undone) == 1

    run(with_a_threshold, "threads=1")
    assert held(run(None, "threads=1", work=work)[0]) == [["tiles of 16 rows in head"]]


@pytest.mark.parametrize("outcome", NO_REPLY, ids=lambda outcome: outcome.status)
@pytest.mark.parametrize("failing", [WrapperRequest, SettingsRequest])
def test_a_later_release_that_cannot_run_its_fix_keeps_every_remedy(run, monkeypatch, outcome, failing):
    run(crossing_only)
    before, _ = run(crossing_only, work=fixing.fix)
    assert held(before) == [["row by row"], ["row by row", "threads=1"]]
    monkeypatch.setattr(fixing, "__version__", "99")
    broken, undone = unless(lambda job: isinstance(job.request, failing), outcome, crossing_only), {}
    after, jobs = run(broken, work=fix_and_tell(undone))
    assert (bool(jobs), held(after)) == (True, held(before))
    assert bool(undone) == (failing is WrapperRequest or isinstance(outcome, Lost))


def test_a_fix_that_reaches_no_node_says_so_and_the_next_one_does_it(run):
    run(crossing_only)
    undone = {}
    run(None, classes=(), work=fix_and_tell(undone))
    assert [reason.kind for reason in undone.values()] == ["unreachable"] * 2
    assert all(held(run(crossing_only, work=fixing.fix)[0]))


def test_explain_records_a_crossing_once_its_own_sides_have_answered(run, tmp_path):
    run(three_counts, "threads=1,2,3")

    def last_side_is_interrupted(job):
        if isinstance(job.request, SideRequest) and job.settings.threads == 3:
            raise KeyboardInterrupt
        return three_counts(job)

    with pytest.raises(KeyboardInterrupt):
        run(last_side_is_interrupted, "threads=1,2,3", work=explaining.explain)
    assert [c.values for c in journal.read(tmp_path).results().crossings if c.cause] == [(1, 2)]
    results, jobs = run(three_counts, "threads=1,2,3", work=explaining.explain)
    assert all(crossing.cause for crossing in results.crossings)
    assert not any(isinstance(job.request, ThresholdRequest) for job in jobs)


def retry(folder, **amended):
    with contextlib.closing(Journal(folder)) as stored:
        stored.append(Amendment(retry=tuple(stored.state.failed()), **amended))


def test_a_retry_runs_only_what_failed_and_its_timeout_lasts(run, tmp_path):
    outcomes = {2: Failed("timed out"), 3: Unsupported("never")}
    run(lambda job: outcomes.get(job.settings.threads) or three_counts(job), "threads=1,2,3")
    retry(tmp_path, timeout=900.0)
    results, jobs = run(three_counts, "threads=1,2,3")
    assert [job.settings.threads for job in jobs if isinstance(job.request, MeasureRequest)] == [2]
    assert ([s.status for s in results.series], results.complete) == (["ok", "ok", "unsupported"], True)
    assert results.crossings[0].blamed
    jobs += run(three_counts, "threads=1,2,3", work=explaining.explain)[1]
    assert {job.timeout for job in jobs} == {900}
    assert "\ntimeout: 900.0\n" in journal.read(tmp_path).plan.config


def test_a_retry_that_does_worse_keeps_the_sizes_that_ran_and_one_that_succeeds_starts_afresh(run, tmp_path):
    def fails_late(job):
        outcome = with_a_threshold(job)
        if not isinstance(job.request, MeasureRequest):
            return outcome
        return Ok(
            replace(outcome.reply, series=replace(outcome.reply.series, status="failed", reason="at 9"))
        )

    run(fails_late, "threads=1")
    before, _ = run(fails_late, "threads=1", work=fixing.fix)
    retry(tmp_path)
    assert run(lambda job: Failed("no data"), "threads=1")[0] == before
    [series] = run(with_a_threshold, "threads=1")[0].series
    assert (series.status, series.remedies, series.thresholds[0].cause) == ("ok", (), None)
