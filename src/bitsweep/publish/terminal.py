"""Printing. Text from tasks and configs is never markup, and cannot move the cursor."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str, *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def program() -> str:
    """Give what to type for this program. After `make sweep`, it is in a .venv that is not on the PATH."""
    started = sys.argv[0]
    found = shutil.which("bitsweep")
    if Path(started).name == "bitsweep":
        return (
            "bitsweep" if found and Path(found).resolve() == Path(started).resolve() else shlex.quote(started)
        )
    return f"{shlex.quote(sys.executable)} -m bitsweep"
