"""The page in Chromium, on series whose thresholds are planted."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest

from bitsweep.publish import report
from bitsweep.results import Crossing, Series
from bitsweep.text import answer, phrases, terms
from support import planted
from support.reported import facts, fills, names, pointed_at, stepped_through

pytestmark = pytest.mark.slow


def strip(page, row=0, section="series"):
    return page.locator(f"#{section} .row > summary svg").nth(row)


def ticks(drawing):
    path = drawing.locator(".threshold").get_attribute("d")
    return [float(x) for x in re.findall(r"M([\d.]+)", path)]


def with_thresholds(sizes, largest):
    """More thresholds than a test has time to measure: one that was measured, moved to each of `sizes`."""
    series = planted.series(4)
    thresholds = tuple(replace(series.thresholds[0], size=size, previous=size - 1) for size in sizes)
    return replace(series, thresholds=thresholds, measured=((1, largest),), bit_classes=())


def test_the_key_has_only_the_terms_that_the_page_uses(show):
    results = planted.results(planted.series(4))
    page = show(results)
    assert page.locator("#answer p:not(.caveat)").all_inner_texts() == answer.paragraphs(results)
    key = facts(page.locator("#key"))
    assert key == {term: (terms.TERMS | terms.VERDICTS)[term] for term in key}
    assert {"series", "threshold", "eps", "rounding"} <= key.keys()
    assert not {"crossing", "not rounding", "nondeterministic"} & key.keys()
    assert not {"eps", "rounding"} & facts(show(planted.results(planted.series())).locator("#key")).keys()


def test_the_map_paints_each_size_by_what_is_known_of_it(show):
    sparse = planted.series(14, sizes="1..6,13..16", raises=(2,))
    page = show(planted.results(planted.series(2, 4), sparse, planted.noisy()))
    assert fills(strip(page, 0), 16) == ["same"] * 8 + ["unstable"] * 8
    assert fills(strip(page, 2), 16) == ["same", "raised"] + ["same"] * 4 + ["hole"] * 6 + ["same"] * 4
    width = strip(page, 1).bounding_box()["width"]
    assert ticks(strip(page, 1)) == pytest.approx([width / 16, 3 * width / 16], abs=0.5)
    assert pointed_at(strip(page, 2), 8.5 / 16) == "batch size 7..12: not measured"
    assert pointed_at(strip(page, 2), 15.5 / 16) == "batch size 16: same bits as at 14"
    assert pointed_at(strip(page, 2), 13.5 / 16).startswith("batch size 14: other bits than at 13; rounding")
    shown = page.locator("#series .legend > span:visible").evaluate_all("all => all.map(e => e.dataset.kind)")
    assert shown == ["threshold", "same", "unstable", "raised", "unmeasured"]


def test_a_change_between_two_measured_sizes_is_not_given_one_size(show):
    page = show(planted.results(planted.series(9, sizes="1..6,13..16")))
    page.click("#series .row summary")
    assert page.inner_text(".thresholds") == "somewhere in 7..13"


def test_fills_differ_in_more_than_hue(show):
    series = planted.series(4)
    crossing = Crossing(axis="threads", values=(1, 2), series=("s0", "s1"), status="inputs_differ")
    page = show(planted.results(series, planted.having(series, {"threads": 2}), crossings=(crossing,)))
    for section in ("series", "crossings"):
        boxes = page.locator(f'#{section} .legend path:last-child[d$="z"]:not(.alarming)')
        styles = boxes.evaluate_all("all => all.map(e => getComputedStyle(e).fill)")
        plain = [map(int, style[4:-1].split(",")) for style in styles if style.startswith("rgb")]
        greys = sorted(0.3 * red + 0.59 * green + 0.11 * blue for red, green, blue in plain)
        assert len(set(styles)) == len(styles) > len(greys) == 3
        assert min(lighter - darker for darker, lighter in pairwise(greys)) > 35


@pytest.mark.parametrize("largest", [64, 160])
def test_a_period_is_evenly_spaced_ticks_with_their_sizes(show, largest):
    sizes = range(8, largest + 1, 8)
    drawing = strip(show(planted.results(with_thresholds(sizes, largest))))
    spaces = [after - before for before, after in pairwise(ticks(drawing))]
    assert spaces == pytest.approx(
        [8 * drawing.bounding_box()["width"] / largest] * (len(sizes) - 1), abs=0.2
    )
    assert drawing.locator("text").all_text_contents()[:7] == list(map(str, sizes[:7]))


def test_each_of_thousands_of_thresholds_is_within_reach(show):
    sizes = [size for size in range(2, 10_001) if size * size % 7 < 2]
    page = show(planted.results(with_thresholds(sizes, 10_000)))
    assert fills(strip(page), 10)[-1] == "dense"
    assert stepped_through(page.locator("#series .row summary"), 3)[-1].startswith(f"batch size {sizes[1]}:")
    page.keyboard.press("Enter")
    assert page.inner_text(".thresholds") == ", ".join(map(str, sizes))
    assert page.locator(".opened tbody tr").count() == 100
    page.click(".opened button")
    assert page.locator(".opened td:first-child").all_inner_texts() == list(map(str, sizes[:200]))

    page.fill("#sizes", "9000..9009")
    inside = [str(size) for size in sizes if 9000 <= size <= 9009]
    assert strip(page).locator("text").all_text_contents() == inside
    assert page.locator(".opened td:first-child").all_inner_texts() == inside
    assert pointed_at(page.locator(".chart"), 0.99).startswith(f"batch size {inside[-1]}:")
    for text, complaint in (("9..3", "such as"), ("many", "such as"), ("20000..", "")):
        page.fill("#sizes", text)
        assert complaint in page.inner_text("#sizes-error")
    assert page.inner_text("#series .axis-note") == "None of these sizes was measured."


def test_a_crossing_that_differs_at_every_other_size_is_not_drawn_solid(show):
    series, odd = with_thresholds([], 2000), tuple((size, size) for size in range(1, 2000, 2))
    sides = {"axis": "threads", "values": (1, 2), "series": ("s0", "s1")}
    crossing = Crossing(**sides, status="differs", compared=series.measured, differs=odd)
    page = show(planted.results(series, planted.having(series, {"threads": 2}), crossings=(crossing,)))
    assert fills(strip(page, section="crossings"), 10)[-1] == "mixed"
    page.fill("#sizes", "1001..1004")
    assert fills(strip(page, section="crossings"), 4) == ["differs", "same"] * 2


@pytest.fixture(scope="module")
def searchable():
    plain = planted.series(4, effective={"blas": "mkl"})
    return planted.results(
        plain,
        replace(planted.having(plain, {"threads": 10, "blas": "openblas"}), effective={"blas": "openblas"}),
        planted.having(
            planted.series(12, effective={"blas": "mkl"}), {"threads": 2, "params.text": "a&b=c #"}
        ),
        replace(planted.having(plain, {"threads": 3}), verdict="not_rounding"),
    )


def threads(page):
    return sorted(int(re.search(r"threads=(\d+)", name)[1]) for name in names(page))


def test_search_matches_what_the_menus_match(show, searchable):
    page = show(searchable)
    page.select_option('select[name="blas"]', "mkl")
    assert threads(page) == [1, 2, 3]
    page.click("#clear")
    expected = {
        "MKL": [1, 2, 3],
        "blas=mkl": [1, 2, 3],
        "openb": [10],
        "threads=1": [1],
        "threads=1,10": [1, 10],
        "rounding": [1, 2, 10],
        "round": [1, 2, 10],
        "not  rounding": [3],
        "mkl not_rounding": [3],
        "text=": [2],
        "12": [2],
        "nondeterministic": [],
    }
    assert {words: page.fill("#search", words) or threads(page) for words in expected} == expected
    assert page.inner_text("#series .count") == "Showing 0 of 0 that match, out of 4."


def test_filters_survive_back_and_reload_and_make_a_link(show, searchable, tmp_path):
    page = show(searchable)
    page.select_option('select[name="params.text"]', "a&b=c #")
    page.fill("#search", "mkl rounding")
    page.fill("#sizes", "8..16")
    page.click("#series .row summary")
    page.wait_for_url("**open=*")
    link = page.url

    def state():
        values = [page.input_value(name) for name in ('select[name="params.text"]', "#search", "#sizes")]
        return values, threads(page), page.inner_text(".thresholds")

    chosen = (["a&b=c #", "mkl rounding", "8..16"], [2], "12")
    page.get_by_role("link", name="Hardware").click()
    (tmp_path / "other.html").write_text("Another page")
    page.goto((tmp_path / "other.html").as_uri())
    for arrive in (page.go_back, page.reload, lambda: (page.goto("about:blank"), page.goto(link))):
        arrive()
        assert state() == chosen

    page.goto(link.partition("#")[0] + "#blas=blis&colour=%")
    page.wait_for_url("**#blas=blis")
    assert (page.input_value('select[name="blas"]'), names(page)) == ("blis", [])


def test_users_text_stays_text(show):
    text = planted.HOSTILE.partition(" \x1b")[0]
    series = planted.series(4, 8, task=text, label=text, evidence=text, hardware=text, settings={text: text})
    broken = Series(id="x", task=text, settings={}, status="failed", reason=text, traceback=text)
    page = show(planted.results(series, planted.having(series, {text: 1}), broken, question=text, name=text))
    page.click("#series .row summary")
    for place in ("h1", "#series .name", "#series .row dl", "#filters", "#not-run", "#tip"):
        assert text in page.inner_text(place)
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)


def test_without_javascript_it_still_gives_each_finding(opened_browser):
    series = planted.series(4)
    with opened_browser.context.browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_content(report.render(planted.results(series)))
        assert phrases.finding(series) in page.inner_text("body")
        assert not page.is_visible("#search")


def test_a_sweep_in_which_nothing_ran_says_so(show):
    results = planted.results(complete=False, pending=3)
    assert show(results).locator("#answer p").all_inner_texts() == answer.paragraphs(results)


def test_ten_thousand_series_are_drawn_a_page_at_a_time(show, tmp_path):
    series = planted.series(2, 4)
    many = [planted.having(series, {"params.a": n // 100, "params.b": n % 100}) for n in range(10_000)]
    page = show(planted.results(*many), fragment="#open=s9000")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    assert page.locator("#series .row").count() == 100
    assert page.inner_text(".row[open] .name") == "steps params.a=90 params.b=0"
    page.click("#series .more")
    assert page.inner_text("#series .count") == "Showing 200 of 10,000."
    page.select_option('select[name="params.a"]', label="99")
    assert names(page)[-1] == "steps params.a=99 params.b=99"
