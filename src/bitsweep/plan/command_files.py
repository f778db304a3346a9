"""The files that travel with a command: its scripts, their neighbours, and the config files that it names.

A script also writes files, and an earlier run may have left them. One that travelled would look edited after every
run. So a file stays behind if its flag is named like an output's, and data travels only where it is plainly read.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redactor
from bitsweep.plan import commands, limits, sources
from bitsweep.protocol import placeholders
from bitsweep.protocol.plan import Point, TaskRef
from bitsweep.protocol.settings import PARAM

_CONFIGS = (".yaml", ".yml", ".json", ".toml")
_OUTPUT_FLAG = re.compile(
    r"(^|[_.])(o|out(put)?(file|path)?|save|write|dump|export|dest|log(file)?|metrics|results?|report|stats|history)($|[_.])"
)
_SCRIPT_IN_TEXT = re.compile(r"[\w./-]+\.(?:py|sh|bash|zsh)\b")
_SHELLS = ("sh", "bash", "zsh", "dash")


def attach(ref: TaskRef, points: Iterable[Point], folders: Sequence[Path]) -> TaskRef:
    """Add the files of every series. A relative path is looked for in `folders`, of which the first is the current one."""
    finder = _Finder(folders)
    try:
        for arguments in _distinct_commands(ref, points):
            finder.add_command(arguments)
        root = Path(ref.root)
        if finder.files and not any(file.is_relative_to(root) for file in finder.files):
            root = next(iter(finder.files)).parent  # Another node has only the folders that files travel in.
        files = sources.digests_of(root, finder.files)
    except OSError as error:
        raise UserError(f"{commands.KEY}: cannot read {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{commands.KEY}: {error}") from None
    return replace(ref, root=str(root), files=files, keyword_files=finder.paths)


def _distinct_commands(ref: TaskRef, points: Iterable[Point]) -> Iterator[list[str]]:
    used = sorted(placeholders.names(ref.command) - {placeholders.OUT})
    seen, redact = set(), redactor()
    for point in points:
        values = {**point.settings, **point.settings.keywords}
        if missing := [name for name in used if name not in values]:
            raise ValueError(
                f"not every series has a value for {{{missing[0]}}}; give it with {PARAM}{missing[0]}= instead"
            )
        if (key := repr([values[name] for name in used])) not in seen:
            seen.add(key)
            arguments = commands.filled(ref.command, values)
            commands.check_recordable(arguments, redact)
            yield arguments


class _Finder:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [folder.resolve() for folder in folders]
        self._here = self._folders[0]
        self._followed: set[tuple[Path, Path | None]] = set()
        # A dict, as a set that keeps its order.
        self.files: dict[Path, None] = {}
        # From an argument that does not lead from the current folder to its file on every node, to that file.
        self.paths: dict[str, str] = {}

    def add_command(self, arguments: Sequence[str]) -> None:
        for module in commands.modules(arguments):
            self._add_module(module)
        for place, (label, text) in enumerate(commands.labelled(arguments)):
            if place > 1 and re.fullmatch("[a-z]*c", label) and Path(arguments[place - 2]).name in _SHELLS:
                self._add_shell_text(text, [self._here])
            elif place == 0:
                if "/" in text:  # Any other is looked for on the PATH.
                    self._add_argument(text, is_program=True)
            elif text.endswith(commands.SCRIPTS) or (text.lower().endswith(_CONFIGS) and _is_input(label)):
                self._add_argument(text)

    def _add_argument(self, text: str, is_program: bool = False) -> None:
        file = _find(text, self._folders)
        if file is None or _is_installed(file):
            return
        if text.endswith(commands.SCRIPTS) or (is_program and _first_line(file).startswith(b"#!")):
            self._add_script(file)
        elif not is_program and file.stat().st_size <= limits.LARGEST_FILE:
            self.files[file] = None
        else:
            return
        if os.path.isabs(text) or ".." in Path(text).parts or file != self._here / text:
            self.paths[text] = str(file)

    def _add_script(self, file: Path) -> None:
        if (file, None) in self._followed:
            return
        self._followed.add((file, None))
        self.files[file] = None
        if file.suffix == ".py" or re.match(rb"#!.*python", _first_line(file)):
            real = file.resolve()
            self._add_imports(real.parent, real)
            # A script in a subfolder often reaches the project's packages through sys.path or PYTHONPATH.
            if real.is_relative_to(self._here):
                self._add_imports(self._here, real)
        else:
            self._add_shell_text(file.read_text(errors="replace"), [self._here, file.parent])

    def _add_shell_text(self, text: str, folders: list[Path]) -> None:
        for name in _SCRIPT_IN_TEXT.findall(text):
            # The second is for "$(dirname "$0")/train.py".
            file = _find(name, folders) or _find(name.lstrip("/"), folders)
            if file and not _is_installed(file):
                self._add_script(file)

    def _add_module(self, module: str) -> None:
        for name in (module, f"{module}.__main__"):
            if file := sources.module_file(self._here, name):
                self._add_imports(self._here, file)

    def _add_imports(self, root: Path, file: Path) -> None:
        if (file, root) not in self._followed:
            self._followed.add((file, root))
            self.files |= dict.fromkeys(sources.neighbours(root, file, only_read=True))


def _find(text: str, folders: Iterable[Path]) -> Path | None:
    path = next(filter(os.path.isfile, (folder / text for folder in folders)), None)
    return path and path.parent.resolve() / path.name


def _first_line(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.readline(200)


def _is_input(label: str) -> bool:
    is_output = _OUTPUT_FLAG.search(label.lower()) and not re.search("conf|cfg", label.lower())
    return not is_output and not commands.names_secret(label)


def _is_installed(file: Path) -> bool:
    """Tell whether a file belongs to the system or to a Python environment, of which each node has its own."""
    prefix = file.parent.parent
    is_environment = any(os.path.exists(prefix / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    if file.parent.name in ("bin", "sbin") and (is_environment or str(prefix) in ("/", "/usr", "/usr/local")):
        return True
    return any(part in ("site-packages", "dist-packages") for part in file.parts)
