"""Where a probe's or a command's compiled code is kept."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping

from bitsweep.protocol.settings import VARIABLE, Settings

_COMPILED = "TORCHINDUCTOR_CACHE_DIR"


def compiled_apart(settings: Settings, variables: Mapping[str, str | None], name: str) -> dict[str, str]:
    """Give Inductor a folder of this name within its cache, unless the cache is one of the settings.

    The cache does not tell instruction sets apart, and would hand one the code of another.
    """
    if VARIABLE + _COMPILED in settings:
        return {}
    default = os.path.join(tempfile.gettempdir(), f"torchinductor_bitsweep_{os.getuid()}")
    return {_COMPILED: os.path.join(variables.get(_COMPILED) or default, name)}
