"""The words of the terminal summary, on made-up results."""

import itertools
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.publish import next_steps, summary, terminal
from bitsweep.results import Cause, Remedy
from bitsweep.text import effects, layout
from bitsweep.text.groups import GroupNamer
from support.made_up import crossing, results, series, words

FOLDER = Path("my runs/1")


def rows(text):
    return [re.split(" {2,}", line.strip()) for line in text.splitlines() if re.match(r"  \S.*\S  +\S", line)]


def test_the_answer_and_the_next_command_come_before_one_table_of_distinct_results():
    a, b, c = series([2, 4], threads=1), series([2, 4], threads=2), series(threads=4)
    links = [crossing(a, b, status="same"), crossing(a, c), crossing(b, c)]
    text = summary.text(results(a, b, c, crossings=links), FOLDER)
    lead = words(text.partition("\n\n")[0])
    assert re.fullmatch(
        r"Bits change at batch size 2, 4, for threads=1,2\. .* No need to worry.* explain 'my runs/1' .* fix 'my runs/1'",
        lead,
    )
    assert rows(text) == [
        ["threads=1,2", "change at 2, 4", "rounding, 2 eps"],
        ["threads=4", "no change with the batch size"],
        ["threads=1 against 2", "equal bits"],
        ["threads=1 against 4; 2 against 4", "differ at 5..7", "rounding, 3 eps"],
    ]


def test_a_long_table_keeps_the_worst_verdicts_and_every_axis_and_the_rest_is_in_full():
    many = [series([n % 60 + 2], threads=n) for n in range(1, 200)]
    sweep = results(*many, series([9], "not_rounding", threads=999), crossings=[crossing(*many[:2])])
    text = summary.text(sweep, FOLDER)
    assert len(text.splitlines()) == summary.LINES
    assert max(map(len, text.splitlines())) <= layout.WIDTH
    assert {"threads=999", "threads=1 against 2"} < {row[0] for row in rows(text)}
    assert f"and {62 - len(rows(text))} more rows, none with a worse verdict" in text
    assert len(rows(summary.full(sweep))) == 201


def test_full_cuts_no_list_short():
    sweep = results(series([2, 3, 5, 8, 13, 21, 34, 55]))
    assert rows(summary.text(sweep))[0][1] == "change at 2, 3, 5, 8, and 4 more up to 55"
    assert rows(summary.full(sweep))[0][1] == "change at 2, 3, 5, 8, 13, 21, 34, 55"


def test_a_crossing_is_named_by_its_task_its_values_and_the_settings_under_which_it_differs():
    members, links = [], []
    for task, dtype, n in itertools.product(("mm", "conv"), ("float32", "float64"), (1, 2)):
        sides = [
            series(task=task, dtype=dtype, layout=way, **{"params.n": n}) for way in ("dense", "strided")
        ]
        differs = task == "mm" and dtype == "float32"
        members += sides
        links.append(
            crossing(*sides, **({"verdict": "not_rounding"} if n == 2 else {}))
            if differs
            else crossing(*sides, status="same")
        )
    assert [line.effect for line in effects.axis_lines(results(*members, crossings=links))] == [
        "mm, layout=dense against strided, for float32 params.n=2: differ at 5..7 [not rounding, up to 3 eps]",
        "mm, layout=dense against strided, for float32 params.n=1: differ at 5..7 [rounding, up to 3 eps]",
        "conv, layout=dense against strided: equal bits",
    ]


def test_an_axis_that_nothing_could_run_is_said_to_be_unmeasured():
    gpu = [
        replace(series(device="cuda", tf32=on), status="unsupported", reason="no GPU") for on in (False, True)
    ]
    sweep = results(series(), *gpu, crossings=[crossing(*gpu, status="not_compared")])
    assert effects.axis_lines(sweep) == [("tf32", "not measured: it needs a GPU")]
    assert "Not run, for lack of a GPU: cuda. So tf32 went unmeasured." in summary.text(sweep)


def explained(original):
    cause = Cause(summary="Where: mm.", details={"parts": {"where": "mm"}, "script": "scripts/a.py"})
    return replace(original, thresholds=tuple(replace(t, cause=cause) for t in original.thresholds))


HELD = tuple(
    Remedy(summary=f"way {n}: held.", code=f"fn = way{n}(fn)", details={"name": f"way {n}"})
    for n in (1, 2, 3)
)


@pytest.mark.parametrize(
    ("member", "pending", "step"),
    [
        (series([4]), 3, "resume 'my runs/1'"),
        (series([4]), 0, "explain 'my runs/1'"),
        (explained(series([4])), 0, "fix 'my runs/1'"),
        (replace(explained(series([4])), remedies=HELD), 0, "run the sweep again."),
        (replace(explained(series([4])), failed_remedies=HELD), 0, "with a tolerance."),
        (explained(series([4], "not_rounding")), 0, "mend the bug in your code, and run the sweep again."),
        (replace(series(), status="failed"), 0, "resume 'my runs/1' --retry"),
        (series(), 0, " list"),
        (replace(series(), status="unsupported"), 0, " nodes"),
    ],
)
def test_the_next_step_follows_from_how_far_the_sweep_has_come(member, pending, step):
    steps = next_steps.lines(replace(results(member), pending=pending), FOLDER)
    assert steps[0].endswith(step)
    assert member.verdict != "not_rounding" or len(steps) == 1


def test_explain_and_fix_print_their_own_part_and_every_remedy_has_its_code():
    sweep = results(*(replace(explained(series([4], threads=n)), remedies=HELD) for n in (1, 2)))
    causes, remedies = (summary.added(sweep, FOLDER, part) for part in ("causes", "remedies"))
    assert causes.startswith(
        "Cause at batch size 4:\n  Where: mm\n  To reproduce: python 'my runs/1/scripts/a.py'\n\n"
    )
    assert remedies.startswith("Remedies (`fn` is your function):\n  1. way 1: held.\n       fn = way1(fn)\n")
    assert [remedies.count(remedy.code) for remedy in HELD] == [1, 1, 1]
    assert ("way" in causes, "Where" in remedies, "Bits change" in causes + remedies) == (False,) * 3
    assert summary.added(results(series()), FOLDER, "causes").startswith(
        "There are no causes to show.\nNo bits change"
    )


def test_the_cause_of_a_bug_comes_before_that_of_rounding():
    sweep = results(explained(series([2])), explained(series([9], "not_rounding", task="leaky")))
    assert re.findall(r"^Cause \((\w+)\)", summary.text(sweep), re.MULTILINE) == ["leaky", "layer"]


def test_the_next_command_can_be_typed_where_the_program_is_not_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "bitsweep").touch(0o755)
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "bitsweep")])
    assert terminal.program() == str(tmp_path / "bitsweep")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert terminal.program() == "bitsweep"


GRID = [
    series(threads=t, offset=o, sdpa=s) for t, o, s in itertools.product((1, 2, 4), (0, 1), ("math", "flash"))
]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(range(len(GRID))), min_size=1, max_size=len(GRID) - 1))
def test_a_groups_name_fits_its_series_and_no_other(chosen):
    name = GroupNamer(GRID).name([GRID[index] for index in sorted(chosen)], most=99)
    boxes = [dict(word.split("=") for word in part.split()) for part in name.split(", or ")]
    fitting = {
        index
        for index, member in enumerate(GRID)
        if any(
            all(str(member.settings[key]) in values.split(",") for key, values in box.items())
            for box in boxes
        )
    }
    assert fitting == chosen


def test_a_tasks_text_cannot_steer_the_terminal(capsys):
    terminal.say("\x1b[2J[bold]x\r")
    assert capsys.readouterr().out == "\\x1b[2J[bold]x\\r\n"
