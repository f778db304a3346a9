"""All that bitsweep uses of Hydra and OmegaConf beyond their documented interfaces. A test checks each name.

Hydra's own `compose` reads files with its own YAML rules, keeps no line numbers, wants a `.yaml` name under one
folder, and takes seconds for a long list. So its loader is used directly, with a source that reads through the
caller, and only to choose the files and their packages.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf, grammar_parser
from omegaconf.grammar_visitor import GrammarVisitor

from bitsweep.plan import limits
from bitsweep.plan.documents import Document

# What Hydra is told to load, and calls it in errors. It stands for the sweep file, which may have any name.
PRIMARY = "_bitsweep_sweep_"
# In an error, Hydra's list of folders starts with this.
SEARCH_PATH_HEADING = "Config search path"

_PROVIDER = "bitsweep"

# Gives the file that a path stands for, whatever its suffix, or None.
Find = Callable[[Path], Path | None]
# Gives the values in a file, which go under a dotted key of the config.
Read = Callable[[Path, str], Document]


def parse_value(text: str) -> Any:
    """Parse the right side of an override. The public `value()` would forget which strings were quoted."""
    return OverridesParser.create().parse_overrides([f"key={text}"])[0]._value


def parse_interpolation(text: str, is_element: bool) -> Any:
    """Parse a string that has interpolations or, as `oc.decode` does, one element of the grammar."""
    return grammar_parser.parse(text, *(("singleElement", "VALUE_MODE") if is_element else ()))


def evaluate(tree: Any, refer: Callable[[str], Any], call: Callable[[str, tuple[Any, ...]], Any]) -> Any:
    """Evaluate what `parse_interpolation` gave. `refer` gives a key's value, and `call` a resolver's."""

    def resolver(name: str, args: tuple[Any, ...], args_str: object) -> Any:
        return call(name, args)

    return GrammarVisitor(lambda key, memo: refer(key), resolver, None).visit(tree)


class Part(NamedTuple):
    """One file's values, and the dotted key that they go under."""

    package: str
    values: dict[str, Any]
    origins: dict[str, str]


class Chosen(NamedTuple):
    # In the order in which they are merged. What they choose of Hydra's own groups comes last, as keys such as
    # "hydra/launcher", with the sweep file's after the others'.
    parts: list[Part]
    # The option of each group.
    choices: dict[str, Any]


class Loader:
    """Chooses the files of a config: `primary`, or an empty one, and options of the config groups in `folders`.

    Hydra deep-copies its sources, so pass plain functions: a bound method's object would be copied too.
    """

    def __init__(
        self,
        primary: Path | None,
        folders: Sequence[Path],
        search_path: Sequence[str],
        find: Find,
        read: Read,
    ) -> None:
        Plugins.instance()  # This registers Hydra's own kinds of source.
        search = ConfigSearchPathImpl()
        search.append("hydra", "pkg://hydra.conf")
        for folder in folders:
            search.append(_PROVIDER, f"file://{folder}")
        for place in search_path:
            search.append("hydra.searchpath", place)
        search.append("schema", "structured://")
        self._loader = ConfigLoaderImpl(search)
        repository = self._loader.repository
        repository.sources = [
            _Source(source, primary, find, read) if source.scheme() == "file" else source
            for source in repository.sources
        ]

    def options_on_search_path(self, group: str) -> list[str]:
        """List a group's options in the folders and packages of `hydra.searchpath`."""
        return [
            option
            for source in self._loader.repository.sources
            if source.provider == "hydra.searchpath" and source.available() and source.is_group(group)
            for option in source.list(group, ObjectType.CONFIG)
        ]

    def choose(self, overrides: list[str]) -> Chosen:
        """Choose the files. The overrides choose options of groups."""
        chosen, repository = self._defaults(overrides)
        parts, choices = [], list[tuple[bool, Part]]()
        for default in chosen.defaults:
            loaded = repository.cache[f"config_path={default.config_path}"]
            if isinstance(loaded, _Loaded):
                parts.append(Part(default.package, *loaded.document))
                choices.append((default.primary, loaded.choices))
            else:
                values: Any = OmegaConf.to_container(loaded.config)
                origins = dict.fromkeys([default.package, *values], f"{loaded.path}/{default.config_path}")
                parts.append(Part(default.package, values, origins))
        parts += [part for _, part in sorted(choices, key=lambda pair: pair[0]) if part.values]
        return Chosen(parts, dict(chosen.overrides.known_choices))

    def _defaults(self, overrides: list[str]) -> tuple[Any, Any]:
        parsed, repository = self._loader._parse_overrides_and_create_caching_repo(PRIMARY, overrides)
        # Files that each name the next one twice make a list that doubles with every file.
        entries = limits.Allowance(
            limits.MOST_DEFAULTS, "the defaults lists expand past the limit of {} files"
        )
        load = repository.load_config

        def counted(config_path: str) -> Any:
            entries.spend()
            return load(config_path)

        repository.load_config = counted
        return create_defaults_list(
            repository, PRIMARY, parsed, prepend_hydra=False, skip_missing=False
        ), repository


class _Loaded(ConfigResult):  # type: ignore[misc]
    """Its `config` has only what Hydra needs to choose files."""

    document: Document
    choices: Part


class _Source(FileConfigSource):  # type: ignore[misc]
    def __init__(self, source: Any, primary: Path | None, find: Find, read: Read) -> None:
        super().__init__(source.provider, f"file://{source.path}")
        self._primary, self._find, self._read = primary, find, read

    def is_config(self, config_path: str) -> bool:
        if self.provider != _PROVIDER:
            return bool(super().is_config(config_path))
        return _is_primary(config_path) or self._find(Path(self.path, config_path)) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._primary if _is_primary(config_path) else self._find(Path(self.path, config_path))
        header = self._get_header_dict(_first_lines(file) if file else "")
        group = Path(config_path).parent.as_posix().replace("/", ".")
        package = (header["package"] or group).replace("_global_", "").strip(".")
        values, origins = self._read(file, package) if file else Document({}, {})
        values = dict(values)
        if self.provider != _PROVIDER:
            # A folder of `hydra.searchpath` keeps Hydra's YAML rules, now that the file is within the limits.
            values = OmegaConf.to_container(super().load_config(config_path).config)  # type: ignore[assignment]
        choices = Part("", {}, {})
        defaults = values.pop("defaults", [])
        if isinstance(defaults, list):
            for entry in defaults:
                if chosen := _hydras_group(entry, group):
                    [(key, choices.values[chosen])] = entry.items()
                    line = origins.get(f"{package}.defaults.[].{key}".lstrip("."))
                    choices.origins[chosen] = line or str(file)
            defaults = [entry for entry in defaults if not _hydras_group(entry, group)]
        own = OmegaConf.create({"defaults": defaults})
        loaded = _Loaded(config=own, path=f"file://{self.path}", provider=self.provider, header=header)
        loaded.document, loaded.choices = Document(values, origins), choices
        return loaded


def _hydras_group(entry: Any, within: str) -> str | None:
    """Name the group of Hydra's own that an entry of a defaults list chooses from. `within` is its file's group."""
    if not isinstance(entry, dict) or len(entry) != 1:
        return None
    name = str(next(iter(entry))).rpartition(" ")[2]
    if within == "hydra" and not name.startswith(("/", "hydra/")):
        name = f"hydra/{name}"
    return name.lstrip("/") if name.lstrip("/").startswith("hydra/") else None


def _is_primary(config_path: str) -> bool:
    return config_path.removesuffix(".yaml") == PRIMARY


def _first_lines(file: Path) -> str:
    """Read as far as a `# @package` header can stand. If that fails, `read` will say why."""
    with contextlib.suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(512)
    return ""
