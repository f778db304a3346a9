"""Naming a hardware class."""

from __future__ import annotations

import re
from typing import Any

from bitsweep import records
from bitsweep.observations import ClassSeen
from bitsweep.results import Hardware

_NOISE = re.compile(r"\(.*?\)|@.*|\d+-core|\b(cpu|processor|nvidia|geforce)\b")


def classify(description: dict[str, Any]) -> ClassSeen:
    """Its id starts with the GPU or else the CPU, and ends with a hash of all that defines it."""
    words = re.findall(r"[a-z0-9]+", _NOISE.sub("", (description["gpu"] or description["cpu"]).lower()))
    name = "-".join([*words[:3], records.identify(description)[:6]])
    return ClassSeen(id=name, hardware=records.decode(Hardware, description))
