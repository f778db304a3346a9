"""The files that travel with a task: itself, the neighbours that it imports, and data files that it names."""

from __future__ import annotations

import ast
import base64
import contextlib
import hashlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bitsweep.core import bundled
from bitsweep.core.errors import UserError
from bitsweep.protocol.plan import TaskRef

# Larger data stays where it is, and nodes must have it at the same path.
MOST_DATA = 32 * 2**20
_DATA = {
    ".npy",
    ".npz",
    ".pt",
    ".pth",
    ".safetensors",
    ".csv",
    ".tsv",
    ".txt",
    ".json",
    ".jsonl",
    ".parquet",
    ".pkl",
}
_KERNELS = {".cl", ".cu", ".slang", ".h", ".glsl", ".hlsl"}
_READS = re.compile(r"open|(load|read)(_\w+|txt)?|genfromtxt|fromfile")
_WRITING_MODE = re.compile(r"[bt]?([wax][bt+]*|r[bt]?\+[bt]?)")


def parse(path: Path) -> ast.Module | None:
    """Parse a file, or return None if it is not valid Python: its series will fail with Python's own message."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def module_file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", Path(f"{base}.py")) if os.path.isfile(path)), None)


def _imported(tree: ast.Module, package: tuple[str, ...]) -> Iterator[str]:
    """List the dotted names that a module of `package` may import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (str(arg.value) for arg in node.args[:1] if isinstance(arg, ast.Constant))


def _strings(tree: ast.AST) -> dict[ast.AST, str]:
    return {
        node: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def _maybe_written(tree: ast.Module) -> set[str]:
    """List the strings that stand anywhere but in a call that reads, such as `np.load("x.npy")`."""
    others = _strings(tree)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            if _READS.fullmatch(str(name)):
                inside = _strings(call)
                if not any(map(_WRITING_MODE.fullmatch, inside.values())):
                    for node in inside:
                        others.pop(node, None)
    return set(others.values())


def _named_files(tree: ast.Module, folders: Iterable[Path], only_read: bool) -> Iterator[Path]:
    """Find the data files and kernel sources in `folders` that a module's strings name."""
    texts = list(_strings(tree).values())
    left = _maybe_written(tree) if only_read else ()
    # Path(__file__).parent / "data" / "x.npy" names the file in parts.
    parts = ["", *(text for text in texts if text.isidentifier())]
    for text in texts:
        suffix = os.path.splitext(text)[1].lower()
        if suffix in _KERNELS or (suffix in _DATA and text not in left):
            paths = (Path(os.path.normpath(folder / part / text)) for folder in folders for part in parts)
            yield from (path for path in paths if os.path.isfile(path))


def digests(root: Path, path: Path) -> dict[str, str]:
    """Return the SHA-256 of each file that travels with the task in `path`, by its path under `root`.

    Data that is elsewhere under the current folder is listed by its absolute path.
    """
    return digests_of(root, neighbours(root, path))


def neighbours(root: Path, path: Path, only_read: bool = False) -> list[Path]:
    """List a file, the modules under `root` that it imports, and the data that they name or, with `only_read`, read."""
    homes = [root] if root == bundled.folder("tasks") else [root, Path.cwd()]
    travelling: dict[Path, None] = {}
    room = MOST_DATA
    pending = [path]
    while pending:
        source = pending.pop()
        if source in travelling:
            continue
        travelling[source] = None
        package = source.relative_to(root).parts[:-1]
        tree = parse(source) or ast.Module([], [])
        for module in (".".join(package), *_imported(tree, package)):
            names = module.split(".")
            if names[0] not in ("", "bitsweep"):
                files = (module_file(root, ".".join(names[: depth + 1])) for depth in range(len(names)))
                pending += filter(None, files)
        for data in _named_files(tree, [source.parent, *homes], only_read):
            is_near = any(map(data.is_relative_to, homes))
            if data not in travelling and is_near and 0 < data.stat().st_size <= room:
                room -= data.stat().st_size
                travelling[data] = None
    return list(travelling)


def digests_of(root: Path, files: Iterable[Path]) -> dict[str, str]:
    return {
        (file.relative_to(root) if file.is_relative_to(root) else file).as_posix(): hashlib.sha256(
            file.read_bytes()
        ).hexdigest()
        for file in sorted(files)
    }


def _originals(task: TaskRef, name: str) -> list[Path]:
    # bitsweep itself may have moved, and a folder may have been moved together with its tasks.
    return [
        root / name for root in ([bundled.folder("tasks")] if task.bundled else [Path(task.root), Path()])
    ]


def _read_unchanged(task: TaskRef, name: str) -> bytes | None:
    for path in _originals(task, name):
        with contextlib.suppress(OSError):
            if hashlib.sha256(data := path.read_bytes()).hexdigest() == task.files[name]:
                return data
    return None


def load(tasks: Iterable[TaskRef], copies: Mapping[str, bytes] | None = None) -> dict[str, str]:
    """Read the tasks' files as base64, by SHA-256. Refuse one that has changed and is not among the `copies`."""
    files = {}
    for task in tasks:
        for name, sha in task.files.items():
            data = copies[sha] if copies and sha in copies else _read_unchanged(task, name)
            if data is None:
                path = _originals(task, name)[0]
                raise UserError(
                    f"{path} {'has changed' if path.exists() else 'is gone'} since this sweep began, so new results "
                    "would not belong with its others: put it back, or start a new sweep"
                )
            files[sha] = base64.b64encode(data).decode()
    return files


def edited(tasks: Iterable[TaskRef]) -> list[Path]:
    """List the user's files that are still there, and are not as they were when the sweep was planned."""
    changed = (
        _originals(task, name)[0]
        for task in tasks
        for name in task.files
        if not task.bundled and _read_unchanged(task, name) is None
    )
    return [path for path in dict.fromkeys(changed) if path.exists()]
