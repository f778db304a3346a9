"""`make sweep-slurm` and slurm.sbatch under a real Slurm. Its GPU is made up, and nothing runs on it."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import faulty, nodes, slurm
from support.faulty import Gates

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
SBATCH = ["sbatch", "--nodes=1", "cluster/slurm.sbatch"]
# Nothing is installed from inside a test.
MAKE = ["make", "--no-print-directory", "--assume-old=.venv/.installed", "sweep-slurm"]
BOTH = ["CPU_NODES=--partition=cpu --time=2:00:00", "GPU_NODES=--partition=gpu --gpus-per-node=1"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm.running(tmp_path_factory.mktemp("slurm")) as made:
        yield made


def make_checkout(folder):
    (folder / ".venv").symlink_to(BIN.parent)
    for name in ("Makefile", "cluster"):
        (folder / name).symlink_to(nodes.CHECKOUT / name)
    return folder


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path)


def logs(folder):
    return "\n".join(f"{path.name}:\n{path.read_text()}" for path in sorted(folder.glob("slurm-*.out")))


@pytest.fixture(scope="module")
def mixed(cluster, tmp_path_factory):
    """One job on both partitions, at a site that passes few of the user's variables to a job."""
    folder = make_checkout(tmp_path_factory.mktemp("mixed"))
    gates = Gates(folder)
    arguments = " ".join([*gates.arguments(1), "--out 'two words'", "--verbose"])
    job = cluster.submit(
        *MAKE, *BOTH, f"ARGS={arguments}", cwd=folder, SBATCH_EXPORT="HOME,PATH,TMPDIR,SLURM_CONF"
    )
    return folder, gates, cluster.wait(job)


def test_one_command_sweeps_the_nodes_of_two_partitions(mixed):
    folder, _, components = mixed
    ended = [(fields["Partition"], fields["JobState"], fields["ExitCode"]) for fields in components]
    assert ended == [("cpu", "COMPLETED", "0:0"), ("gpu", "COMPLETED", "0:0")], logs(folder)
    document = json.loads((folder / "two words/results.json").read_text())
    assert sorted(bool(hardware["gpu"]) for hardware in document["hardware"].values()) == [False, True]
    assert faulty.thresholds(document) == faulty.planted([0, 0])
    assert [crossing["status"] for crossing in document["crossings"]] == ["same"]
    assert faulty.mlflow_runs(folder / "bitsweep-runs/mlflow.db") == [2]


def test_each_node_offers_what_slurm_gave_it_and_has_all_its_memory(cluster, mixed):
    folder, gates, components = mixed
    offers = dict(re.findall(r"node \w+ at ([\d.]+): (\d+ CPU, \d+ GPU)", logs(folder)))
    plain, fancy = (host.address for host in cluster.nodes.values())
    assert offers == {plain: "1 CPU, 0 GPU", fancy: "2 CPU, 1 GPU"}
    assert [fields["MinMemoryNode"] for fields in components] == ["0", "0"]
    assert {visit["env"]["SLURMD_NODENAME"] for visit in gates.visits()} == {"plain", "fancy"}


def test_the_time_limit_of_the_first_component_is_that_of_both(mixed):
    assert [fields["TimeLimit"] for fields in mixed[2]] == ["02:00:00"] * 2


def test_the_job_leaves_no_process_and_no_temporary_file(cluster, mixed):
    for host in cluster.nodes.values():
        faulty.eventually(lambda host=host: host.processes() == ["slurmd"], within=60)
        assert host.run("find", "/mnt", "-mindepth", "1").stdout == ""


def test_a_mistyped_sweep_is_refused_before_it_is_queued(cluster, checkout):
    run = cluster.run(*MAKE, "ARGS=task=dott", cwd=checkout, check=False)
    assert (run.returncode, run.stdout, 'did you mean "dot"' in run.stderr) == (2, "", True)


def test_the_warning_of_the_time_limit_keeps_the_results_for_resume_even_with_a_long_tmpdir(
    cluster, checkout
):
    gates, long = Gates(checkout), checkout / ("long" * 20)
    long.mkdir()
    gates.hold(1)
    job = cluster.submit(*SBATCH, "run", *gates.arguments(2), "--out=out", cwd=checkout, TMPDIR=str(long))
    faulty.eventually(lambda: gates.visits(1) and faulty.journalled(checkout / "out"))
    cluster.run("scancel", "--batch", "--signal=TERM", job)
    assert [fields["ExitCode"] for fields in cluster.wait(job)] == ["130:0"], logs(checkout)
    assert faulty.thresholds(json.loads((checkout / "out/results.json").read_text())) == faulty.planted([0])

    gates.release(1)
    job = cluster.submit(*MAKE, "COMMAND=resume", "ARGS=out", cwd=checkout)
    assert [fields["ExitCode"] for fields in cluster.wait(job)] == ["0:0"], logs(checkout)
    assert json.loads((checkout / "out/results.json").read_text())["complete"]


@pytest.mark.parametrize(
    ("ray", "limit", "message"),
    [("sleep 600", "2", r"plain did not join \S+ within 2 s"), ("exit 1", "300", "Ray ended on plain")],
    ids=["hangs", "fails"],
)
def test_a_node_that_does_not_join_ends_the_job_and_is_named(cluster, checkout, ray, limit, message):
    broken = checkout / "broken/node.sh"
    broken.parent.mkdir()
    broken.write_text(f"#!/bin/sh\n{ray}\n")
    broken.chmod(0o755)
    job = cluster.submit(*SBATCH, "run", cwd=checkout, BITSWEEP_CLUSTER="broken", BITSWEEP_JOIN_WITHIN=limit)
    assert [fields["ExitCode"] for fields in cluster.wait(job)] == ["3:0"]
    assert re.search(message, logs(checkout))
    assert not (checkout / "bitsweep-runs").exists()
