"""From the text that a user typed to the value of a setting."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from decimal import Decimal

from bitsweep.core.errors import suggest

_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_NUMBER = re.compile(r"[+-]?\d[\d_]{0,30}(\.\d{0,30})?(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)

# As a dtype: nothing is cast.
KEEP = "keep"
DTYPES = ("float32", "float64", "float16", "bfloat16", KEEP)


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f'"{text}" is not true or false')
    return _BOOLEANS[text.lower()]


def count(least: int, most: int) -> Callable[[str], int]:
    """Make a parser of whole numbers, which may be spelled 1e6 or 1_000_000."""

    def parse(text: str) -> int:
        if len(text) < 20 and text.isascii() and text.isdigit() and least <= int(text) <= most:
            return int(text)  # A list may be long, and this is five times as fast.
        number = Decimal(text.replace("_", "")) if _NUMBER.fullmatch(text) else None
        if number is None or number != number.to_integral_value():
            raise ValueError(f'"{text}" is not a count')
        if number < least:
            raise ValueError(f"{text} is below the least allowed, {least}")
        if number > most:
            raise ValueError(f"{text} is past the limit of {most:,}")
        return int(number)

    return parse


def choice(*names: str, **spellings: str) -> Callable[[str], str]:
    """Make a parser that takes one of `names` in any letter case, or another spelling of one."""
    known = {name: name for name in names} | spellings

    def parse(text: str) -> str:
        word = text.lower().replace("-", "_")
        word = re.sub(r"^[a-z]+\.", "", word)  # A module's name, as in np.float32.
        if word not in known:
            raise ValueError(f'"{text}" is unknown; {suggest(word, names)}')
        return known[word]

    return parse


HALF_SPELLINGS = {"fp16": "float16", "f16": "float16", "half": "float16", "bf16": "bfloat16"}
dtype = choice(
    *DTYPES,
    **HALF_SPELLINGS,
    **dict.fromkeys(("fp32", "f32", "single", "float"), "float32"),
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
)


def interpreter(name: str) -> str:
    """Find the executable meant by a path, an environment's folder or a command. Links stay: they select a venv."""
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        path = os.path.join(path, "bin", "python")
    return os.path.abspath(shutil.which(path) or path)
