"""Composing a config with Hydra: a sweep file, its groups, and the overrides.

Hydra composes the sweep file with its groups. Overrides of single keys are then applied here, since Hydra
would want a `+` before a new key and would take a list for a multirun. Each key's origin is kept for errors.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bitsweep.axes import catalog
from bitsweep.core import bundled
from bitsweep.core.errors import UserError, suggest
from bitsweep.plan import documents, hydra_internals, overrides
from bitsweep.plan.overrides import Override

COMMAND_LINE = "command line"
_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Config:
    """A composed config, not yet checked."""

    # The sweep file; None without one.
    path: Path | None
    values: dict[str, Any]
    # Where each key was given: a file and line, or the command line.
    origins: dict[str, str]


def _existing(path: Path) -> Path | None:
    """Find the YAML file that a path stands for, with either suffix."""
    stem = str(path).removesuffix(".yaml")
    candidates = (Path(stem + suffix) for suffix in (*_SUFFIXES, ""))
    return next((file for file in candidates if file.is_file() and file.suffix.lower() in _SUFFIXES), None)


def _find_sweep(name: str) -> Path:
    known = bundled.files("sweeps", ".yaml")
    if Path(name).is_file():
        return Path(name)
    if file := _existing(Path(name)) or known.get(name.lower()):
        return file
    if Path(name).suffix or "/" in name:
        raise UserError(
            f"the sweep file {name} does not exist" if not Path(name).exists() else f"{name} is not a file"
        )
    raise UserError(f'there is no sweep named "{name}"; {suggest(name, known)}')


def compose(arguments: Sequence[str]) -> Config:
    """Compose the config for `arguments`: an optional sweep, by name or path, and then overrides."""
    named = bool(arguments) and (not overrides.is_override(arguments[0]) or Path(arguments[0]).is_file())
    given = [overrides.parse(argument) for argument in arguments[named:]]
    path = _find_sweep(arguments[0]) if named else None
    if path is None and not any(override.key == "task" for override in given):
        path = bundled.folder("sweeps") / "default.yaml"
    own = [path.parent, path.parent / "conf"] if path else []
    folders = [*own, Path("conf"), bundled.folder("conf"), bundled.folder("sweeps")]
    folders = list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
    groups = [override for override in given if _is_group(override, folders)]
    in_files: dict[str, str] = {}
    try:
        config = _load(path, folders, groups, in_files)
        origins = dict(in_files)
        for override in given:
            if override not in groups:
                _apply(config, override)
                origins[override.key] = COMMAND_LINE
        values = _Resolver().resolve(config)
    except HydraException as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        message = str(error).partition(hydra_internals.SEARCH_PATH_HEADING)[0]
        problem = " ".join(message.split()).replace(hydra_internals.PRIMARY, str(path))
        raise UserError(f"cannot compose the config: {problem}") from None
    except (OmegaConfBaseException, ValueError, RecursionError) as error:
        if isinstance(error, UserError):
            raise
        key = str(getattr(error, "full_key", None) or "config")
        where = in_files.get(key.partition("[")[0], path or COMMAND_LINE)
        raise UserError(f"{key}: {str(error).splitlines()[0]} ({where})") from None
    return Config(path, values, origins)


def _is_group(override: Override, folders: list[Path]) -> bool:
    """Tell whether an override chooses an option of a config group.

    A folder that happens to be named like an axis is a group only if it has the option asked for.
    """
    name = override.key.partition("@")[0]
    options = {
        file.stem: file
        for folder in folders
        for file in sorted((folder / name).glob("*.y*ml"))
        if file.suffix in _SUFFIXES
    }
    if not options or override.text in options or override.text is None:
        return bool(options)
    if name in catalog.axes() or name in ("task", "size") or override.text.startswith("{"):
        return False
    if override.text.startswith("["):
        return True
    raise UserError(
        f'{name}: "{override.text}" is not in that config group; {suggest(override.text, options)}'
    )


def _load(
    path: Path | None, folders: list[Path], groups: list[Override], origins: dict[str, str]
) -> DictConfig:
    """Compose the files. `origins` gains the place of each key, in the first file that has it."""

    def read(file: Path, package: str) -> dict[str, Any]:
        document = documents.read(file, package)
        origins.update(document.origins | origins)
        return document.values

    loader = hydra_internals.Loader(path, folders, _existing, read)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that a defaults list leaves out _self_.
        chosen = loader.chosen_groups() if groups else set()
        # Hydra wants a + before a group that the sweep does not name. Here none is needed.
        texts = [
            f"~{group.key}"
            if group.text is None
            else f"{'' if group.key in chosen else '+'}{group.key}={group.text}"
            for group in groups
        ]
        config = loader.load(texts)
    OmegaConf.set_struct(config, False)
    config.pop("hydra")
    return config


def _apply(config: DictConfig, override: Override) -> None:
    """Set or remove one key."""
    if override.text is not None:
        value = override.value()
        OmegaConf.update(config, override.key, value, merge=isinstance(value, dict), force_add=True)
        return
    parent, _, name = override.key.rpartition(".")
    holder = OmegaConf.select(config, parent) if parent else config
    if not isinstance(holder, DictConfig) or name not in holder:
        raise UserError(f"~{override.key}: the sweep has no such key to remove")
    del holder[name]


class _Resolver:
    """Resolves interpolations and counts the values, since they can multiply a config just as aliases can."""

    def __init__(self) -> None:
        self._values = 0

    def resolve(self, node: Any) -> Any:
        self._values += 1
        if self._values > documents.MOST_VALUES:
            raise UserError(f"the config expands past the limit of {documents.MOST_VALUES:,} values")
        if isinstance(node, DictConfig):
            return {str(key): self.resolve(node[key]) for key in node}
        return [self.resolve(item) for item in node] if isinstance(node, ListConfig) else node
