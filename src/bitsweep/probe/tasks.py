"""Loading a task from the source that came with its job.

A task runs where it lies if this node has the same files there. If not, because they were edited or the node has
another disk, its files are written into a mirror of their folders. All else that the node has in those folders
appears there as links, so that the task still finds the data that did not travel, by whatever path it computes.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bitsweep.core.errors import TaskError, suggest
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import with_paths

_START_FOLDER = os.getcwd()


class Loader:
    def __init__(self) -> None:
        self._mirrors: dict[str, str] = {}
        # What comes before the loaded task's absolute paths: its mirror, or nothing.
        self._prefix = ""
        self.root: str | None = None

    def load(self, task: TaskRef, files: dict[str, str], started_in: str | None = None) -> Callable[..., Any]:
        """Import a task, in its own folder."""
        self._forget(task)
        root = self.enter(task, files, started_in)
        if task.path and not task.bundled:
            sys.path.insert(0, root)
        importlib.invalidate_caches()
        module = _import(task, root)
        function = getattr(module, task.function, None)
        if not callable(function):
            names = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
            raise TaskError(
                f'{task.path or task.module} has no function "{task.function}"; {suggest(task.function, names)}'
            )
        return function  # type: ignore[no-any-return]

    def enter(self, task: TaskRef, files: dict[str, str], started_in: str | None) -> str:
        """Go to the folder that a task's sweep was started in, or the nearest thing to it here. Give the task's root."""
        self._prefix = "" if _is_in_place(task) else self._mirror(task, files)
        self.root = self._prefix + task.root
        os.chdir(self.root if self._prefix else _START_FOLDER)
        if started_in:
            with contextlib.suppress(OSError):
                os.chdir(self._prefix + started_in)
        return self.root

    def paths(self, task: TaskRef) -> dict[str, str]:
        """Give this node's path for each value that names a file, by the value as it was typed."""
        return {text: self._prefix + path for text, path in task.keyword_files.items()}

    def keywords(self, task: TaskRef, typed: dict[str, Any]) -> dict[str, Any]:
        """Give a loaded task's keywords, with this node's path for each that names a file."""
        return with_paths(typed, self.paths(task))

    def _forget(self, task: TaskRef) -> None:
        """Drop the modules that an earlier series loaded, and with them any state they hold."""
        if self.root is None:
            return
        if sys.path[0] == self.root:
            del sys.path[0]
        paths = {os.path.join(self.root, path) for path in task.files}
        for name, module in list(sys.modules.items()):
            # Through __dict__, since asking a lazy module for an attribute imports it.
            if str(getattr(module, "__dict__", {}).get("__file__")) in paths or (
                name == task.module and not task.path
            ):
                del sys.modules[name]

    def _mirror(self, task: TaskRef, files: dict[str, str]) -> str:
        key = repr([task.root, sorted(task.files.items())])
        if key not in self._mirrors:
            # The supervisor removes this folder's parent when the probe ends.
            self._mirrors[key] = mirror = tempfile.mkdtemp(dir=os.environ.get("BITSWEEP_SCRATCH"))
            originals = {Path(task.root, name): sha for name, sha in task.files.items()}
            for original, sha in originals.items():
                copy = Path(f"{mirror}{original}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(base64.b64decode(files[sha]))
            # Last, so that nothing is written through a link.
            for folder in {folder for original in originals for folder in original.parents}:
                _link_the_rest(folder, Path(f"{mirror}{folder}"))
        return self._mirrors[key]


def _link_the_rest(folder: Path, copy: Path) -> None:
    with contextlib.suppress(OSError):  # This node may lack the folder, or the right to list it.
        for name in {*os.listdir(folder)} - {*os.listdir(copy), "__pycache__"}:
            (copy / name).symlink_to(folder / name)


def _is_in_place(task: TaskRef) -> bool:
    try:
        return all(
            hashlib.sha256(Path(task.root, name).read_bytes()).hexdigest() == sha
            for name, sha in task.files.items()
        )
    except OSError:
        return False


def _import(task: TaskRef, root: str) -> Any:
    if task.path is None or "/" in task.path:
        return importlib.import_module(task.module)
    # A lone file may have any name, even that of a module which is loaded already.
    name = (
        task.module if task.module not in sys.modules and not task.bundled else f"bitsweep_task_{task.module}"
    )
    path = os.path.join(root, task.path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
