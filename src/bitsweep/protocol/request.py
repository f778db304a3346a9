"""What every request to a probe has.

To add a request, subclass `Request[ItsReply]` with a `kind` of its own, and list it in `jobs.AnyRequest`. mypy
then asks for its case in the probe's server, and gives the pass that sends it a typed reply.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from bitsweep.protocol.settings import Settings

Reply = TypeVar("Reply")

# Only requests of one group share a probe. A repeat shows nothing in the process that measured its series,
# but an explanation may follow a repeat.
ProbeGroup = Literal["measuring", "repeating", "fixing"]


@dataclass(frozen=True, kw_only=True)
class Request(Generic[Reply]):
    probe_group: ClassVar[ProbeGroup]
    # The probe refuses it if the task no longer makes the inputs that the series was measured on.
    needs_same_inputs: ClassVar[bool] = False

    series: str
    # It takes another probe than the same request without this, to show what differs between processes.
    apart: bool = False

    @classmethod
    def reply_type(cls) -> Any:
        [reply] = get_args(vars(cls)["__orig_bases__"][0])
        return reply

    def settings(self, own: Settings) -> Settings:
        """Give the settings to run under, from the series' own."""
        return own
