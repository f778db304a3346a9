"""A real Slurm on hosts that have no route out: a login host with slurmctld, and two nodes in two partitions."""

import contextlib
import getpass
import re
import socket

from support import faulty, network, nodes, sweeps
from support.faulty import Running

CONFIG = """
ClusterName=test
SlurmctldHost={hostname}({login})
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerNode=100
GresTypes=gpu
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
NodeName=plain NodeHostname=plain NodeAddr={plain} CPUs=1 RealMemory=4000
NodeName=fancy NodeHostname=fancy NodeAddr={fancy} CPUs=2 RealMemory=6000 Gres=gpu:1
PartitionName=cpu Nodes=plain Default=YES
PartitionName=gpu Nodes=fancy
"""
# Slurm needs only a device file to count a GPU.
GRES = "NodeName=fancy Name=gpu File=/dev/zero\n"


class Slurm:
    def __init__(self, login, plain, fancy, env):
        self.login = login
        self.nodes = {"plain": plain, "fancy": fancy}
        self.env = env

    def run(self, *command, cwd="/", check=True, **variables):
        return self.login.run(*command, cwd=cwd, check=check, env=sweeps.environment(**self.env | variables))

    def submit(self, *command, cwd, **variables):
        """The job's id."""
        run = self.run(*command, cwd=cwd, check=False, **variables)
        assert run.returncode == 0, run.stderr
        return re.fullmatch(r"Submitted batch job (\d+)\n", run.stdout)[1]

    def wait(self, job):
        """The fields of each of the job's components, once it has ended."""
        faulty.eventually(lambda: not self.run("sh", "-c", "sleep 0.5; squeue --noheader").stdout, within=500)
        lines = self.run("scontrol", "show", "job", "--oneliner", job).stdout.splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]


@contextlib.contextmanager
def running(folder):
    network.require("slurmctld", "slurmd", "sbatch", "make")
    with contextlib.ExitStack() as stack:
        login, plain, fancy = stack.enter_context(nodes.hosts(3))
        names = {
            "hostname": socket.gethostname().partition(".")[0],
            "user": getpass.getuser(),
            "folder": folder,
        }
        addresses = {"login": login.address, "plain": plain.address, "fancy": fancy.address}
        (folder / "slurm.conf").write_text(CONFIG.format(**names, **addresses))
        (folder / "gres.conf").write_text(GRES)
        env = {"SLURM_CONF": str(folder / "slurm.conf"), "HOME": str(folder), "TMPDIR": "/mnt"}
        slurm = Slurm(login, plain, fancy, env)
        stack.enter_context(Running("-D", cwd="/", env=env, command=login.command("slurmctld")))
        for name, host in slurm.nodes.items():
            stack.enter_context(Running("-D", "-N", name, cwd="/", env=env, command=host.command("slurmd")))
        faulty.eventually(
            lambda: slurm.run("sinfo", "-hN", "-o%t", check=False).stdout == "idle\nidle\n", within=120
        )
        yield slurm
