"""A task's errors as the driver gets them: short, with the task's own frames, and with no secret."""

from __future__ import annotations

import logging
import os
import traceback

from bitsweep.core import bundled
from bitsweep.core.errors import TaskError
from bitsweep.core.redaction import first_line, redact
from bitsweep.protocol.reasons import NoFinding, Reason, ReasonKind, because
from bitsweep.protocol.setbacks import Setback

_NOT_THE_TASKS = (str(bundled.PACKAGE), "<frozen", os.path.dirname(os.__file__) + os.sep)


class Poisoned(BaseException):
    """An error has left the device unable to run anything. It is no `Exception`, since many of those are passed over."""

    def __init__(self, setback: Setback) -> None:
        super().__init__(setback)
        self.setback = setback


class Recalled(Exception):
    """An error that an earlier probe met, and described."""


def let_go(error: BaseException) -> None:
    """Free what an error's frames hold, which is every activation of the call. It can still be printed."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        traceback.clear_frames(link.__traceback__)
        seen.append(link)
        link = link.__cause__ or link.__context__


def describe(error: BaseException) -> str:
    """Put an error in one line."""
    text = first_line(error, 800 if isinstance(error, TaskError) else 400)
    return (
        text
        if isinstance(error, (TaskError, Recalled))
        else f"{type(error).__name__}: {text}".removesuffix(": ")
    )


def own_traceback(error: BaseException) -> str | None:
    """Format the traceback from the first frame that is the task's; all of it if none is."""
    if isinstance(error, TaskError):
        return getattr(error, "output", None) or None  # A command's error has the end of what it printed.
    frame = error.__traceback__
    while frame and frame.tb_frame.f_code.co_filename.startswith(_NOT_THE_TASKS):
        frame = frame.tb_next
    start = frame if frame or isinstance(error, SyntaxError) else error.__traceback__
    return redact("".join(traceback.format_exception(type(error), error, start)))[-8000:]


def reason_for(error: Exception, kind: ReasonKind) -> Reason:
    """Give the reason that an experiment raised, or else one of this kind that quotes the error."""
    if isinstance(error, NoFinding):
        return error.reason
    logging.getLogger(__name__).debug("an experiment raised", exc_info=error)
    return because(kind, error=describe(error))
