"""What a user reads of a command's sweep."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from bitsweep.core import ranges
from bitsweep.protocol.commands import Jump
from bitsweep.publish import export, progress, summary
from bitsweep.publish.tracking import runs
from bitsweep.results import Cause, Variation
from bitsweep.text import answer
from support.made_up import crossing, parted, results, run, words

ONE, TWO = run("aaaa"), run("aabb", "g", threads=2)
PARTED = results(ONE, TWO, crossings=[parted(ONE, TWO, 3)])


def shown(sweep):
    return words(summary.text(sweep, Path("DIR")))


def same(a, b, **fields):
    return results(a, b, crossings=[crossing(a, b, status="same", **fields)])


def varying(series, first, field):
    cause = Cause(summary="", details={"files": [field] * (":" in field)})
    return replace(
        series,
        verdict="nondeterministic",
        nondeterministic_from=first,
        digests={step: digest for step, digest in series.digests.items() if step < first},
        variation=Variation(size=len(series.digests), fields=(field,), seed_missing=True, cause=cause),
    )


def test_the_answer_opens_with_the_step_pass_rank_operator_and_line():
    where, worry = answer.paragraphs(PARTED)
    assert where.startswith(
        "The runs part at step 3 of 4 (threads=1 against 2): in the backward pass, on rank 1, mm"
    )
    assert "head (Linear)" in where and "train.py:27" in where
    assert where.endswith("in a sample of the weights is 1e-08 at step 3 and 2e-08 at step 4.")
    assert worry.startswith("No need to worry") and "the largest value sampled from the weights" in worry
    assert "Not every later step is judged" in worry


def test_the_script_is_given_and_neither_explain_nor_fix_is_advised():
    text = shown(PARTED)
    assert "To reproduce: python DIR/scripts/mm.py" in text and "open DIR/report.html" in text
    assert not re.search(r"\b(explain|fix) DIR", text)


@pytest.mark.parametrize("view", [shown, summary.full, export.markdown, repr])
def test_no_view_speaks_of_a_function(view):
    unseeded = results(varying(ONE, 1, "weights"))
    for sweep in (PARTED, unseeded, results(ONE)):
        assert not re.search(r"batch|[Tt]rial|same call|the output's|every size|sizes", view(sweep))


def test_the_worst_parting_leads_with_the_later_step_that_is_at_fault():
    third = run("bbcc", "h", threads=3)
    leap = parted(ONE, third, 1, {"jump": Jump(step=3, factor=1e5, other_order=True)}, verdict="undetermined")
    first, second, worry = answer.paragraphs(results(ONE, TWO, third, crossings=[*PARTED.crossings, leap]))
    assert "step 1 of 4 (threads=1 against 3)" in first and "at step 3. There, the DataLoaders" in first
    assert "step 3 of 4 (threads=1 against 2)" in second
    assert worry.startswith("This may matter.")


def test_a_setting_is_not_blamed_when_another_changed_too():
    sweep = results(ONE, TWO, crossings=[parted(ONE, TWO, 3, also_differs=("blas",))])
    assert "That setting is not shown to be the cause: blas changed too." in shown(sweep)


@pytest.mark.parametrize(
    ("steps", "opening"), [("", "part in the files"), ("aaaa", "part only in the files")]
)
def test_files_that_differ_are_at_no_step(steps, opening):
    a, b = run(steps), run(steps, "g", threads=2)
    last = len(a.digests)
    files = parted(a, b, last, {"files": ("x.npy",)}, fields=("x.npy",), gaps=((last, 0.5),))
    text = shown(results(a, b, crossings=[files]))
    assert text.startswith(f"The runs {opening}") and "a sample of the files is 0.5." in text
    assert not re.search(r"step \d", text)
    assert "first_differing_step" not in runs.ended(results(a, b, crossings=[files]), "").metrics


def test_a_run_that_ends_sooner_is_not_said_to_part_in_a_step():
    longer = run("aaaaaa", threads=2)
    ends = parted(ONE, longer, 5, {"lengths": (4, 6)}, gaps=(), verdict="not_rounding")
    text = shown(results(ONE, longer, crossings=[ends]))
    assert (
        text.startswith("The runs agree for 4 steps, and then one ends") and "one ends after step 4" in text
    )


@pytest.mark.parametrize(
    ("steps", "files", "extent"),
    [
        ("aaaa", "f", "4 steps and the files under {out}"),
        ("aaaa", "", "4 steps"),
        ("", "f", "the files under {out}"),
    ],
)
def test_no_change_says_what_was_compared(steps, files, extent):
    a, b = run(steps, files), run(steps, files, threads=2)
    assert answer.paragraphs(same(a, b)) == [f"No change was seen with threads, over {extent}."]
    assert "nothing shows that the setting held" in answer.paragraphs(same(a, b, unverified=True))[0]


@pytest.mark.parametrize(
    ("in_force", "said"),
    [(1, "it ran with threads=1, and not 2."), (2, "as it runs, so it did not stay at 2.")],
)
def test_a_setting_that_the_script_overrode_is_in_the_answer(in_force, said):
    own = run(command={"overridden": ("threads",)}, threads=2)
    own = replace(own, effective={"threads": in_force}, unverified=("threads",))
    sweep = same(ONE, own, unverified=True)
    assert answer.paragraphs(sweep)[0].endswith(said)
    assert "Unverified" not in shown(sweep) and "keep your script from setting threads" in shown(sweep)


@pytest.mark.parametrize(
    ("series", "notes"),
    [
        (ONE, ["Watching changed nothing"]),
        (run(files=""), ["could not be checked, since it wrote no arrays"]),
        (run(files="", command={"stopped": True}), ["ended after step 4, as size= asked"]),
        (run(command={"step": "module"}), ["a call of an outermost module", "Watching changed nothing"]),
        (run("", command={"unsteady": ("log.json:time",)}), ["as a timing does: `log.json:time`"]),
    ],
)
def test_the_notes_say_what_was_checked_and_left_out(series, notes):
    for note, given in zip(notes, answer.of(results(series)).notes, strict=True):
        assert note in given


@pytest.mark.parametrize(
    ("field", "where"), [("weights", "part at step 4."), ("w.pt:bias", "part in the files that they write.")]
)
def test_a_command_that_does_not_repeat_is_told_to_seed(field, where):
    sweep = results(varying(ONE, 4, field))
    assert answer.paragraphs(sweep)[0].endswith(where)
    assert "Next, seed the random generators" in shown(sweep)


def test_csv_has_a_row_for_each_side_of_a_crossing():
    rows = list(csv.DictReader(io.StringIO(export.table(PARTED))))
    assert [(row["threads"], row["against"], row["first_differing_step"]) for row in rows] == [
        ("1", "2", "3"),
        ("2", "1", "3"),
    ]
    assert (rows[0]["operator"], rows[0]["phase"], rows[0]["rank"]) == (
        "mm in head (Linear)",
        "backward",
        "1",
    )


def test_the_sweeps_mlflow_run_says_where_the_runs_part_once_that_is_settled():
    ended = runs.ended(PARTED, "")
    assert (ended.tags["crossing_operator"], ended.tags["crossing_verdict"]) == (
        "mm in head (Linear)",
        "rounding",
    )
    assert ended.metrics["first_differing_step"] == [(0, 3)]
    assert ended.metrics["crossing_gap"] == [(1, 0), (2, 0), (3, 1e-8), (4, 2e-8)]
    assert "crossing_gap" not in runs.ended(replace(PARTED, pending=1), "").metrics


def test_the_progress_bar_never_lists_a_commands_possible_steps(monkeypatch):
    listed = []
    monkeypatch.setattr(progress.search, "first_sizes", lambda *given: listed.append(given) or [1])
    task = SimpleNamespace(command=("python", "train.py"))
    job = SimpleNamespace(
        task=task, series="a", sizes=ranges.span(1, ranges.LARGEST), search="exhaustive", seed=0
    )
    bar = progress.Bar()
    bar.stage("measuring", [job])
    bar.progress(job, 0)
    assert listed == []
