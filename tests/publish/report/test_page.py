from dataclasses import replace

import pytest

from bitsweep.publish import report
from bitsweep.publish.report.scale import Scale
from bitsweep.results import Accuracy, Cause, Remedy, Series
from support import browser, planted

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page():
    with browser.page() as opened:
        yield opened


@pytest.fixture
def show(page, tmp_path):
    """Opens a sweep's report, which must raise no error and ask for no other file."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.endswith("/report.html") or problems.append(request.url),
    }

    def opened(results):
        (tmp_path / "report.html").write_text(report.render(results))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    for event, listener in listeners.items():
        page.on(event, listener)
    yield opened
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert problems == []


def painted(page, row):
    """The topmost fill at each of the sizes 1..16, as the browser has it."""
    scale = Scale(((1, 16),))
    return (
        page.locator("#series .row svg")
        .nth(row)
        .evaluate(
            """(svg, xs) => xs.map(x => [...svg.children]
                .filter(path => path.isPointInFill(new DOMPoint(x, 12))).pop()?.getAttribute("class") ?? "")""",
            [(scale.left(size) + scale.right(size)) / 2 for size in range(1, 17)],
        )
    )


def test_it_opens_with_the_answer_and_filters_by_setting(show, tmp_path):
    page = show(planted.sweep(tmp_path / "sweep", "params.at=4,6", "variant.nudge=0,1"))
    assert "Bits change with the batch size in 4 of 4 series" in page.inner_text("#answer")
    assert "variant.nudge" in page.inner_text("#settings")
    assert "differ at 10..16" in page.inner_text("#crossings")
    page.select_option('select[name="params.at"]', label="6")
    page.select_option('select[name="variant.nudge"]', label="1")
    assert page.locator("#series .name").all_inner_texts() == ["steps params.at=6 variant.nudge=1"]
    assert page.locator("#crossings .row").count() == 1
    page.fill("#search", "nondeterministic")
    assert page.inner_text("#series .count") == "Showing 0 of 0 that match, out of 4."


def test_the_map_paints_each_size_by_what_is_known_of_it(show):
    sparse = planted.series(sizes="1..6,13..16", raises=(2,))
    page = show(planted.results(planted.series(2, 4), sparse, planted.noisy()))
    assert painted(page, 0) == ["class-1"] * 8 + ["unstable"] * 8
    assert painted(page, 1) == ["class-3", "class-2", "class-2"] + ["class-1"] * 13
    assert painted(page, 2) == ["class-1", "raised"] + ["class-1"] * 4 + [""] * 6 + ["class-1"] * 4
    assert page.locator("#series .row .threshold").nth(1).get_attribute("d") == "M40 1v9M120 1v9"


def test_bit_classes_differ_in_more_than_hue(show):
    page = show(planted.results(planted.series(*range(2, 12))))
    fills = page.locator('#series .legend [class^="class-"]').evaluate_all(
        "all => all.map(e => getComputedStyle(e).fill)"
    )
    assert len(set(fills)) == 7
    plain = [map(int, fill[4:-1].split(",")) for fill in fills if fill.startswith("rgb")]
    greys = [0.3 * red + 0.59 * green + 0.11 * blue for red, green, blue in plain]
    assert len(greys) == 3
    assert min(greys[0] - greys[1], greys[1] - greys[2]) > 40


def test_a_row_opens_on_all_that_is_known_of_its_finding(show):
    series = planted.series(4, remedies=(Remedy(summary="Pad to 4 rows.", code="pad(fn, 4)"),))
    explained = replace(series.thresholds[0], cause=Cause(summary="Another kernel runs."))
    accuracy = (Accuracy(size=4, reference="exact", max_rel=2.5e-7),)
    page = show(planted.results(replace(series, thresholds=(explained,), accuracy=accuracy)))
    page.click("#series .row summary")
    facts = page.inner_text("#series .row dl")
    for words in ("At 4", "rounding", "eps", "Another kernel runs.", "2.5e-07 at 4", "pad(fn, 4)", "CPU one"):
        assert words in facts


def test_users_text_stays_text(show):
    text = planted.HOSTILE.partition(" \x1b")[0]
    series = planted.series(4, task=text, label=text, evidence=text, hardware=text, settings={text: text})
    broken = Series(id="x", task=text, settings={}, status="failed", reason=text, traceback=text)
    page = show(planted.results(series, planted.having(series, {text: 1}), broken, question=text, name=text))
    page.click("#series .row summary")
    for place in ("h1", "#series .name", "#series .row dl", "#filters", "#not-run"):
        assert text in page.inner_text(place)
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)


def test_a_sweep_in_which_nothing_ran_says_so(show):
    assert "No series ran" in show(planted.results(complete=False, pending=3)).inner_text("#answer")


def test_ten_thousand_series_are_drawn_a_page_at_a_time(show, tmp_path):
    series = planted.series(2, 4)
    many = [planted.having(series, {"params.a": n // 100, "params.b": n % 100}) for n in range(10_000)]
    page = show(planted.results(*many))
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
    assert page.locator("#series .row").count() == 100
    page.click("#series button")
    assert page.inner_text("#series .count") == "Showing 200 of 10000."
    page.select_option('select[name="params.a"]', label="99")
    assert page.locator("#series .name").last.inner_text() == "steps params.a=99 params.b=99"
