import contextlib
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from bitsweep import load
from bitsweep.driver import viewing
from bitsweep.publish.tracking import stores
from bitsweep.text import answer, phrases
from support import browser, mlflow_pages, mlflow_servers, network, planted
from support.mlflow_pages import in_sight, sensitive_sweep, visit
from support.mlflow_servers import request
from support.sweeps import bitsweep
from support.tracking import client, log, runs, tracker, ui, until, working_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    planted.sweep(folder / "bitsweep-runs/1", "params.at=6", "variant.nudge=1")
    planted.sweep(folder / "bitsweep-runs/2", "params.at=4,6", "variant.nudge=0,1")
    for name in "12":
        with working_in(folder), tracker(Path("bitsweep-runs", name)) as running:
            running.finish()
    return folder


@pytest.fixture(scope="module")
def served(home):
    with ui("--port", 0, cwd=home) as running:
        yield running


@pytest.fixture(scope="module")
def tab():
    with browser.page() as opened:
        yield opened


@pytest.fixture
def page(tab):
    # The links differ only after their "#", so going from one to the next would load nothing.
    tab.goto("about:blank")
    return tab


def origin(link):
    return "{}://{}".format(*urlsplit(link))


def root(link):
    """The link less its page, and with its token."""
    return link.partition("/#")[0]


def token(link):
    return root(link).partition("/token=")[2]


def gone(processes):
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == "zombie"
        return True

    return until(lambda: all(map(ended, processes)))


def test_the_runs_page_shows_each_runs_sweep_even_after_a_filter_brings_in_others(served, page):
    visit(page, served[1]["Runs"])
    names = page.get_by_role("link", name=re.compile(r"^steps"))
    expect(names).to_have_count(4)
    expect(
        page.get_by_role("gridcell", name=phrases.finding(planted.series(6, 10)), exact=True)
    ).to_be_visible()
    page.get_by_role("combobox").first.fill("tags.threshold_sizes LIKE '%,10,%' and params.blas = 'openblas'")
    page.keyboard.press("Enter")
    expect(names).to_have_count(3)
    sweeps = in_sight(page.locator('[role=gridcell][col-id*="Sweep"]'))
    assert sorted(label.split()[1] for label in sweeps) == ["1", "2", "2"]


def test_the_charts_open_on_lines_that_differ_with_their_whole_names(served, page):
    assert mlflow_pages.first_chart(page, served[1]["Charts"], 4) == {
        "steps params.at=4 variant.nudge=0": (4,),
        "steps params.at=4 variant.nudge=1": (4, 10),
        "steps params.at=6 variant.nudge=0": (6,),
        "steps params.at=6 variant.nudge=1": (6, 10),
    }


def test_the_compare_link_sets_the_series_side_by_side(served, page):
    visit(page, served[1]["Compare"])
    expect(page.get_by_text("Comparing 4 Runs")).to_be_visible()
    expect(page.get_by_role("row", name="threshold_sizes")).to_contain_text(",4,,4,10,,6,,6,10,")


def test_two_sweeps_of_one_name_show_the_variable_that_moved_a_threshold(home, served, page):
    folders = [home / "before/bits", home / "after/bits"]
    sweeps = [sensitive_sweep(folders[0]), sensitive_sweep(folders[1], MKL_CBWR="COMPATIBLE")]
    assert [threshold.size for sweep in sweeps for threshold in sweep.series[0].thresholds] == [4, 6]
    with working_in(home), tracker(folders[0]) as first, tracker(folders[1]) as second:
        first.finish(), second.finish()
    printed = viewing.links_text(viewing.select(*folders), root(served[1]["Runs"]))
    assert "which changed. Its two runs differ in env.MKL_CBWR." in printed
    link = mlflow_pages.links(printed)["Compare"]
    mlflow_pages.assert_compares(page, link, sweeps, "env.MKL_CBWR", ["unset", "COMPATIBLE"])
    # The table of metrics is a grid of names beside a grid of values, and `bits_changed` comes first.
    names, values = page.locator(".ReactVirtualized__Grid").all()
    expect(names).to_contain_text(re.compile("^bits_changed"))
    assert values.locator("span").all_text_contents()[:2] == ["1", "1"]


def test_the_report_renders_inside_mlflow(home, served, page):
    page.goto(served[1]["Report"])
    report = page.frame_locator("iframe.mlflow-html-iframe")
    expect(report.locator("#answer")).to_contain_text(
        answer.paragraphs(load(home / "bitsweep-runs/2"))[0][:40]
    )
    expect(report.locator("#series .row")).to_have_count(4)
    known_to_artifact = report.locator("body").evaluate(
        "() => location.href + document.baseURI + document.referrer"
    )
    assert token(served[1]["Report"]) not in known_to_artifact


SEARCH = "/ajax-api/2.0/mlflow/experiments/search?max_results=9"


def test_a_caller_without_the_token_is_refused(served, page):
    link = served[1]["Runs"]
    paths = [
        "/",
        "/health",
        "/graphql",
        SEARCH,
        "/get-artifact?path=report.html",
        f"/token={'0' * 32}{SEARCH}",
    ]
    assert {request(origin(link) + path, method).status for path in paths for method in ("GET", "POST")} == {
        401
    }
    assert b"bitsweep" in request(root(link) + SEARCH).data
    # A visit leaves nothing in the browser that it would send to this or another port.
    page.goto(link)
    assert page.goto(origin(link)).status == 401
    expect(page.get_by_text("Open a link that `bitsweep ui` printed")).to_be_visible()
    assert token(link) not in str(page.context.cookies())


def test_not_even_the_token_opens_the_assistant_or_jobs(served):
    api = f"{root(served[1]['Runs'])}/ajax-api/3.0"
    for path in ("mlflow/assistant/config", "mlflow/%61ssistant/config", "mlflow/assistant/message", "jobs/"):
        replies = [request(f"{api}/{path}", method) for method in ("GET", "POST")]
        assert {(reply.status, b"they run commands" in reply.data) for reply in replies} == {(404, True)}


def test_the_token_is_on_no_command_line_and_in_no_file(home, served):
    secret = token(served[1]["Runs"])
    family = psutil.Process(served[0].pid).children(recursive=True)
    assert len(secret) == 32
    assert secret not in str([process.cmdline() for process in family])
    assert not any(secret.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_it_listens_on_loopback_only(served):
    family = psutil.Process(served[0].pid).children(recursive=True)
    sockets = [connection for process in family for connection in process.net_connections()]
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}


def test_two_sweeps_on_a_server_get_a_link_to_their_matching_series(home, served, page, tmp_path):
    for name in "12":
        folder = shutil.copytree(home / "bitsweep-runs" / name, tmp_path / name)
        stores.write(folder, replace(stores.read_logged(folder), uri=root(served[1]["Runs"]), database=None))
    printed = bitsweep("ui", "1", "2", cwd=tmp_path).stdout
    page.goto(printed.partition("Compare:")[2].strip())
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    expect(page.get_by_role("row", name="threshold_sizes")).to_contain_text(",6,10,,6,10,")


def test_a_server_that_goes_away_costs_nothing_and_no_password_is_kept(home, tmp_path):
    folder = tmp_path / "sweep"
    results = planted.sweep(folder, "params.at=4,5,6", "mlflow.experiment=remote")
    lines = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "journal.jsonl").write_bytes(b"".join(lines[:3]))
    condition = f"tags.`bitsweep.sweep` = '{results.id}'"
    with ui("--port", 0, cwd=home) as (process, links):
        address, passwords = origin(links["Runs"]), [token(links["Runs"])]
        uri = address.replace("://", f"://me:{passwords[0]}@")
        with working_in(tmp_path, uri), tracker(folder) as running:
            until(lambda: runs(uri, condition)[1])
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            assert gone(family)
            (folder / "journal.jsonl").write_bytes(b"".join(lines))
            failure = running.finish()
    assert "Connection refused" in failure
    assert "bitsweep resume" in failure

    with ui("--port", urlsplit(address).port, cwd=home) as (process, links):
        assert request(uri + SEARCH, headers={"Authorization": f"Bearer {passwords[0]}"}).status == 401
        passwords.append(token(links["Runs"]))
        uri = address.replace("://", f"://me:{passwords[1]}@")
        success = log(folder, uri)
        [parent], children = runs(uri, condition, deleted=True)
        assert len(client(uri).list_artifacts(parent.info.run_id)) == 4
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert sorted(run.data.metrics["first_threshold"] for run in children) == [4, 5, 6]
    assert success.startswith(f"MLflow: {address}/#/experiments/")
    shown = bitsweep("ui", folder, cwd=tmp_path)
    assert (shown.returncode, success.split()[1] in shown.stdout) == (0, True)
    assert (folder / "mlflow.log").stat().st_size
    kept = [path.read_bytes() for root in (tmp_path, home) for path in root.rglob("*") if path.is_file()]
    kept.append((failure + success + shown.stdout).encode())
    assert not any(password.encode() in data for data in kept for password in passwords)


def test_a_busy_port_and_an_unlogged_sweep_are_clear_errors(home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = bitsweep("ui", "--port", taken.getsockname()[1], cwd=home)
    assert (busy.returncode, "Address already in use" in busy.stderr) == (2, True)
    planted.save(planted.results(), tmp_path / "results.json")
    unlogged = bitsweep("ui", ".", cwd=tmp_path)
    assert (unlogged.returncode, "`bitsweep resume .` logs it" in unlogged.stderr) == (2, True)


def test_an_older_store_is_upgraded_and_a_newer_one_is_a_clear_error(tmp_path):
    store = mlflow_servers.old_database(tmp_path / "bitsweep-runs")
    with ui("--port", 0, cwd=tmp_path, stderr=subprocess.PIPE) as (process, links):
        assert b"earlier" in request(root(links["Experiments"]) + SEARCH).data
        process.terminate()
        assert "its backup, mlflow.db.backup-1" in process.stderr.read()
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'yet-to-come'")
    refused = bitsweep("ui", "--port", 0, cwd=tmp_path)
    assert refused.returncode == 2
    assert refused.stderr.splitlines()[-1].startswith(f"bitsweep: {store} is from a newer MLflow")


VISIT = """
import sys, urllib.request
from support.tracking import ui
with ui(cwd=sys.argv[1]) as (process, links):
    for page in ("", "ajax-api/2.0/mlflow/experiments/search?max_results=9", "ajax-api/3.0/mlflow/ui-telemetry"):
        print(urllib.request.urlopen(links["Runs"].partition("#")[0] + page).status)
"""


def test_with_no_route_out_it_tries_no_address_but_loopback_and_leaves_nothing(home, tmp_path):
    network.require("strace")
    trace = network.tracer(tmp_path / "trace")
    with contextlib.closing(network.Host()) as host:
        # strace ends only when every process that it follows has.
        done = host.run(*trace, sys.executable, "-c", VISIT, home, cwd=Path(__file__).parents[1], check=False)
    assert done.stdout.split() == ["200"] * 3, done.stderr
    addresses = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    assert set(addresses) - {"::1"} == {"127.0.0.1"}
