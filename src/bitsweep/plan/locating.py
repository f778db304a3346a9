"""Finding a sweep's file, and the folders that hold its config groups."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bitsweep.core import bundled
from bitsweep.core.errors import UserError, suggest

SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The flags of `bitsweep run` that bear on its config."""

    config_name: str | None = None
    config_path: Path | None = None
    config_dir: Path | None = None
    # RUN or MULTIRUN, from --run or --multirun.
    mode: str | None = None
    out: Path | None = None
    # Holds the sweeps that name no folder. A relative folder starts from its parent.
    runs: Path = Path()

    def folders(self) -> list[Path]:
        return [folder.expanduser() for folder in (self.config_path, self.config_dir) if folder]


def existing(path: Path) -> Path | None:
    """Find the YAML file that a path stands for, with either suffix."""
    stem = str(path).removesuffix(".yaml")
    candidates = (Path(stem + suffix) for suffix in (*SUFFIXES, ""))
    return next(
        (file for file in candidates if os.path.isfile(file) and file.suffix.lower() in SUFFIXES), None
    )


def sweep_file(named: str | None, flags: Flags, has_task: bool) -> Path | None:
    """Find the sweep that is `named` by the first argument, or by the flags. With a task, there need be none."""
    for flag, folder in (("--config-path", flags.config_path), ("--config-dir", flags.config_dir)):
        if folder and not os.path.isdir(folder.expanduser()):
            raise UserError(f"{flag} {folder} is not a folder")
    if named and flags.config_name:
        raise UserError(f'"{named}" and --config-name {flags.config_name} both name the sweep: give one')
    if flags.config_name:
        return _find(flags.config_name, [*flags.folders(), Path(), Path("conf")])
    if named:
        return _find(named, [*flags.folders(), Path()])
    if flags.config_path:
        if file := existing(flags.config_path.expanduser() / "config"):
            return file
        if not has_task:
            raise UserError(f"{flags.config_path} has no config.yaml: name the sweep with --config-name")
    return None if has_task else bundled.folder("sweeps") / "default.yaml"


def is_sweep(name: str, flags: Flags) -> bool:
    """Tell whether a word can only be meant as a sweep's name or file."""
    if name.lower().endswith(SUFFIXES) or name.lower() in bundled.files("sweeps", ".yaml"):
        return True
    return any(existing(folder / name) for folder in (*flags.folders(), Path()))


def _find(name: str, folders: list[Path]) -> Path:
    for path in (folder / name for folder in folders):
        if file := path if os.path.isfile(path) else existing(path):
            return file
    known = bundled.files("sweeps", ".yaml")
    if file := known.get(name.lower()):
        return file
    if Path(name).suffix or "/" in name:
        raise UserError(
            f"{name} is not a file" if os.path.exists(name) else f"the sweep file {name} does not exist"
        )
    raise UserError(f'there is no sweep named "{name}"; {suggest(name, [*options(folders, ""), *known])}')


def group_folders(sweep: Path | None, flags: Flags) -> list[Path]:
    """List where config groups are looked for, in order."""
    own = [sweep.parent, sweep.parent / "conf"] if sweep else []
    folders = [*own, *flags.folders(), Path("conf"), bundled.folder("conf"), bundled.folder("sweeps")]
    return list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))


def options(folders: Iterable[Path], group: str) -> list[str]:
    """List the options of a config group."""
    files = (
        file
        for folder in folders
        if os.path.isdir(os.path.join(folder, group))
        for file in sorted((folder / group).glob("*.y*ml"))
    )
    return list(dict.fromkeys(file.stem for file in files if file.suffix in SUFFIXES))
