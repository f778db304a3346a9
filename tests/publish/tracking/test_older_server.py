"""A real server of an older MLflow: by itself, behind a rate limit, and with an artifact store that fails."""

import itertools
import math
import re
import threading
import time

import pytest
from playwright.sync_api import expect

from support import browser, mlflow_pages, mlflow_servers, planted
from support.mlflow_servers import proxy, request
from support.sweeps import bitsweep
from support.tracking import assert_whole, client, log, of_sweep, runs, tracker, until, working_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_servers.old(tmp_path_factory.mktemp("old") / "server") as served:
        yield served.address


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "sweep"


def test_it_gets_whole_runs_once_and_its_pages_show_them(server, folder):
    assert request(f"{server}/version").data == b"3.5.1"
    planted.sweep(folder, "params.at=4,6", "variant.nudge=0,1")
    assert log(folder, server).startswith(f"MLflow: {server}/#/experiments/")
    first = assert_whole(server, folder)
    # Without this file the runs must be found by their tags.
    (folder / "mlflow.json").unlink()
    link = log(folder, server).removeprefix("MLflow: ")
    assert assert_whole(server, folder).info.run_id == first.info.run_id
    with browser.page() as page:
        page.goto(link)
        expect(page.get_by_role("link", name=re.compile(r"^steps params\.at="))).to_have_count(4)
        links = mlflow_pages.links(bitsweep("ui", folder, cwd=folder).stdout)
        lines = mlflow_pages.first_chart(page, links["Charts"], 4)
        assert set(lines.values()) == {(4,), (4, 10), (6,), (6, 10)}
        mlflow_pages.visit(page, links["Report"])
        expect(page.frame_locator("iframe").locator("#answer")).to_be_in_viewport()


def test_its_compare_page_shows_what_moved(server, tmp_path):
    sweeps = [
        mlflow_pages.sensitive_sweep(tmp_path / name, threads)
        for name, threads in (("a", "threads=1"), ("b", "threads=2"))
    ]
    for name in "ab":
        log(tmp_path / name, server)
    link = mlflow_pages.links(bitsweep("ui", "a", "b", cwd=tmp_path).stdout)["Compare"]
    with browser.page() as page:
        mlflow_pages.assert_compares(page, link, sweeps, "threads", ["1.00000", "2.00000"])


def test_a_rate_limit_is_waited_out_and_loses_nothing(server, folder, capsys):
    results = planted.sweep(folder)
    refused, early, closed_until = [], [], [-math.inf]

    def limit(method, path):
        """Refuse every kind of request once. The first new run must wait longer, and one refusal has no header."""
        if time.monotonic() < closed_until[0]:
            early.append(path)
        if (kind := path.rpartition("/")[2].partition("?")[0]) in refused:
            return None
        refused.append(kind)
        seconds = {"create": 3, "report.html": 1}.get(kind, 0)
        closed_until[0] = time.monotonic() + seconds
        return 429, {"Retry-After": {"update": "soon"}.get(kind, seconds)} if kind != "search" else {}

    with proxy(server, limit) as address:
        assert log(folder, address).startswith(f"MLflow: {address}/#/")
    assert {"create", "search", "log-batch", "update", "report.html"} < set(refused)
    assert (len(refused) > 5, early) == (True, [])
    assert capsys.readouterr().err.count("rate limit") == 1
    assert_whole(server, folder)
    assert [len(part) for part in runs(server, of_sweep(results), deleted=True)] == [1, 1]


def test_a_rate_limit_of_hours_is_left_to_resume(server, folder):
    planted.sweep(folder)
    asked = []
    with proxy(server, lambda *sent: asked.append(sent) or (429, {"Retry-After": 7200})) as address:
        message = log(folder, address)
    assert "rate limit lasts more than 10 minutes" in message
    assert ("bitsweep resume" in message, len(asked)) == (True, 1)


def test_errors_between_runs_that_get_through_do_not_add_up(server, folder):
    planted.sweep(folder, "params.at=2,3,4,5,6,7")
    # The parent and the first series get through, and then every other request for a run.
    refusals = itertools.chain([False], itertools.cycle([False, True]))

    def flaky(method, path):
        return (502, {}) if path.endswith("runs/create") and next(refusals) else None

    with proxy(server, flaky) as address:
        assert log(folder, address).startswith(f"MLflow: {address}/#/")
    assert_whole(server, folder)


def test_a_refused_file_costs_only_itself_and_resume_sends_it(server, folder):
    results = planted.sweep(folder)
    (folder / "scripts").mkdir()
    (folder / "scripts/steps_at_4.py").write_text("print('another kernel')")
    with proxy(server, lambda _, path: (413, {}) if path.endswith("results.json") else None) as address:
        message = log(folder, address)
    assert "has the runs, but not results.json: 413" in message
    [parent], _ = runs(server, of_sweep(results))
    assert (parent.info.status, parent.data.metrics["series_ok"]) == ("FINISHED", 1)
    assert len(client(server).list_artifacts(parent.info.run_id)) == 4
    log(folder, server)
    assert_whole(server, folder)


def test_an_upload_that_hangs_finds_the_parent_ended(server, folder):
    results = planted.sweep(folder)
    uploading, released = threading.Event(), threading.Event()

    def hang(method, path):
        if method == "PUT":
            uploading.set()
            released.wait()

    with proxy(server, hang) as address, working_in(folder, address), tracker(folder) as running:
        try:
            running.finish(within=0)
            until(uploading.is_set)
            assert [run.info.status for run in runs(server, of_sweep(results))[0]] == ["FINISHED"]
        finally:
            released.set()
