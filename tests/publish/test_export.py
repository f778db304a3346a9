import csv
import io
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from bitsweep.publish import export
from bitsweep.results import Series
from support.planted import HOSTILE, having, results, series


def rows(sweep):
    return list(csv.DictReader(io.StringIO(export.table(sweep))))


def failed(reason):
    return Series(id="x", task="steps", settings={}, status="failed", reason=reason)


def test_csv_has_a_row_for_each_threshold_and_each_series_without_one():
    sweep = results(series(2, 4), series(), failed("it broke,\nbadly"))
    exported = rows(sweep)
    assert [(row["series"], row["previous"], row["size"], row["verdict"]) for row in exported] == [
        ("s0", "1", "2", "rounding"),
        ("s0", "3", "4", "rounding"),
        ("s1", "", "", "no_change"),
        ("s2", "", "", ""),
    ]
    assert float(exported[1]["max_abs"]) == sweep.series[0].thresholds[1].max_abs
    assert (exported[0]["dtype"], exported[0]["measured"], exported[3]["reason"]) == (
        "float32",
        "1..16",
        "it broke,\nbadly",
    )


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1"'])
def test_no_csv_text_can_start_a_formula(text):
    [row] = rows(results(series(task=text, settings={"params.text": text, "params.shift": -3})))
    for piece in re.split("[;\t]", f"{row['task']};{row['params.text']}"):
        assert not piece.lstrip(' \r"').startswith(tuple("=+-@"))
    assert row["params.shift"] == "-3"


def test_markdown_leads_with_the_answer_and_tabulates_the_thresholds():
    text = export.markdown(results(series(2, 4), question="Where?"))
    assert text.startswith("### Where?\n\nBits change at batch size 2, 4.")
    assert "<td>change at 2, 4</td>\n<td>rounding</td>" in MarkdownIt().enable("table").render(text)


def test_users_text_stays_text_in_markdown():
    hostile = series(4, task=HOSTILE, label="_a_ ~~b~~ <b>", settings={"params.x": HOSTILE})
    sweep = results(hostile, having(hostile, {"params.x": 1}), failed("x\n# heading\n```"), question=HOSTILE)
    text = export.markdown(sweep)
    html = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    assert set(re.findall(r"<(\w+)", html)) <= {
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "ul",
        "li",
        "pre",
        "code",
    }
    assert "[a](http://x.invalid) | **b** `c`" in html.partition("<tbody>")[2]
    assert "@d" not in html.partition("<pre>")[0]


def test_markdown_of_a_large_sweep_fits_a_comment_and_keeps_the_worst():
    example = series(4)
    many = [replace(example, task=f"task{number}") for number in range(500)]
    bug = replace(example.thresholds[0], verdict="not_rounding")
    text = export.markdown(
        results(*many, replace(example, task="worst", verdict=bug.verdict, thresholds=(bug,)))
    )
    assert len(text) < 65_536
    assert "| worst |" in text
    assert "and 461 more rows" in text
