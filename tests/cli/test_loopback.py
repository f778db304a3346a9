"""A local sweep and the UI, traced in a namespace with no route out."""

import ipaddress
import json
import re
import signal

import pytest

from support import faulty, network, nodes, sweeps
from support.faulty import Running

pytestmark = pytest.mark.slow

FETCH = "import sys, requests; print(requests.get(sys.argv[1]).status_code)"


def traced(host, trace, cwd):
    return host.command(*network.tracer(trace), *sweeps.COMMAND, cwd=cwd)


def addresses(trace):
    """(call, address) for every internet address that a process named."""
    calls = re.findall(
        r'(\w+)\(.*sa_family=AF_INET6?,.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"(.+?)"', trace.read_text()
    )
    parsed = {(call, ipaddress.ip_address(text)) for call, text in calls}
    return {(call, getattr(address, "ipv4_mapped", None) or address) for call, address in parsed}


def assert_loopback_only(trace):
    named = addresses(trace)
    assert "bind" in {call for call, _ in named}
    assert [(call, address) for call, address in named if not address.is_loopback] == []


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    network.require("strace")
    folder = tmp_path_factory.mktemp("loopback")
    # The host has an address besides loopback, which Ray would prefer.
    with network.hosts(1) as [host]:
        arguments = ["run", "task=linear", "framework=torch,numpy", "size=1..4", "trials=1"]
        with Running(*arguments, cwd=folder, command=traced(host, folder / "sweep.trace", folder)) as sweep:
            yield host, folder, sweep.end()


def test_a_sweep_keeps_to_loopback_is_quiet_and_leaves_no_process(swept):
    host, folder, run = swept
    assert (run.returncode, faulty.own_lines(run.stderr)) == (0, [])
    assert_loopback_only(folder / "sweep.trace")
    assert host.processes() == []


def listening(trace):
    """What each socket that listens was bound to, as strace wrote it."""
    bound, listeners = {}, []
    for thread, call, socket, rest in re.findall(
        r"^(\d+) +(bind|listen)\((\d+), (.*)", trace.read_text(), re.M
    ):
        if call == "bind":
            bound[thread, socket] = rest
        else:
            listeners.append(bound[thread, socket])
    return listeners


def test_the_oldest_ray_keeps_to_loopback_too(tmp_path):
    network.require("strace")
    gates, trace = faulty.Gates(tmp_path), tmp_path / "sweep.trace"
    with network.hosts(1) as [host]:
        arguments = ["run", *gates.arguments(2), "cluster.cpus=1", "--json"]
        command = traced(host, trace, tmp_path)
        with Running(*arguments, cwd=tmp_path, env=nodes.oldest_ray(), command=command) as sweep:
            run = sweep.end()
        assert host.processes() == []
    assert (run.returncode, [line[:7] for line in faulty.own_lines(run.stderr)]) == (0, ["MLflow:"])
    assert faulty.thresholds(json.loads(run.stdout)) == faulty.planted(range(2))
    # It finds a free port by binding to every address, and closes that socket without listening.
    beyond = {(call, str(address)) for call, address in addresses(trace) if not address.is_loopback}
    assert beyond == {("bind", "0.0.0.0")}
    assert listening(trace)
    assert [bound for bound in listening(trace) if not re.search(r'AF_UNIX|127\.0\.0\.1"|"::1"', bound)] == []


def test_the_ui_keeps_to_loopback_and_leaves_no_process(swept):
    host, folder, _ = swept
    with Running("ui", cwd=folder, command=traced(host, folder / "ui.trace", folder)) as ui:
        link = next(match[0] for line in ui.process.stdout if (match := re.search(r"http://[^#\s]+", line)))
        assert host.run(sweeps.COMMAND[0], "-c", FETCH, link).stdout == "200\n"
        [tracer] = [process for process in ui.family() if faulty.named(process, "strace")]
        [command] = tracer.children()
        command.send_signal(signal.SIGINT)
        ui.end()
    assert_loopback_only(folder / "ui.trace")
    assert host.processes() == []
