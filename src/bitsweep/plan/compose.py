"""Composing a config: a sweep file, its groups, and the overrides.

Hydra chooses the files, from the defaults lists and the overrides of groups. They are then merged here with the
overrides of single keys, since Hydra would want a `+` before a new key and would take a list for a multirun. Each
key's origin is kept for errors.
"""

from __future__ import annotations

import functools
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from bitsweep.axes import catalog
from bitsweep.core import bundled
from bitsweep.core.errors import UserError, suggest
from bitsweep.core.redaction import redact
from bitsweep.plan import documents, hydra_internals, limits, overrides
from bitsweep.plan.interpolation import Resolver, Unresolved
from bitsweep.plan.limits import Allowance
from bitsweep.plan.merging import Merged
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
    named = bool(arguments) and (not overrides.is_override(arguments[0]) or os.path.isfile(arguments[0]))
    given = [overrides.parse(argument) for argument in arguments[named:]]
    path = _find_sweep(arguments[0]) if named else None
    if path is None and not any(override.key == "task" for override in given):
        path = bundled.folder("sweeps") / "default.yaml"
    own = [path.parent, path.parent / "conf"] if path else []
    folders = [*own, Path("conf"), bundled.folder("conf"), bundled.folder("sweeps")]
    folders = list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
    groups = [override for override in given if _is_group(override, folders)]
    resolver, origins = Resolver(), dict[str, str]()
    config = Merged(resolver)
    listed = Allowance(
        limits.MOST_VALUES, "the ranges expand past the limit of {} values in all (command line)"
    )
    try:
        for part in _load(path, folders, groups, origins, resolver):
            config.merge(*part)
        config.values.pop("hydra", None)
        for override in given:
            if override in groups:
                continue
            if override.text is None:
                config.remove(override.key)
            else:
                config.set(override.key, override.value(listed))
            origins[override.key] = COMMAND_LINE
        return Config(path, resolver.resolve(config.values), origins)
    except Unresolved as error:
        raise _located(error, origins, path) from None
    except UserError:
        raise
    except RecursionError:
        raise UserError(
            f"the config's keys, defaults or interpolations are nested too deeply, or in a circle ({path or COMMAND_LINE})"
        ) from None
    except (HydraException, OmegaConfBaseException, ValueError, yaml.YAMLError) as error:
        message = (
            redact(str(error)).partition(hydra_internals.SEARCH_PATH_HEADING)[0].partition("full_key:")[0]
        )
        problem = " ".join(message.split()).replace(hydra_internals.PRIMARY, str(path))
        if isinstance(error, GrammarParseError):
            problem = f'a "${{" in a defaults list is not closed, or holds no key ({path or COMMAND_LINE})'
        raise UserError(f"cannot compose the config: {problem}") from None


def _located(error: Unresolved, origins: dict[str, str], path: Path | None) -> UserError:
    names = [str(key) for key in error.keys]
    enclosing = (".".join(names[:length]) for length in range(len(names), 0, -1))
    where = next((origins[key] for key in enclosing if key in origins), path or COMMAND_LINE)
    key = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error.keys)
    return UserError(redact(f"{key[1:]}: {error} ({where})"))


def _is_group(override: Override, folders: list[Path]) -> bool:
    """Tell whether an override chooses an option of a config group.

    A folder that happens to be named like an axis is a group only if it has the option asked for.
    """
    name = override.key.partition("@")[0]
    options = {
        file.stem: file
        for folder in folders
        if os.path.isdir(os.path.join(folder, name))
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
    path: Path | None,
    folders: list[Path],
    groups: list[Override],
    origins: dict[str, str],
    resolver: Resolver,
) -> list[hydra_internals.Part]:
    """Choose and read the files. `origins` gains the place of each key, in the first file that has it."""
    together = Allowance(limits.MOST_VALUES_READ, "the config's files are past the limit of {} values in all")
    for_hydra = Allowance(limits.MOST_PARSED, "the defaults lists are past the limit of {} characters")

    @functools.cache
    def read(file: Path, package: str) -> dict[str, Any]:
        values, own_origins = documents.read(file, package, together)
        for key, origin in own_origins.items():
            origins.setdefault(key, origin)
        if "hydra" in values:  # Its other keys are for launching and logging, which Hydra does not do here.
            values["hydra"] = {"searchpath": resolver.resolve(values, "hydra", "searchpath")}
        for_hydra.spend(
            sum(len(json.dumps(values[key])) for key in hydra_internals.HYDRAS_KEYS if key in values)
        )
        return values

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
        return loader.parts(texts)
