"""Ending every process that this one started when it ends, even by `kill -9`.

Two of Ray's agents otherwise outlive their driver by a minute. The watchdog is this file, run on its own:
it holds a pidfd for each descendant of its parent, so it can never signal another process that was given
the same number, and ends them all when its standard input closes. A child that leads a session of its
own, as the one that logs to MLflow does, is left to end by itself.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping

# A file in the scratch folder, whose end is shown if the parent dies: it may say why.
NATIVE_LOG = "native.log"

_SCAN_EVERY = 0.05


@contextlib.contextmanager
def guard(environment: Mapping[str, str], scratch: str = "") -> Iterator[None]:
    """End this process's descendants and remove `scratch`, on leaving the block or on this process's death."""
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), scratch]
    watchdog = subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield
    finally:
        watchdog.communicate(b"goodbye")


def _parent(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def _leads_session(pid: int) -> bool:
    try:
        return os.getsid(pid) == pid
    except OSError:
        return False


def _ended(handle: int, within: float) -> bool:
    waiting = select.poll()  # `select` cannot take the descriptors of a large machine's many workers.
    waiting.register(handle, select.POLLIN)
    return bool(waiting.poll(1000 * within))


class _Descendants:
    def __init__(self, root: int) -> None:
        self._root = root
        self._seen = {os.getpid()}
        # A pidfd by process id.
        self.members: dict[int, int] = {}
        self._children: set[int] = set()

    def scan(self) -> None:
        """Take in the processes that are new since the last scan, and let go of those that have ended."""
        present = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        parents = {pid: _parent(pid) for pid in present - self._seen}
        self._seen = present
        root = self._root if os.getppid() == self._root else 0
        while new := [
            pid for pid, parent in parents.items() if parent in self.members or (root and parent == root)
        ]:
            for pid in new:
                parent = parents.pop(pid)
                with contextlib.suppress(OSError):
                    handle = os.pidfd_open(pid)
                    if _parent(pid) == parent:
                        self.members[pid] = handle
                        if parent == root:
                            self._children.add(pid)
                    else:
                        os.close(handle)
        for pid, handle in list(self.members.items()):
            if _ended(handle, 0) or (pid in self._children and _leads_session(pid)):
                os.close(self.members.pop(pid))
                self._children.discard(pid)

    def signal(self, number: int) -> None:
        for handle in self.members.values():
            with contextlib.suppress(OSError):
                signal.pidfd_send_signal(handle, number)


def _watch(root: int, scratch: str) -> None:
    descendants = _Descendants(root)
    if os.path.isdir("/proc"):
        while not select.select([sys.stdin], [], [], _SCAN_EVERY)[0]:
            descendants.scan()
        # Stopped first, so that none can start another that would be orphaned unseen.
        for _ in range(2):
            descendants.scan()
            descendants.signal(signal.SIGSTOP)
        descendants.signal(signal.SIGKILL)
        for handle in descendants.members.values():
            _ended(handle, 5)
    if not sys.stdin.read() and scratch:
        with contextlib.suppress(OSError), open(os.path.join(scratch, NATIVE_LOG), errors="replace") as log:
            sys.stderr.writelines(log.readlines()[-40:])
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
