"""Work on Ray in a thread of its own, so that Ctrl-C and a lost cluster are noticed whatever Ray is stuck in."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.publish import terminal
from bitsweep.schedule import connection, watchdog
from bitsweep.schedule.cluster import Cluster, ClusterLost
from bitsweep.store.folders import CannotWrite

_TICK = 0.05


class Background:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._done = threading.Event()
        self._error: BaseException | None = None

    def start(self, work: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._error = error
        self._done.set()
        # Here, since an embedded Ray dies with the thread that started it.
        self.cluster.close()

    def wait(self, until: Callable[[], object] = bool) -> None:
        """Until the work ends or `until()` holds. Raises what the work raised, or `ClusterLost`."""
        while not until():
            if self._done.wait(_TICK):
                if self._error:
                    raise self._error
                return
            self.cluster.check(_TICK)

    def warn_of_nodes_left_out(self) -> None:
        for address, why in self.cluster.left_out.items():
            terminal.say(f"bitsweep: the node at {address} was left out, since {why}", error=True)


@contextlib.contextmanager
def on(config: dict[str, Any]) -> Iterator[Background]:
    """On leaving, every process that was started for the cluster has ended."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    scratch = connection.scratch_folder()
    with watchdog.guard(scratch):
        yield Background(Cluster(config, scratch))


def report(error: BaseException, advice: str = "") -> int:
    """Say what stopped the work, and return the exit status for it."""
    if isinstance(error, KeyboardInterrupt):
        terminal.say(f"bitsweep: interrupted{advice}", error=True)
        return options.INTERRUPTED
    if isinstance(error, UserError):
        terminal.say(f"bitsweep: {error}", error=True)
        return options.BAD_USAGE
    if isinstance(error, (CannotWrite, ClusterLost)):
        terminal.say(f"bitsweep: {error}{advice}", error=True)
    else:
        details = redact("".join(traceback.format_exception(error)))
        terminal.say(f"{details}bitsweep: stopped by the unexpected error above{advice}", error=True)
    return options.INCOMPLETE


def exit_after(command: Callable[[], int]) -> NoReturn:
    """Ray's exit handlers wait a minute for processes that the watchdog has ended, so they are not run."""
    status = options.INCOMPLETE
    try:
        try:
            status = command()
        except BaseException as error:
            status = report(error)
        sys.stdout.flush()
    finally:
        os._exit(status)
