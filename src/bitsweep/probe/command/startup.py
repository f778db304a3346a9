"""The sitecustomize of a command's Python processes. A probe copies it into a folder that leads PYTHONPATH.

It imports nothing heavy, and hands over to the user's own sitecustomize. bitsweep is loaded only in a process that
imports torch, or at the exit of one that used NumPy. It must load in any Python 3, and without bitsweep.
"""

from __future__ import annotations

import atexit
import importlib
import importlib.machinery
import importlib.util
import os
import sys

_VARIABLE = "BITSWEEP_WATCH"
# A process that imports the first is watched. Of one that imports only the second, the settings are read at its exit.
_WATCHED, _READ = "torch", "numpy"


class AfterImport:
    """A finder that calls a function once a module has been imported."""

    def __init__(self, name: str, then: object) -> None:
        self._name, self._then, self._searching = name, then, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                if self in sys.meta_path:  # type: ignore[comparison-overlap]
                    sys.meta_path.remove(self)  # type: ignore[arg-type]
                    self._then()  # type: ignore[operator]

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _load(name: str, folder: str) -> None:
    """Import a package from a folder, without putting the folder's other contents on the script's path."""
    spec = importlib.machinery.PathFinder.find_spec(name, [folder])
    if spec and spec.loader and name not in sys.modules:
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except ImportError:
            del sys.modules[name]
            raise


def _start(path: str, framework: str) -> None:
    import contextlib
    import json

    if importlib.util.find_spec(_READ) is None:
        return
    with open(path, encoding="utf-8") as stream:
        instructions = json.load(stream)
    if instructions["xxhash"] and importlib.util.find_spec("xxhash") is None:
        with contextlib.suppress(ImportError):  # It was built for another Python.
            _load("xxhash", instructions["xxhash"])
    _load("bitsweep", instructions["code"])
    importlib.import_module("bitsweep.probe.command.inside").start(path, instructions, framework)


def _at_exit(path: str) -> None:
    if _READ in sys.modules and _WATCHED not in sys.modules:
        _start(path, _READ)


def _install() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    path = os.environ.get(_VARIABLE)
    if path and os.path.exists(path) and sys.version_info >= (3, 10):
        sys.meta_path.insert(0, AfterImport(_WATCHED, lambda: _start(path, _WATCHED)))  # type: ignore[arg-type]
        atexit.register(_at_exit, path)
    own = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    else:
        sys.modules["sitecustomize"] = own


if __name__ == "sitecustomize":
    _install()
