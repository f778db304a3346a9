"""A request, with all that a probe needs to serve it."""

from __future__ import annotations

from dataclasses import dataclass

from bitsweep.core.ranges import Ranges
from bitsweep.protocol.commands import LookRequest
from bitsweep.protocol.explaining import SideRequest, ThresholdRequest, TraceRequest
from bitsweep.protocol.fixing import SettingsRequest, WrapperRequest
from bitsweep.protocol.measuring import MeasureRequest, SampleRequest
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings
from bitsweep.protocol.variation import StudyRequest
from bitsweep.results import Search

AnyRequest = (
    MeasureRequest
    | SampleRequest
    | ThresholdRequest
    | TraceRequest
    | SideRequest
    | StudyRequest
    | WrapperRequest
    | SettingsRequest
    | LookRequest
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """Jobs are told apart by identity, since one series may have several at once."""

    request: AnyRequest
    hardware: str
    task: TaskRef
    settings: Settings
    sizes: Ranges
    search: Search
    trials: int
    seed: int
    timeout: float
    # As in the plan.
    started_in: str | None = None
    # What the series' own trials must hold, for the answer to be about what was measured.
    inputs_digest: str | None = None
    # The sizes at which the series' code was compiled when it was measured, in that order.
    compiled_at: tuple[int, ...] = ()
    # Its weights and arguments are restored before each call, unless measuring showed that no call changes them.
    restores: bool = True
    # The probe sends what it logs to the driver.
    verbose: bool = False

    @property
    def series(self) -> str:
        return self.request.series
