"""The four ways in which a job can end. Handle them with `match`, and end it with `unhandled`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from bitsweep.protocol.setbacks import Setback

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Ok(Generic[Reply]):
    """The probe did what was asked."""

    reply: Reply
    status: Literal["ok"] = "ok"


@dataclass(frozen=True)
class Unsupported:
    """The series cannot run on this hardware class, as when a library or a device is missing."""

    reason: str
    status: Literal["unsupported"] = "unsupported"


@dataclass(frozen=True)
class Failed:
    """The task raised, crashed or ran out of time."""

    reason: str
    traceback: str | None = None
    # Where that can be stepped around in a new probe.
    setback: Setback | None = None
    status: Literal["failed"] = "failed"


@dataclass(frozen=True)
class Lost:
    """The node or its worker went away. That says nothing of the task, so the job is worth running again."""

    reason: str
    status: Literal["lost"] = "lost"


NoReply = Unsupported | Failed | Lost
Outcome = Ok[Reply] | Unsupported | Failed | Lost
