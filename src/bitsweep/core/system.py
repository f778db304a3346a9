"""Which operating system this is, for what works on only some of them and for advice that suits it."""

from __future__ import annotations

import platform
import sys


def is_windows() -> bool:
    return sys.platform == "win32"


def is_macos() -> bool:
    return sys.platform == "darwin"


def is_apple_silicon() -> bool:
    return is_macos() and platform.machine() == "arm64"


def flushes_subnormals() -> bool:
    """Tell whether this thread's floating-point unit has been told to take subnormal numbers for zero."""
    return sys.float_info.min / 2 == 0
