"""Work on Ray in a thread of its own, so that Ctrl-C and a lost cluster are noticed whatever Ray is stuck in."""

from __future__ import annotations

import logging
import signal
import threading
from collections.abc import Callable, Mapping

from bitsweep.core import records
from bitsweep.protocol.plan import Plan
from bitsweep.schedule import connection, watchdog
from bitsweep.schedule.cluster import Cluster

logger = logging.getLogger(__name__)

_TICK = 0.05


class ClusterThread:
    """Runs one piece of work on a cluster, and then closes the cluster."""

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
            logger.debug("the work on the cluster stopped", exc_info=True)
            self._error = error
        self._done.set()
        # Here, since an embedded Ray dies with the thread that started it.
        self.cluster.close()

    def wait(self, until: Callable[[], object] = lambda: False) -> None:
        """Wait until the work ends or `until()` holds. Raise what the work raised, or `ClusterLost`."""
        while not until():
            if self._done.wait(_TICK):
                if self._error:
                    raise self._error
                return
            self.cluster.check_alive(_TICK)


def _log_thread_error(raised: threading.ExceptHookArgs) -> None:
    """Keep a thread's traceback off the terminal. Ray's own threads raise once its daemons have been ended."""
    logger.debug("the thread %s stopped", raised.thread and raised.thread.name, exc_info=raised.exc_value)


def _hang_up(number: int, frame: object) -> None:
    """Stop as for Ctrl-C. A closing terminal sends the signal twice, and the second must not cut the writing short."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt


def cluster_thread(plan: Plan, environment: Mapping[str, str]) -> ClusterThread:
    """Make this process a driver of the plan's cluster, until `watchdog.exit_now` ends it and all that it started.

    Call it once, on the main thread and before any other thread starts. From then on SIGTERM and SIGHUP act as Ctrl-C.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it is ignored.
        signal.signal(signal.SIGHUP, _hang_up)
    threading.excepthook = _log_thread_error
    config = records.decode(connection.ClusterConfig, plan.cluster)
    scratch = connection.scratch_folder()
    watchdog.guard_until_exit(environment, scratch)
    to_ray = connection.Connection(config, environment, scratch)
    to_ray.prepare()
    return ClusterThread(Cluster(to_ray))
