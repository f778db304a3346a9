"""Composing a config: a sweep file, its groups, and the overrides.

Hydra chooses the files, from the defaults lists and the overrides of groups. They are then merged here with the
overrides of single keys, since Hydra would want a `+` before a new key and would take a list for a multirun. Each
key's origin is kept for errors.

As in Hydra, the files come first, then `hydra.sweeper.params`, and then the command line.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import os
import re
import secrets
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from bitsweep.axes import catalog
from bitsweep.core.errors import UserError, suggest
from bitsweep.core.redaction import redact
from bitsweep.plan import commands, documents, hydra_internals, hydra_keys, limits, locating, overrides
from bitsweep.plan.documents import Document
from bitsweep.plan.hydra_internals import Part
from bitsweep.plan.hydra_node import Given, Job, Node, Start
from bitsweep.plan.interpolation import Resolver, Unresolved, escape
from bitsweep.plan.limits import Allowance
from bitsweep.plan.locating import Flags
from bitsweep.plan.merging import Merged
from bitsweep.plan.overrides import COMMAND_LINE, Override


@dataclass(frozen=True)
class Config:
    """A composed config, not yet checked."""

    # The sweep file; None without one.
    path: Path | None
    # None leaves it to the tasks.
    name: str | None
    values: dict[str, Any]
    # Where each key was given: a file and line, or the command line.
    origins: dict[str, str]
    job: Job


def compose(arguments: Sequence[str], flags: Flags | None = None) -> Config:
    """Compose the config for `arguments`: an optional sweep, by name or path, overrides, and `--` and a command."""
    composed = Composition(arguments, flags or Flags())
    values = composed.resolved([key for key in composed.root if key != "hydra"])
    return Config(composed.path, composed.name, documents.with_types(values), composed.origins, composed.job)


class Composition:
    """A config whose interpolations are still as they were written."""

    def __init__(self, arguments: Sequence[str], flags: Flags) -> None:
        arguments, command = commands.split(arguments, flags)
        named = bool(arguments) and (not overrides.is_override(arguments[0]) or os.path.isfile(arguments[0]))
        self._typed = [overrides.parse(argument) for argument in arguments[named:]]
        if command is not None:
            if any(override.key == commands.KEY and override.text for override in self._typed):
                raise UserError(f"{commands.KEY}= and -- both give the command: keep one of them")
            self._typed.append(Override(commands.KEY, "", items=[escape(word) for word in command]))
        has_task = any(_names_task(override) for override in self._typed)
        self.path = locating.sweep_file(arguments[0] if named else None, flags, has_task)
        self.origins: dict[str, str] = {}
        self._folders = locating.group_folders(self.path, flags)
        now = datetime.datetime.now()
        sweep_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self._start = Start(sweep_id, now, flags, self.path, arguments[named:])
        self._resolver = Resolver(now)
        # The option of each group, and where `hydra.searchpath` was given.
        self._choices: dict[str, Any] = {}
        self._search_path_origin: str | None = None
        with self._explained():
            self._loader = self._make_loader()
            given, config = self._compose()
            node = self._node(given, config)
            node.refuse_the_rest()
            self.job = node.job()
            self.name = node.name()
            self._add_variables(config, node.variables())
        self.root = config.values | {"hydra": node.root["hydra"]}

    def resolved(self, keys: Sequence[str]) -> dict[str, Any]:
        with self._explained():
            return self._resolver.resolve_keys(self.root, keys)

    def _make_loader(self) -> hydra_internals.Loader:
        together = Allowance(
            limits.MOST_VALUES_READ, "the config's files are past the limit of {} values in all"
        )
        for_hydra = Allowance(limits.MOST_PARSED, "the defaults lists are past the limit of {} characters")

        @functools.cache
        def read(file: Path, package: str) -> Document:
            document = documents.read(file, package, together)
            for_hydra.spend(len(json.dumps(document.values.get("defaults", ""))))
            return document

        # The search path is needed before any other file can be read.
        given, listed = Given(), _ranges()
        primary = read(self.path, "") if self.path else Document({}, {})
        values = given.take("", *primary)
        for override in self._typed:
            if override.key == hydra_keys.SEARCH_PATH:
                given.override(override, listed)
        self.origins |= primary.origins | given.origins
        search_path = Node(given, values, self._resolver, self._start).texts(hydra_keys.SEARCH_PATH)
        for_hydra.spend(len(json.dumps(search_path)))
        self._search_path_origin = given.origins.get(hydra_keys.SEARCH_PATH)
        return hydra_internals.Loader(self.path, self._folders, search_path, locating.existing, read)

    def _compose(self) -> tuple[Given, Merged]:
        groups = [override for override in self._typed if self._is_group(override)]
        typed = [override for override in self._typed if override not in groups]
        for_hydra = [override for override in typed if hydra_keys.is_hydras(override.key)]
        typed = [override for override in typed if not hydra_keys.is_hydras(override.key)]
        parts, given = self._load(groups, for_hydra)

        replaced = {
            override.key for override in self._typed if override.text is not None or override in groups
        }
        params = [param for param in self._params(parts, given, typed) if param.key not in replaced]
        if swept_groups := [param for param in params if self._is_group(param)]:
            before = given.params_as_written()
            parts, given = self._load([*swept_groups, *groups], for_hydra)
            if given.params_as_written() != before:
                raise _at(swept_groups[0], f"a group that {hydra_keys.PARAMS} chooses cannot change them")
        params = [param for param in params if param not in swept_groups]
        return given, self._merge(parts, [*params, *typed])

    def _node(self, given: Given, config: Merged) -> Node:
        node = Node(given, config.values, self._resolver, self._start)
        node.record_choices(self._choices)
        return node

    def _load(self, groups: list[Override], for_hydra: list[Override]) -> tuple[list[Part], Given]:
        """Choose and read the files, and set Hydra's own keys apart."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as that a defaults list leaves out _self_.
            chosen = self._loader.choose([]).choices if groups else {}
            # Hydra wants a + before a group that the sweep does not name. Here none is needed.
            texts = [
                f"~{group.key}"
                if group.text is None
                else f"{'' if group.key in chosen else '+'}{group.key}={group.text}"
                for group in groups
            ]
            files, self._choices = self._loader.choose(texts)
        given, listed = Given(), _ranges()
        parts = [part._replace(values=given.take(*part)) for part in files]
        for override in for_hydra:
            given.override(override, listed)
        key = hydra_keys.SEARCH_PATH
        if given.origins.get(key) != self._search_path_origin:
            raise given.fail(key, "as in Hydra, only the sweep's own file or the command line can set it")
        for part in parts:
            self.origins |= part.origins
        self.origins |= given.origins
        return [part for part in parts if part.values or not hydra_keys.is_hydras(part.package)], given

    def _params(self, parts: list[Part], given: Given, typed: list[Override]) -> list[Override]:
        """Read `hydra.sweeper.params`, whose interpolations see the files and the command line."""
        if not given.params_as_written():
            return []
        config = self._merge(parts, [override for override in typed if override.text is not None])
        return self._node(given, config).params()

    def _merge(self, parts: list[Part], changes: list[Override]) -> Merged:
        config, listed = Merged(self._resolver), _ranges()
        for part in parts:
            config.merge(part.package, part.values)
        for change in changes:
            try:
                if change.text is None:
                    config.remove(change.key)
                else:
                    config.set(change.key, change.value(listed))
            except UserError as error:
                if change.origin == COMMAND_LINE or isinstance(error, Unresolved):
                    raise
                raise UserError(f"{error} ({change.origin})") from None
            self.origins[change.key] = change.origin
        # A task or a command on the command line replaces whichever of the two the files have.
        typed = {
            change.key for change in changes if change.origin == COMMAND_LINE and change.text is not None
        }
        for given, other in (("task", commands.KEY), (commands.KEY, "task")):
            if given in typed and other not in typed and config.values[given] is not None:
                config.values.pop(other, None)
        return config

    def _add_variables(self, config: Merged, variables: list[Override]) -> None:
        """Add the variables of `hydra.job`. Only the command line's `env.NAME` may replace one."""
        present = self._resolver.mapping_at(config.values, "env") or {}
        for variable in variables:
            name = variable.key.partition(".")[2]
            if name not in present:
                config.merge("env", {name: variable.items})
                self.origins[variable.key] = variable.origin
            elif variable.origin == COMMAND_LINE or self.origins.get(variable.key) != COMMAND_LINE:
                raise _at(variable, "hydra.job sets this variable too; keep one of them")

    def _is_group(self, override: Override) -> bool:
        """Tell whether an override chooses an option of a config group.

        A folder that happens to be named like an axis is a group only if it has the option asked for.
        """
        name, text = override.key.partition("@")[0], override.text
        if name.startswith("hydra/") or (override.items is not None and name == commands.KEY):
            return False
        options = [*locating.options(self._folders, name), *self._loader.options_on_search_path(name)]
        if not options or text in options or text is None:
            return bool(options)
        if name in catalog.axes() or name in ("task", "size") or text.startswith("{"):
            return False
        if text.startswith("["):
            return True
        if "," in text or re.match(r"\w+\(", text):
            raise _at(
                override,
                "a sweep takes one option of a config group: run one sweep for each, or list the values that "
                "differ under their own keys",
            )
        raise _at(override, f'"{text}" is not in that config group; {suggest(text, options)}')

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn what the block raises into an error that says where to look."""
        place = self.path or COMMAND_LINE
        try:
            yield
        except Unresolved as error:
            dotted = ".".join(map(str, error.keys))
            known = (self.origins[key] for key in hydra_keys.enclosing(dotted) if key in self.origins)
            key = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error.keys)
            raise UserError(redact(f"{key[1:]}: {error} ({next(known, place)})")) from None
        except UserError:
            raise
        except RecursionError:
            raise UserError(
                f"the config's keys, defaults or interpolations are nested too deeply, or in a circle ({place})"
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError, yaml.YAMLError) as error:
            message = (
                redact(str(error)).partition(hydra_internals.SEARCH_PATH_HEADING)[0].partition("full_key:")[0]
            )
            problem = " ".join(message.split()).replace(hydra_internals.PRIMARY, str(self.path))
            if isinstance(error, GrammarParseError):
                problem = f'a "${{" in a defaults list is not closed, or holds no key ({place})'
            raise UserError(f"cannot compose the config: {problem}") from None


def _names_task(override: Override) -> bool:
    return override.key in ("task", commands.KEY, f"{hydra_keys.PARAMS}.task")


def _ranges() -> Allowance:
    return Allowance(limits.MOST_VALUES, "the ranges expand past the limit of {} values in all")


def _at(override: Override, problem: str) -> UserError:
    return UserError(redact(f"{override.key}: {problem} ({override.origin})"))
