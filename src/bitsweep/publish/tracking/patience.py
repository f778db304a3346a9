"""How long the logging process waits and tries again, and what it tells the driver meanwhile.

While the sweep runs, nobody waits for MLflow, so an error is tried again without end, with growing pauses. When
the driver writes a line, the sweep is over and someone is waiting: every step then shows life, and a store that
fails is soon given up. When standard input closes, the driver is gone. `Tracker._wait` reads what is written here.
"""

from __future__ import annotations

import functools
import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

logger = logging.getLogger(__name__)

POLL = 0.2
LONGEST_PAUSE = 30.0
# Once the sweep is over, a store that fails is tried again for only this many seconds.
PATIENCE = 2.0
# Or this many times, counted from the last run or file that got through.
LAST_ATTEMPTS = 5
# A rate limit will pass, so one request may wait this many seconds for it.
RATE_LIMIT_PATIENCE = 600.0


class DriverGone(BaseException):
    """Ends the logging between two steps. It is no `Exception`, since those are tried again."""


class GaveUp(BaseException):
    """Ends the logging from inside a request, past MLflow's handlers. The message says why."""


class Patience:
    """Paces the attempts at logging. Each is `begin`, then `succeeded` or `failed`, then `pause`."""

    def __init__(self) -> None:
        self.sweep_is_over = False
        self._driver_gone = self._is_final_attempt = False
        self._wake = threading.Event()
        self._last_progress = 0.0
        self._pause, self._failures = POLL, 0

    def listen(self) -> None:
        """Wait for the driver's word on standard input. Return once that has closed."""
        while os.read(0, 64):
            self.sweep_is_over = True
            self._wake.set()
        self._driver_gone = True
        self._wake.set()

    def begin(self) -> bool:
        """Begin an attempt, and tell whether it should finish the logging."""
        self._is_final_attempt = self.sweep_is_over
        if self._is_final_attempt and not self._failures:
            self.progress()
        return self._is_final_attempt

    def succeeded(self) -> None:
        self._stop_without_driver()
        self._pause = POLL

    def failed(self, advanced: bool) -> bool:
        """Tell whether to try again after an error. `advanced` says that a final run or file got through first."""
        final = self._is_final_attempt
        self._failures = 1 if advanced else self._failures + final
        self._pause = min(2 * self._pause, 1.0 if final else LONGEST_PAUSE)
        stalled = final and not advanced and time.monotonic() - self._last_progress > PATIENCE
        return not (self._driver_gone or stalled or self._failures == LAST_ATTEMPTS)

    def pause(self) -> None:
        self._wake.wait(self._pause)
        self._wake.clear()

    def progress(self) -> None:
        """Show a waiting driver that logging has not stalled."""
        self._stop_without_driver()
        if self.sweep_is_over:
            self._last_progress = time.monotonic()
            show_life()

    @contextmanager
    def long_step(self) -> Iterator[None]:
        """Keep the driver waiting through a step that reports no progress of its own."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(POLL):
                if self.sweep_is_over:
                    show_life()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def wait_for_limit(self, seconds: float, waited: float) -> None:
        """Pause before a refused request is sent again. It has `waited` this long already."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.sweep_is_over:
                if waited + seconds > RATE_LIMIT_PATIENCE:
                    raise GaveUp(f"its rate limit lasts more than {RATE_LIMIT_PATIENCE / 60:.0f} minutes")
                tell("waiting for the server's rate limit. After Ctrl-C, `bitsweep resume` logs the rest.")
                self._last_progress = time.monotonic()
                show_life()
            time.sleep(min(left, POLL))

    def _stop_without_driver(self) -> None:
        if self._driver_gone:
            raise DriverGone


def show_life() -> None:
    with suppress(OSError):
        os.write(1, b" ")


def answer(**line: str | None) -> None:
    with suppress(OSError):
        os.write(1, json.dumps(line).encode() + b"\n")


@functools.cache
def tell(notice: str) -> None:
    """Pass a notice to the driver, which shows it when the sweep is over, and keep it in mlflow.log. Once only."""
    logger.warning("%s", notice)
    answer(notice=notice)
