"""The `case` in NumPy's scripts."""

from __future__ import annotations

import numpy as np

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = np
