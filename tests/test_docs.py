"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from bitsweep.axes import catalog
from bitsweep.plan import spec
from support.manual import ROOT, blocks, example
from support.probing import plan_of, sweep

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/tasks.md"])
def test_the_example_task_gives_a_verdict(write, page):
    write("my_model.py", blocks(page, "python")[0])
    [series] = sweep("task=my_model.py:head", "size=1..6").series
    assert series.verdict in ("rounding", "no_change")


def test_the_example_of_steps_is_compared_at_every_step(write):
    write("power.py", example("docs/tasks.md", "# power.py"))
    results = sweep(
        "task=power.py:power_iteration", "size=1..5", "framework=numpy", "threads=1,2", "trials=1"
    )
    assert [(series.iterates, len(set(series.digests.values()))) for series in results.series] == [
        (True, 5)
    ] * 2
    assert results.crossings[0].compared == ((1, 5),)


def test_the_example_of_check_runs(capsys):
    exec(blocks("docs/tasks.md", "python")[-1], {})
    assert "training mode" in capsys.readouterr().out


def test_the_example_sweep_plans(write):
    assert plan_of(write("sweep.yaml", blocks("docs/configuration.md", "yaml")[0])).links


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert not [key for key in (*catalog.axes(), *spec.OPTIONS) if f"`{key}`" not in page]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
