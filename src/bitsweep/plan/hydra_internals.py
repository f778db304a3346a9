"""All that bitsweep uses of Hydra beyond its documented interface. A test checks each name against Hydra.

Hydra's own `compose` reads files with its own YAML rules, keeps no line numbers, and wants a `.yaml` name
under one folder. So its loader is used directly, with a source that reads through the caller.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

# What Hydra is told to load, and calls it in errors. It stands for the sweep file, which may have any name.
PRIMARY = "_bitsweep_sweep_"
# In an error, Hydra's list of folders starts with this.
SEARCH_PATH_HEADING = "Config search path"

_PROVIDER = "bitsweep"

# Gives the file that a path stands for, whatever its suffix, or None.
Find = Callable[[Path], Path | None]
# Gives the values in a file, which go under a dotted key of the config.
Read = Callable[[Path, str], dict[str, Any]]


def parse_value(text: str) -> Any:
    """Parse the right side of an override. The public `value()` would forget which strings were quoted."""
    return OverridesParser.create().parse_overrides([f"key={text}"])[0]._value


class Loader:
    """Composes the file `primary`, or an empty one, with the config groups in `folders`.

    Hydra deep-copies its sources, so pass plain functions: a bound method's object would be copied too.
    """

    def __init__(self, primary: Path | None, folders: Sequence[Path], find: Find, read: Read) -> None:
        Plugins.instance()  # This registers Hydra's own kinds of source.
        # Hydra's launcher, sweeper, logging and help have no part here, and composing them takes most of its time.
        ConfigStore.instance().store("config", HydraConf(defaults=[]), group="hydra", provider="hydra")
        search = ConfigSearchPathImpl()
        search.append("hydra", "pkg://hydra.conf")
        for folder in folders:
            search.append(_PROVIDER, f"file://{folder}")
        search.append("schema", "structured://")
        self._loader = ConfigLoaderImpl(search)
        self._loader.repository = _Repository(search, lambda folder: _Source(folder, primary, find, read))

    def chosen_groups(self) -> set[str]:
        """List the groups that the sweep's defaults choose an option of."""
        return set(self._loader.compute_defaults_list(PRIMARY, [], RunMode.RUN).overrides.known_choices)

    def load(self, overrides: list[str]) -> DictConfig:
        config: DictConfig = self._loader.load_configuration(
            PRIMARY, overrides, RunMode.RUN, from_shell=False
        )
        return config


class _Source(FileConfigSource):  # type: ignore[misc]
    def __init__(self, folder: str, primary: Path | None, find: Find, read: Read) -> None:
        super().__init__(_PROVIDER, f"file://{folder}")
        self._primary, self._find, self._read = primary, find, read

    def is_config(self, config_path: str) -> bool:
        return _is_primary(config_path) or self._find(Path(self.path, config_path)) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._primary if _is_primary(config_path) else self._find(Path(self.path, config_path))
        header = self._get_header_dict(_first_lines(file) if file else "")
        group = str(Path(config_path).parent).replace("/", ".")
        package = (header["package"] or group).replace("_global_", "").strip(".")
        values = OmegaConf.create(self._read(file, package) if file else {})
        return ConfigResult(config=values, path=f"file://{self.path}", provider=self.provider, header=header)


class _Repository(ConfigRepository):  # type: ignore[misc]
    """Puts a `_Source` in place of each of our folders, also when `hydra.searchpath` has them made again."""

    def __init__(self, search: Any, make_source: Callable[[str], _Source]) -> None:
        self._make_source = make_source
        super().__init__(search)

    def initialize_sources(self, config_search_path: Any) -> None:
        super().initialize_sources(config_search_path)
        self.sources: list[Any] = [
            self._make_source(source.path) if source.provider == _PROVIDER else source
            for source in self.sources
        ]


def _is_primary(config_path: str) -> bool:
    return config_path.removesuffix(".yaml") == PRIMARY


def _first_lines(file: Path) -> str:
    """Read as far as a `# @package` header can stand. If that fails, `read` will say why."""
    with contextlib.suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(512)
    return ""
