"""Sending a request again after a server has refused it with 429, Too Many Requests.

Such a request was not processed, so unlike one that timed out it is safe to repeat, and logging goes on from the
same step. MLflow's own retries cannot be had for this status alone, and it takes no policy from a caller. So the
policy of urllib3, which it uses, is changed for the whole of the tracker's process.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

# Seconds between tries, which double from the first to the second. `Retry-After` can ask for more.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0


@functools.cache
def wait_out(pause: Callable[[float, float], None]) -> None:
    """From now on, call `pause(seconds, waited so far)` after each 429 and try again. It gives up by raising."""
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    increment, sleep = Retry.increment, Retry.sleep

    def is_limited(response: Any) -> bool:
        return response is not None and response.status == HTTPStatus.TOO_MANY_REQUESTS

    def counted(self: Any, *arguments: Any, **options: Any) -> Any:
        if not is_limited(options.get("response")):
            return increment(self, *arguments, **options)
        # A policy is shared by every request, and each retry of one gets a copy.
        following = self.new()
        following.waited = getattr(self, "waited", 0.0)
        return following

    def slept(self: Any, response: Any = None) -> None:
        if not is_limited(response):
            return sleep(self, response)
        seconds = min(max(SHORTEST_PAUSE, self.waited), LONGEST_PAUSE)
        with suppress(InvalidHeader):
            seconds = max(seconds, self.get_retry_after(response) or 0)
        pause(seconds, self.waited)
        self.waited += seconds
        return None

    Retry.increment, Retry.sleep = counted, slept  # type: ignore[method-assign]
