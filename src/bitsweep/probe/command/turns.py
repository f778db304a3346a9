"""Taking turns at running commands that have no `{out}`, and so may write anywhere.

A run holds two locks: this user's on this node, and then the current folder's, for the nodes that share it. Both are
`flock`s, which end with their holder.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

# Not TMPDIR, which differs between a user's shells and jobs.
_NODE_FOLDER = "/tmp"
_TRY_EVERY = 0.1
# Removes a file if its input closes without a line. It is nobody's child, so it outlives a probe that is killed with
# its descendants, and it shares the lock, so the file that it removes is not yet another run's.
_CLEANER = 'exec 3<&0; (read -r _ <&3 || rm -f -- "$0") &'


@contextlib.contextmanager
def alone(waiting: Callable[[], None]) -> Iterator[None]:
    """Wait until no other such run of this user's is on this node or in this folder, calling `waiting` meanwhile."""
    with contextlib.ExitStack() as held:
        node_folder = _NODE_FOLDER if os.access(_NODE_FOLDER, os.W_OK) else tempfile.gettempdir()
        on_node = os.path.join(node_folder, f"bitsweep-{os.getuid()}-commands.lock")
        held.enter_context(_locked(on_node, os.O_RDWR | os.O_CREAT, waiting))
        # NFS shares the lock of a file between nodes, but not that of a folder.
        in_folder = os.path.abspath(f".bitsweep-{os.getuid()}.lock")
        lock = held.enter_context(_locked(in_folder, os.O_RDWR | os.O_CREAT, waiting))
        if lock is None:
            held.enter_context(_locked(os.curdir, os.O_RDONLY, waiting))
        else:
            held.enter_context(_removed_afterwards(in_folder, lock))
        yield


def _is_at(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means that the file system has no locks, and then there is nothing to wait for.
        return error.errno not in (errno.EWOULDBLOCK, errno.EACCES, errno.ESTALE)
    return True


@contextlib.contextmanager
def _locked(path: str, flags: int, waiting: Callable[[], None]) -> Iterator[int | None]:
    """Hold a path's lock and give its descriptor, or None if it cannot be opened, as in a read-only folder."""
    while True:
        try:
            descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        except OSError:
            break
        try:
            # The last holder may have removed the file since it was opened.
            if _try_to_lock(descriptor) and _is_at(path, descriptor):
                yield descriptor
                return
        finally:
            with contextlib.suppress(OSError):  # Closing is not enough while the cleaner has it open.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
        waiting()
        time.sleep(_TRY_EVERY)
    yield None


@contextlib.contextmanager
def _removed_afterwards(path: str, lock: int) -> Iterator[None]:
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(_remove, path, lock)
        cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, path],
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=lock,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        afterwards.callback(cleaner.communicate, b"\n")
        cleaner.wait()
        yield


def _remove(path: str, lock: int) -> None:
    if _is_at(path, lock):  # The command may have cleared its folder.
        with contextlib.suppress(OSError):
            os.unlink(path)
