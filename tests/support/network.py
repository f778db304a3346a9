"""Hosts in namespaces of their own, on a network that has no route out."""

import contextlib
import os
import shutil
import subprocess

import psutil
import pytest

from support import skips


def require(*programs):
    """Skip unless namespaces can be made here, and these programs are installed."""
    for program in ("unshare", "nsenter", "ip", *programs):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        skips.not_on_this_machine("needs the right to make network and mount namespaces")


def tracer(trace):
    """The start of a command that writes to `trace` every address that its processes name."""
    calls = "trace=bind,listen,connect,sendto,sendmsg,sendmmsg,pidfd_send_signal"
    # The watchdog stops processes and then kills them. strace quits or hangs if the kill
    # arrives while it still handles the stop, so each of the watchdog's signals waits a little.
    pause = "inject=pidfd_send_signal:delay_enter=50ms"
    return ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-e", pause, "-o", trace]


class Host:
    """Its own network, mounts and processes. Closing it ends every process in it."""

    def __init__(self):
        # The shell is the first process, and so reaps orphans while it waits.
        first = ["sh", "-c", "ip link set lo up && echo && cat >/dev/null; exit"]
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", *first],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"\n"
        self.pid = self._holder.pid
        self.address = "127.0.0.1"

    def command(self, *command, cwd="/"):
        spaces = f"/proc/{self.pid}/ns"
        enter = [
            "nsenter",
            f"--net={spaces}/net",
            f"--mount={spaces}/mnt",
            f"--pid={spaces}/pid_for_children",
        ]
        return [*enter, "env", f"--chdir={cwd}", *map(str, command)]

    def run(self, *command, cwd="/", check=True, **options):
        return subprocess.run(
            self.command(*command, cwd=cwd),
            check=check,
            capture_output=True,
            text=True,
            timeout=500,
            **options,
        )

    def mount(self, folder, size="1m"):
        """An empty file system of this size over the folder, for this host alone."""
        self.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)

    def processes(self):
        """The names of its living processes, less those that hold it open."""
        space = os.readlink(f"/proc/{self.pid}/ns/pid_for_children")
        running = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if (
                    os.readlink(f"/proc/{process.pid}/ns/pid") == space
                    and process.status() != psutil.STATUS_ZOMBIE
                ):
                    running.append(process.name())
        for holder in ("sh", "cat"):
            running.remove(holder)
        return running

    def close(self):
        self._holder.communicate()


@contextlib.contextmanager
def hosts(count):
    """Hosts on one bridge, which is in a namespace of its own."""
    with contextlib.ExitStack() as stack:
        switch, *made = (stack.enter_context(contextlib.closing(Host())) for _ in range(count + 1))
        switch.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
        for number, host in enumerate(made, 1):
            port, host.address = f"port{number}", f"10.77.0.{number}"
            ends = [port, "netns", switch.pid, "type", "veth", "peer", "name", "eth0", "netns", host.pid]
            subprocess.run(
                ["nsenter", f"--net=/proc/{switch.pid}/ns/net", "ip", "link", "add", *map(str, ends)],
                check=True,
            )
            switch.run("ip", "link", "set", port, "up", "master", "bridge0")
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")
            assert host.run("ip", "route", "show", "default").stdout == ""
        yield made
