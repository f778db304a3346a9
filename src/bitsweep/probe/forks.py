"""Ending a child that a task forked, once it leaves the task's code.

Such a child is a copy of the probe. Left to go on, it would measure the series too, and answer in the probe's place.
"""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

# None where the process is the user's own, whose children are the user's too.
_probe: int | None = None


def this_is_the_probe() -> None:
    global _probe
    _probe = os.getpid()


def in_child() -> bool:
    return _probe is not None and os.getpid() != _probe


def end_child(error: BaseException | None = None) -> NoReturn:
    """Exit as a script would that had come to its end, or had raised this."""
    status = 0 if error is None else error.code if isinstance(error, SystemExit) else 1
    with contextlib.suppress(Exception):
        if error is not None and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif not isinstance(status, int | None):
            print(status, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status & 0xFF if isinstance(status, int) else int(status is not None))


def contained(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a task's code. Only the process that went in comes out."""
    if _probe is None:
        return call(*args, **kwargs)
    caller = os.getpid()
    try:
        result = call(*args, **kwargs)
    except BaseException as error:
        if os.getpid() != caller:
            end_child(error)
        raise
    if os.getpid() != caller:
        end_child()
    return result
