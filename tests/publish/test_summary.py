"""The words of the terminal summary, on made-up results."""

import itertools
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.method import blame
from bitsweep.publish import summary, terminal
from bitsweep.results import Crossing, Results, Series, Threshold
from bitsweep.text import findings
from bitsweep.text.groups import GroupNamer


def series(sizes=(), verdict="rounding", **changed):
    return Series(
        id=repr(changed),
        task="layer",
        settings={"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1} | changed,
        status="ok",
        verdict=verdict if sizes else "no_change",
        trials=8,
        measured=((1, 64),),
        thresholds=tuple(
            Threshold(size=n, previous=n - 1, verdict=verdict, max_abs=1e-6, max_eps=2) for n in sizes
        ),
    )


def results(*all_series, crossings=()):
    return Results(
        id="x", complete=True, sizes=((1, 64),), hardware={}, series=all_series, crossings=crossings
    )


def test_series_with_one_result_share_a_line():
    text = summary.text(results(series([2, 4], threads=1), series([2, 4], threads=2), series(threads=4)))
    assert text.startswith("Bits change at batch size 2, 4 in 2 of 3 series. Verdict: rounding.")
    rows = [" ".join(line.split()) for line in text.splitlines() if line.startswith("  ")]
    assert rows == ["threads=1,2 2, 4 [rounding, up to 2 eps]", "threads=4 no change"]


def test_a_long_table_keeps_the_worst_verdicts_and_fits_a_screen():
    many = [series([n % 60 + 2], threads=n) for n in range(1, 500)]
    text = summary.text(results(*many, series([9], "not_rounding", threads=999)))
    assert len(text.splitlines()) < 50
    assert "threads=999" in text
    assert "more series, none with a worse verdict" in text


def test_an_axis_is_blamed_only_if_it_alone_differs_and_both_sides_repeated():
    a, b = series(threads=1), series(threads=2)
    crossing = Crossing(
        axis="threads",
        values=(1, 2),
        series=(a.id, b.id),
        status="differs",
        compared=((1, 64),),
        differs=((5, 7),),
    )

    def lead(**changes):
        changed = replace(crossing, **changes)
        judged = replace(changed, blamed=blame.is_blamed(changed))
        return " ".join(findings.lead(results(a, b, crossings=(judged,))))

    assert "Changing threads changes bits at batch size 5..7." in lead(repeated=True)
    assert "no single one can be blamed" in lead(repeated=False)
    assert "no single one can be blamed" in lead(repeated=True, also_differs=("blas",))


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
