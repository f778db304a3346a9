"""Loading a task from the source that came with its job."""

from __future__ import annotations

import base64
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
    """Runs a task where it lies if this node has the same files there, and from a private copy if not."""

    def __init__(self) -> None:
        self._copies: dict[str, str] = {}
        self.root: str | None = None

    def load(self, task: TaskRef, files: dict[str, str]) -> Callable[..., Any]:
        self._forget(task)
        in_place = _is_in_place(task)
        self.root = task.root if in_place else self._unpack(task, files)
        if task.path and not task.bundled:
            sys.path.insert(0, self.root)
        os.chdir(_START_FOLDER if in_place else self.root)
        importlib.invalidate_caches()
        module = _import(task, self.root)
        function = getattr(module, task.function, None)
        if not callable(function):
            names = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
            raise TaskError(
                f'{task.path or task.module} has no function "{task.function}"; {suggest(task.function, names)}'
            )
        return function  # type: ignore[no-any-return]

    def keywords(self, task: TaskRef, typed: dict[str, Any]) -> dict[str, Any]:
        """Give a loaded task's keywords, with this node's path for each that names a file."""
        copied_to = "" if self.root == task.root else self.root
        return with_paths(typed, {text: f"{copied_to}{path}" for text, path in task.keyword_files.items()})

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

    def _unpack(self, task: TaskRef, files: dict[str, str]) -> str:
        key = repr(sorted(task.files.items()))
        if key not in self._copies:
            # The supervisor removes this folder's parent when the probe ends.
            self._copies[key] = folder = tempfile.mkdtemp(dir=os.environ.get("BITSWEEP_SCRATCH"))
            for name, sha in task.files.items():
                path = Path(folder, name.lstrip("/"))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(base64.b64decode(files[sha]))
        return self._copies[key]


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
