"""The reports of whole sweeps, run through real probes, in Chromium."""

from pathlib import Path

import pytest

from bitsweep.core import ranges
from bitsweep.publish import report
from bitsweep.text import details, effects
from support import reported
from support.reported import facts, fills, names, pointed_at, stepped_through

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    """The results and the folder of a sweep on two hardware classes, after `explain` and `fix`."""
    folder = tmp_path_factory.mktemp("fixed")
    return reported.fixed_on_two_machines(folder), folder


def scripts_of(results):
    found = [*results.crossings, *(threshold for series in results.series for threshold in series.thresholds)]
    return {details.of_cause(finding.cause).script for finding in found} - {None}


def test_two_hardware_classes_are_told_apart_and_crossed(show, fixed):
    results, _ = fixed
    first, second = results.hardware
    page = show(results)
    assert page.locator("#hardware th").all_inner_texts() == [first, second]
    assert page.locator("#settings td").all_inner_texts() == [
        effect for _, effect in effects.axis_lines(results)
    ]
    assert fills(page.locator("#crossings .row svg"), 24) == ["same"] * 4 + ["differs"] * 3 + ["same"] * 17
    page.click("#crossings .row summary")
    assert facts(page.locator("#crossings .opened > dl"))["Differs at"] == "5..7"
    said = [text.split(": ") for text in stepped_through(page.locator("#crossings .chart"), 2)]
    gaps = [
        (f"batch size {size}", pytest.approx(gap, rel=0.05)) for size, gap in results.crossings[0].gaps[:2]
    ]
    assert [(size, float(gap)) for size, gap in said] == gaps

    page.select_option('select[name="hardware"]', second)
    assert (names(page), len(names(page, "crossings"))) == ([f"periodic on {second}"], 1)
    page.click("#series .row summary")
    assert page.inner_text(".thresholds") == "4, 5, 8, 12, 16, 20, 24"


def test_every_remedy_is_shown_with_its_code(show, fixed):
    results, _ = fixed
    page = show(results)
    for place, series in enumerate(results.series):
        assert len(series.remedies) > 2
        assert series.failed_remedies
        page.locator("#series .row > summary").nth(place).click()
        for shown in (page.locator(where).nth(place) for where in ("#remedies details", "#series .opened")):
            assert shown.locator("ol pre").all_text_contents() == [remedy.code for remedy in series.remedies]
            assert all(
                each.summary in shown.text_content() for each in series.remedies + series.failed_remedies
            )
    assert "report.html" not in page.text_content("body")


def test_a_report_that_travels_alone_still_gives_each_script(show, fixed):
    results, folder = fixed
    page = show(results, folder)
    links = page.locator('#causes a[href^="scripts/"]')
    assert set(links.evaluate_all("all => all.map(a => a.getAttribute('href'))")) == scripts_of(results)
    script = folder / links.first.inner_text()
    links.first.click()
    assert page.locator("#causes pre:visible").text_content() == script.read_text()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == script.name
    assert Path(download.value.path()).read_text() == script.read_text()


def test_scripts_and_filters_work_in_a_frame_like_mlflows(show, fixed, tmp_path):
    results, folder = fixed
    page = show(results)
    (tmp_path / "host.html").write_text('<iframe sandbox="allow-scripts" width="1000" height="700"></iframe>')
    page.goto((tmp_path / "host.html").as_uri())
    page.locator("iframe").evaluate(
        "(frame, text) => frame.src = URL.createObjectURL(new Blob([text], {type: 'text/html'}))",
        report.render(results, folder),
    )
    frame = page.frame_locator("iframe")
    frame.locator("#search").fill("5")
    assert frame.locator("#series .row").count() == 1
    link = frame.locator("#causes a").first
    link.click()
    assert frame.locator("#causes pre:visible").text_content() == (folder / link.inner_text()).read_text()


def test_nothing_is_wider_than_a_phone_or_too_small_to_read_on_it(show, fixed):
    page = show(*fixed, fragment=f"#open={fixed[0].series[0].id}")
    page.locator("#causes a").first.click()
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    labels = page.locator("#series .row > summary").first.locator("text")
    assert labels.all_text_contents() == ["4", "8", "12", "16", "20", "24"]
    assert labels.first.bounding_box()["height"] >= 10


def test_failures_and_nondeterminism_stand_out(show, tmp_path):
    results = reported.sweep(tmp_path, "troubled", "size=1..16", "params.kind=noisy,broken,shifted")
    page = show(results)
    assert page.locator("#series .alarm").all_inner_texts() == ["nondeterministic", "not rounding"]
    assert {"nondeterministic", "not rounding"} <= facts(page.locator("#key")).keys()
    noisy, shifted = page.locator("#series .row").all()
    assert fills(noisy.locator("svg"), 16) == ["same"] * 8 + ["unstable"] * 8
    assert (shifted.locator(".alarming").count(), shifted.locator(".threshold").count()) == (1, 0)
    shifted.locator("summary").click()
    assert facts(shifted)["Sizes"] == "1..2, 4..16"
    assert "three rows will not do" in facts(shifted)["Raised"]
    assert "params.kind=broken" in page.inner_text("#not-run")
    assert 'raise RuntimeError("this model cannot be built")' in page.inner_text("#not-run pre")


def test_an_adaptive_search_never_looks_exhaustive(show, tmp_path):
    results = reported.sweep(tmp_path, "late", "size=1..100000")
    [series] = results.series
    page = show(results)
    strip = page.locator("#series .row svg")
    assert strip.locator("text").all_text_contents() == ["32769"]
    painted = fills(strip, 50)
    sizes = [int(pointed_at(strip, (n + 0.5) / 50).split()[2].strip(":").split("..")[0]) for n in range(50)]
    # Around each place that is drawn plain, every size ran.
    plain = [size for size, fill in zip(sizes, painted, strict=True) if fill == "same"]
    assert plain
    assert all(ranges.contains(series.measured, size) for size in plain)
    assert {fill for size, fill in zip(sizes, painted, strict=True) if size > 1000} <= {"sampled", "hole"}
    page.click("#series .row summary")
    assert facts(page.locator(".opened"))["Sizes"] == ranges.text(series.measured, len(series.measured))


def test_an_iterations_drift_is_charted_without_opening_anything(show, tmp_path):
    results = reported.sweep(tmp_path, "chaos", "size=1..200", "variant.grouping=left,right")
    [crossing] = results.crossings
    page = show(results)
    assert page.inner_text("#drift figcaption").endswith("log scale")
    said = [text.split(": ") for text in stepped_through(page.locator("#drift .chart"), len(crossing.gaps))]
    gaps = [(f"step {step}", pytest.approx(gap, rel=0.05)) for step, gap in crossing.gaps]
    assert [(step, float(gap)) for step, gap in said] == gaps
    dots = page.get_attribute("#drift .points", "d").removesuffix("h0").split("h0")
    heights = [float(dot.split()[1]) for dot in dots]
    assert heights[0] > heights[len(heights) // 2] > heights[-1] > 0
    assert set(fills(page.locator("#series .row svg").first, 10)) == {"measured"}
