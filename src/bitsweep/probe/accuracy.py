"""A series' error against a reference."""

from __future__ import annotations

from bitsweep.probe.session import Session
from bitsweep.results import Accuracy


def measure(session: Session, sizes: list[int]) -> tuple[Accuracy, ...]:
    return ()
