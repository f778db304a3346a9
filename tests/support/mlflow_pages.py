"""Reading MLflow's pages as someone at a laptop does: only what is in the window counts."""

import re

import pytest
from playwright.sync_api import expect

from bitsweep.text import phrases
from support import planted

LAPTOP = {"width": 1440, "height": 900}

# Its threshold is at 4. It moves to 6 when MKL_CBWR is set, and to 8 on several threads.
_SENSITIVE = """
import os
import numpy as np
from bitsweep import Workload

def steps(case):
    at = 6 if "MKL_CBWR" in os.environ else 8 if os.environ["OMP_NUM_THREADS"] != "1" else 4
    return Workload(lambda x: x * (1 + 2 * np.finfo(x.dtype).eps * (len(x) >= at)), case.randn(case.max_size, 8))
"""


def sensitive_sweep(folder, *overrides, **variables):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planted, "TASK", _SENSITIVE)
        patch.delenv("MKL_CBWR", raising=False)
        for name, value in variables.items():
            patch.setenv(name, value)
        return planted.sweep(folder, *overrides)


def links(printed):
    """The last link under each label."""
    return dict(re.findall(r"(\w+): +(http\S+)", printed))


def visit(page, link):
    page.set_viewport_size(LAPTOP)
    # The links differ only after their "#", so going from one to the next would load nothing.
    page.goto("about:blank")
    page.goto(link)


def in_sight(locator):
    """The texts of its elements, each of which is wholly in the window with no scrolling, and not cut short."""
    expect(locator.first).to_be_visible()
    for element in locator.all():
        expect(element).to_be_in_viewport(ratio=0.99)
        assert element.evaluate("e => !(e instanceof HTMLElement) || e.scrollWidth <= e.clientWidth")
    return locator.all_text_contents()


def assert_compares(page, link, sweeps, setting, ticks):
    """The top of the page has each sweep with its only series' finding, and a plot of `setting` by sweep."""
    visit(page, link)
    axes = in_sight(page.locator(".pcp-plot .axis-title"))
    assert (axes[:2], axes[-1]) == (["Sweep", setting], "thresholds")
    by_sweep, by_setting = (page.locator(".pcp-plot .y-axis").nth(n).locator(".tick text") for n in (0, 1))
    suffixes = [sweep.id[-4:] for sweep in sweeps]
    assert sorted(tick[:4] for tick in in_sight(by_sweep)) == sorted(suffixes)
    assert set(ticks) <= set(in_sight(by_setting))
    names = in_sight(page.get_by_role("row", name="Run Name").get_by_role("cell"))
    for name, suffix, sweep in zip(names, suffixes, sweeps, strict=True):
        assert suffix in name
        assert phrases.finding(*sweep.series) in name
    return names


def first_chart(page, link, count):
    """The sizes at which each of its lines rises, by its name in the legend."""
    visit(page, link)
    lines = page.wait_for_function(
        """count => {
            const lines = document.querySelector(".js-plotly-plot")?.data
                ?.filter(line => line.x.length > 1 && line.hoverinfo !== "skip");
            return lines?.length >= count && lines.map(line => [line.uuid.replace("tag.line.", ""), line.x, line.y]);
        }""",
        arg=count,
    ).json_value()
    legend = in_sight(page.get_by_text(re.compile(r" \(thresholds\)$")))
    assert sorted(legend) == sorted(f"{name} (thresholds)" for name, _, _ in lines)
    return {
        name: tuple(x for x, y, before in zip(xs[1:], ys[1:], ys, strict=False) if y > before)
        for name, xs, ys in lines
    }
