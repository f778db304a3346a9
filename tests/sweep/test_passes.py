"""What the driver asks, records and concludes, on an executor that follows a script."""

import functools
from dataclasses import replace

import pytest

from bitsweep.core.errors import UserError
from bitsweep.protocol.fixing import SettingsRequest
from bitsweep.protocol.measuring import MeasureRequest, SampleRequest
from bitsweep.protocol.outcomes import Failed, Lost, Ok, Unsupported
from bitsweep.store import journal
from bitsweep.sweep import explaining, fixing
from bitsweep.text import reasons
from support import probing, scripted
from support.scripted import CPU, GPU, probe, unless, with_a_threshold

NO_REPLY = [Failed("it broke"), Lost("it broke"), Unsupported("it broke")]


@pytest.fixture
def run(tmp_path):
    def run_sweep(script, *arguments, **options):
        return scripted.run(tmp_path, plan_of(*arguments or ["threads=1,2"]), script, **options)

    return run_sweep


@functools.cache
def plan_of(*arguments):
    return probing.plan_of("task=linear", "size=1..8", *arguments)


def by_threads(job, size):
    """Two threads add a half, from size 5."""
    return 1 + (job.settings.threads > 1 and size >= 5) / 2


def repeats_two_threads(job):
    return isinstance(job.request, SampleRequest) and job.settings.threads == 2


def asked(jobs):
    return [(job.request.kind, job.settings.threads) for job in jobs]


# Measuring


def test_series_that_agree_are_measured_once_and_a_finished_sweep_asks_nothing(run):
    results, jobs = run(probe())
    assert asked(jobs) == [("measure", 1), ("measure", 2)]
    assert (results.complete, [(c.status, c.blamed) for c in results.crossings]) == (True, [("same", False)])
    assert run(probe(), classes=()) == (results, [])


@pytest.mark.parametrize(
    ("outcome", "status", "complete", "again"),
    [
        (Unsupported("why"), "unsupported", True, []),
        (Failed("why"), "failed", False, []),
        (Lost("why"), "failed", False, [("measure", 2)]),
    ],
)
def test_only_a_series_that_was_lost_is_measured_again(run, outcome, status, complete, again):
    results, _ = run(unless(lambda job: job.settings.threads == 2, outcome, probe()))
    assert (results.series[1].status, results.series[1].reason, results.complete) == (status, "why", complete)
    assert results.crossings[0].status == "not_compared"
    assert asked(run(probe())[1]) == again


def test_an_interrupted_pass_keeps_what_it_had(run):
    def interrupted(job):
        if job.settings.threads == 2:
            raise KeyboardInterrupt
        return probe()(job)

    with pytest.raises(KeyboardInterrupt):
        run(interrupted)
    results, jobs = run(probe())
    assert (asked(jobs), results.complete) == ([("measure", 2)], True)


def test_each_class_gets_what_it_can_run_and_classes_are_crossed(run):
    results, jobs = run(
        probe(lambda job, size: 1 + (job.hardware == "gpu")), "device=cpu,cuda", classes=(CPU, GPU)
    )
    measured = {
        (job.settings.device, job.hardware) for job in jobs if isinstance(job.request, MeasureRequest)
    }
    assert measured == {("cpu", "cpu"), ("cpu", "gpu"), ("cuda", "gpu")}
    assert [(c.axis, c.status, c.blamed) for c in results.crossings] == [
        ("device", "same", False),
        ("hardware", "differs", True),
    ]


def test_a_sweep_is_not_finished_on_other_hardware(run):
    run(lambda job: Lost("gone"))
    with pytest.raises(UserError, match="began on cpu"):
        run(probe(), classes=(GPU,))


# Crossings


def test_an_axis_is_blamed_once_both_sides_repeat(run):
    results, jobs = run(probe(by_threads))
    [crossing] = results.crossings
    assert asked(jobs)[:4] == [("measure", 1), ("measure", 2), ("sample", 1), ("sample", 2)]
    assert (crossing.verdict, crossing.judged) == (
        "undetermined",
        (8, 5),
    )  # No experiment applies to a script.
    assert (crossing.differs, crossing.max_abs, crossing.blamed, results.complete) == (
        ((5, 8),),
        0.5,
        True,
        True,
    )


def test_an_axis_is_not_blamed_when_another_setting_differs_too(run):
    def script(job):
        return probe(by_threads, effective={"blas": f"blas{job.settings.threads}"})(job)

    [crossing] = run(script)[0].crossings
    assert (crossing.repeated, crossing.also_differs, crossing.blamed) == (True, ("blas",), False)


def test_a_side_that_gives_other_bits_in_another_process_is_nondeterministic(run):
    results, _ = run(probe(lambda job, size: by_threads(job, size) + repeats_two_threads(job)))
    assert [series.verdict for series in results.series] == ["no_change", "nondeterministic"]
    assert [(c.status, c.blamed) for c in results.crossings] == [("nondeterministic", False)]


def assert_due_and_then_settled(run, broken, mended):
    """Return the crossing as the broken probe left it."""
    results, _ = run(broken)
    [crossing] = results.crossings
    assert not results.complete
    assert "it broke" in crossing.reason
    results, jobs = run(mended)
    assert {job.request.kind for job in jobs} == {"sample"}
    assert (results.complete, results.crossings[0].blamed, results.crossings[0].reason) == (True, True, None)
    return crossing


@pytest.mark.parametrize("outcome", NO_REPLY, ids=lambda outcome: outcome.status)
def test_a_repeat_that_fails_is_remembered_and_asked_for_again(run, outcome):
    script = probe(by_threads)
    assert not assert_due_and_then_settled(run, unless(repeats_two_threads, outcome, script), script).blamed


def test_a_size_that_raises_only_in_the_repeat_is_a_failed_repeat(run):
    script = probe(by_threads)

    def raises(job):
        outcome = script(job)
        if not repeats_two_threads(job):
            return outcome
        return Ok((replace(outcome.reply[0], digests={}, outputs={}, errors={5: "it broke"}),))

    assert not assert_due_and_then_settled(run, raises, script).blamed


def test_a_failure_while_an_edge_is_settled_is_remembered_too(run):
    script = probe(by_threads, values=1)

    def asks_for_more_trials(job):
        return repeats_two_threads(job) and len(job.request.plans[0].trials) > job.trials

    assert_due_and_then_settled(run, unless(asks_for_more_trials, Lost("it broke"), script), script)


def test_a_series_that_may_vary_by_process_is_incomplete_until_it_has_been_repeated(run):
    arguments = "device=cuda", "cudnn.benchmark=true"
    broken = unless(lambda job: isinstance(job.request, SampleRequest), Failed("it broke"), probe())
    results, _ = run(broken, *arguments, classes=(GPU,))
    assert (results.complete, "it broke" in results.series[0].reason) == (False, True)
    results, jobs = run(probe(), *arguments, classes=(GPU,))
    assert (results.complete, results.series[0].reason, asked(jobs)) == (True, None, [("sample", 1)])


def test_a_task_that_turns_benchmarking_on_itself_is_repeated_at_every_size(run):
    results, jobs = run(probe(effective={"cudnn.benchmark": True}), "device=cuda", classes=(GPU,))
    assert list(jobs[-1].request.plans[0].sizes) == sorted(results.series[0].digests)


# Explaining and fixing


@pytest.mark.parametrize("outcome", NO_REPLY, ids=lambda outcome: outcome.status)
def test_explain_asks_again_only_where_it_got_no_answer(run, outcome):
    def cause(script):
        results, jobs = run(script, "threads=1", work=explaining.explain)
        return results.series[0].thresholds[0].cause.summary, len(jobs)

    run(with_a_threshold, "threads=1")
    assert "it broke" in cause(lambda job: outcome)[0]
    summary, jobs = cause(with_a_threshold)
    assert ("addmm in head" in summary, jobs) == (True, 1)
    assert cause(with_a_threshold) == (summary, 0)


def test_fix_wraps_the_blamed_layer_and_a_later_failure_loses_no_remedy(run):
    run(with_a_threshold, "threads=1")
    results, jobs = run(with_a_threshold, "threads=1", work=fixing.fix)
    [remedy] = results.series[0].remedies
    assert (remedy.details["name"], remedy.slowdown) == ("tiles of 16 rows in head", pytest.approx(3))
    tried = [job.request.remedy.changes for job in jobs if isinstance(job.request, SettingsRequest)]
    assert {"mkldnn": False} in tried
    assert {"threads": 1} not in tried, "it is in force already"
    assert {"sdpa": "math"} not in tried, "the workload has no attention"
    assert run(lambda job: Lost("gone"), "threads=1", work=fixing.fix)[0] == results


def test_new_wording_reaches_a_sweep_that_is_stored_already(run, tmp_path, monkeypatch):
    run(with_a_threshold, "threads=1")
    [series] = run(with_a_threshold, "threads=1", work=fixing.fix)[0].series
    stored = (tmp_path / "journal.jsonl").read_text()
    sentences = series.evidence, series.thresholds[0].cause.summary, series.remedies[0].summary
    assert not any(sentence[:25] in stored for sentence in sentences)
    monkeypatch.setitem(reasons.CLAUSES, "installed_module", "of better words")
    assert "of better words" in journal.read(tmp_path).results().series[0].thresholds[0].cause.summary
