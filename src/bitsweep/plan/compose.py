"""Composing a config with Hydra: a sweep file, its groups, and the overrides."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bitsweep import axes
from bitsweep.core import bundled
from bitsweep.core.errors import UserError, suggest
from bitsweep.plan import documents, overrides
from bitsweep.plan.overrides import Override

COMMAND_LINE = "command line"
_SUFFIXES = (".yaml", ".yml")
# What Hydra is told to load. It stands for the sweep file, which may have any name.
_PRIMARY = "_bitsweep_sweep_"


@dataclass(frozen=True)
class Config:
    # The sweep file; None without one.
    path: Path | None
    values: dict[str, Any]
    origins: dict[str, str]


class _Source(FileConfigSource):  # type: ignore[misc]
    """Hydra's file source, reading through `documents` and finding `.yml` files too."""

    primary: ClassVar[Path | None] = None
    origins: ClassVar[dict[str, str]] = {}

    @staticmethod
    def scheme() -> str:
        return "bitsweep"

    def _file(self, config_path: str) -> Path | None:
        return _existing(Path(self.path, config_path))

    def is_config(self, config_path: str) -> bool:
        return config_path.removesuffix(".yaml") == _PRIMARY or self._file(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self.primary if config_path.removesuffix(".yaml") == _PRIMARY else self._file(config_path)
        header = self._get_header_dict(_first_lines(path) if path else "")
        group = str(Path(config_path).parent).replace("/", ".")
        package = (header["package"] or group).replace("_global_", "").strip(".")
        values, origins = documents.read(path, package) if path else ({}, {})
        _Source.origins = origins | _Source.origins
        return ConfigResult(
            config=OmegaConf.create(values),
            path=f"{self.scheme()}://{self.path}",
            provider=self.provider,
            header=header,
        )


def _first_lines(path: Path) -> str:
    """Where a `# @package` header stands. If the file cannot be read, `documents` says why."""
    with contextlib.suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(512)
    return ""


def _existing(path: Path) -> Path | None:
    stem = str(path).removesuffix(".yaml")
    return next(
        (
            found
            for suffix in (*_SUFFIXES, "")
            if (found := Path(stem + suffix)).is_file() and found.suffix.lower() in _SUFFIXES
        ),
        None,
    )


def _find_sweep(name: str) -> Path:
    known = bundled.files("sweeps", ".yaml")
    if Path(name).is_file():
        return Path(name)
    found = _existing(Path(name)) or known.get(name.lower())
    if found:
        return found
    if Path(name).suffix or "/" in name:
        raise UserError(
            f"the sweep file {name} does not exist" if not Path(name).exists() else f"{name} is not a file"
        )
    raise UserError(f'there is no sweep named "{name}"; {suggest(name, known)}')


def compose(arguments: Sequence[str]) -> Config:
    """`arguments` are an optional sweep, by name or path, and then overrides."""
    named = bool(arguments) and (not overrides.is_override(arguments[0]) or Path(arguments[0]).is_file())
    changes = [overrides.parse(argument) for argument in arguments[named:]]
    has_task = any(change.key == "task" for change in changes)
    path = (
        _find_sweep(arguments[0])
        if named
        else None
        if has_task
        else bundled.folder("sweeps") / "default.yaml"
    )
    own = [path.parent, path.parent / "conf"] if path else []
    folders = [*own, Path("conf"), bundled.folder("conf"), bundled.folder("sweeps")]
    folders = list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
    groups = [change for change in changes if _is_group(change, folders)]
    _Source.primary, _Source.origins = path, {}
    try:
        config = _load(path, folders, groups)
        origins = dict(_Source.origins)
        for change in changes:
            if change not in groups:
                _apply(config, change)
                origins[change.key] = COMMAND_LINE
        values = _Resolver().resolve(config)
    except HydraException as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        problem = " ".join(str(error).partition("Config search path")[0].split()).replace(_PRIMARY, str(path))
        raise UserError(f"cannot compose the config: {problem}") from None
    except (OmegaConfBaseException, ValueError, RecursionError) as error:
        if isinstance(error, UserError):
            raise
        key = str(getattr(error, "full_key", None) or "config")
        where = _Source.origins.get(key.partition("[")[0], path or COMMAND_LINE)
        raise UserError(f"{key}: {str(error).splitlines()[0]} ({where})") from None
    return Config(path, values, origins)


def _is_group(change: Override, folders: list[Path]) -> bool:
    """A folder that happens to be named like an axis is a group only if it has the option asked for."""
    name = change.key.partition("@")[0]
    options = {
        f.stem: f
        for folder in folders
        for f in sorted((folder / name).glob("*.y*ml"))
        if f.suffix in _SUFFIXES
    }
    if not options or change.text in options or change.text is None:
        return bool(options)
    if name in axes.AXES or name in ("task", "size") or change.text.startswith("{"):
        return False
    if change.text.startswith("["):
        return True
    raise UserError(f'{name}: "{change.text}" is not in that config group; {suggest(change.text, options)}')


def _load(path: Path | None, folders: list[Path], groups: list[Override]) -> DictConfig:
    Plugins.instance().register(_Source)
    # Hydra's launcher, sweeper, logging and help have no part here, and composing them takes most of its time.
    ConfigStore.instance().store("config", HydraConf(defaults=[]), group="hydra", provider="hydra")
    search = ConfigSearchPathImpl()
    search.append("hydra", "pkg://hydra.conf")
    for folder in folders:
        search.append("main", f"{_Source.scheme()}://{folder}")
    search.append("schema", "structured://")
    loader = ConfigLoaderImpl(search)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that a defaults list leaves out _self_.
        chosen = (
            loader.compute_defaults_list(_PRIMARY, [], RunMode.RUN).overrides.known_choices if groups else {}
        )
        # Hydra wants a + before a group that the sweep does not name. Here none is needed.
        texts = [
            f"~{group.key}"
            if group.text is None
            else f"{'' if group.key in chosen else '+'}{group.key}={group.text}"
            for group in groups
        ]
        config: DictConfig = loader.load_configuration(_PRIMARY, texts, RunMode.RUN, from_shell=False)
    OmegaConf.set_struct(config, False)
    config.pop("hydra")
    return config


def _apply(config: DictConfig, change: Override) -> None:
    if change.text is not None:
        value = change.value()
        OmegaConf.update(config, change.key, value, merge=isinstance(value, dict), force_add=True)
        return
    parent, _, name = change.key.rpartition(".")
    holder = OmegaConf.select(config, parent) if parent else config
    if not isinstance(holder, DictConfig) or name not in holder:
        raise UserError(f"~{change.key}: the sweep has no such key to remove")
    del holder[name]


class _Resolver:
    """Resolves interpolations, which can multiply a config just as aliases can."""

    def __init__(self) -> None:
        self._values = 0

    def resolve(self, node: Any) -> Any:
        self._values += 1
        if self._values > documents.MOST_VALUES:
            raise UserError(f"the config expands past the limit of {documents.MOST_VALUES:,} values")
        if isinstance(node, DictConfig):
            return {str(key): self.resolve(node[key]) for key in node}
        return [self.resolve(item) for item in node] if isinstance(node, ListConfig) else node
