"""The file that a machine which cannot join sends home: its journal, and then the scripts that it wrote.

It is gzipped, so that a copy which was cut short or altered fails its checksum.
"""

from __future__ import annotations

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from bitsweep.core.errors import UserError
from bitsweep.store import folders

_SCRIPT_LINE = b'{"script": '


class Parcel(NamedTuple):
    journal_lines: list[bytes]
    # By file name.
    scripts: dict[str, str]

    def write_scripts(self, folder: Path) -> None:
        for name, text in self.scripts.items():
            (folder / folders.SCRIPTS).mkdir(exist_ok=True)
            folders.write_aside(folder / folders.SCRIPTS / name, text)


def write(folder: Path, file: Path) -> None:
    scripts = sorted((folder / folders.SCRIPTS).glob("*.py"))
    lines = (json.dumps({"script": path.name, "text": path.read_text("utf-8")}) + "\n" for path in scripts)
    folders.write_aside(
        file, gzip.compress((folder / folders.JOURNAL).read_bytes() + "".join(lines).encode(), 6)
    )


def read(file: Path) -> Parcel:
    try:
        lines = gzip.decompress(file.read_bytes()).splitlines()
        scripts = {
            each["script"]: str(each["text"]) for each in (json.loads(x) for x in lines if _is_script(x))
        }
        if not all(re.fullmatch(r"\w+\.py", str(name)) for name in scripts):
            raise ValueError("a script has a name that bitsweep does not give")
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError) as error:
        raise UserError(
            f"{file} is damaged, or is not the .jsonl.gz that a --plan file writes ({error}): copy it again"
        ) from None
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    return Parcel([line for line in lines if not _is_script(line)], scripts)


def _is_script(line: bytes) -> bool:
    return line.startswith(_SCRIPT_LINE)
