"""Naming a hardware class."""

from __future__ import annotations

import re
from typing import Any

from bitsweep.core import records
from bitsweep.protocol.journal import HardwareClass
from bitsweep.results import Hardware

_NOISE = re.compile(r"\(.*?\)|@.*|\d+-core|\b(cpu|processor|nvidia|geforce)\b")


def classify(description: dict[str, Any]) -> HardwareClass:
    """Name what `machine.describe` gave: by its GPU or else its CPU, and then by a hash of the whole."""
    words = re.findall(r"[a-z0-9]+", _NOISE.sub("", (description["gpu"] or description["cpu"]).lower()))
    name = "-".join([*words[:3], records.identify(description)[:6]])
    return HardwareClass(id=name, hardware=records.decode(Hardware, description))
