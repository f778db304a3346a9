"""Short names for series and hardware classes, made of what tells them apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from bitsweep.protocol.settings import HARDWARE, as_typed
from bitsweep.results import Hardware, Series
from bitsweep.text import phrases

# Their values say which axis they belong to.
_BARE = ("framework", "device", "dtype")


def machine(hardware: Hardware) -> str:
    return ", ".join(
        filter(None, [hardware.cpu, hardware.gpu, hardware.driver and f"driver {hardware.driver}"])
    )


class Namer:
    def __init__(self, points: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        """`points` are the (task, settings) of a whole sweep."""
        groups: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        for task, settings in points:
            groups[task].append(settings)
        self._varying = {
            task: {
                axis
                for axis in {axis for settings in group for axis in settings}
                if len({repr(settings.get(axis)) for settings in group}) > 1
            }
            for task, group in groups.items()
        }

    def axes(self) -> list[str]:
        """List the axes that take several values for some task."""
        return sorted(set().union(*self._varying.values()))

    def __call__(self, series: Series, with_hardware: bool = False, without: str | None = None) -> str:
        """Name a series, as in "linear torch float64 threads=2", leaving out the axis `without`."""
        shown = {axis: v for axis, v in series.settings.items() if axis in self._varying.get(series.task, ())}
        shown.pop(without or "", None)
        with_hardware &= without != HARDWARE
        bare = [as_typed(shown.pop(axis)) for axis in _BARE if axis in shown]
        hardware = f"on {series.hardware}" if with_hardware and series.hardware else ""
        return " ".join(filter(None, [series.task, *bare, phrases.settings(shown), hardware]))
