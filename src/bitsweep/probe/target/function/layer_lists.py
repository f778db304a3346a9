"""The paths of many layers, as source code that is short enough to read."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence

_WIDTH = 80
# A path with a number in it, such as "layers.7.mlp". Nothing in it needs escaping in an f-string.
_NUMBERED = re.compile(r"((?:\w+\.)*?)(0|[1-9][0-9]*)((?:\.\w+)*)", re.ASCII)
_SHORTEST_RUN = 4


def source(paths: Sequence[str]) -> str:
    """Write a list of the paths. Those that differ only in a number that counts up become one loop."""
    numbers: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for path in paths:
        if match := _NUMBERED.fullmatch(path):
            numbers[match[1], match[3]][int(match[2])] = path
    loops: dict[str, str] = {}
    for (before, after), own in numbers.items():
        first, end = min(own), max(own) + 1
        if end - first == len(own) >= _SHORTEST_RUN:
            loop = f'*(f"{before}{{i}}{after}" for i in range({f"{first}, " if first else ""}{end}))'
            loops |= dict.fromkeys(own.values(), loop)
    entries = list(dict.fromkeys(loops.get(path, json.dumps(path, ensure_ascii=False)) for path in paths))
    if len(entries) == 1 and loops:
        return f"[{entries[0][2:-1]}]"
    line = f"[{', '.join(entries)}]"
    return line if len(line) <= _WIDTH else "\n".join(["[", *(f"    {entry}," for entry in entries), "]"])
