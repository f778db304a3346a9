"""The `hydra` node of a config: gathering it from the files and the command line, and doing what it says.

A whole sweep is one job, so it has one name, one folder and one instant for `${now:...}`.
"""

from __future__ import annotations

import copy
import datetime
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import hydra

from bitsweep.core import values
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import first_line, redact, redactor
from bitsweep.plan import hydra_keys as keys
from bitsweep.plan import limits, overrides
from bitsweep.plan.interpolation import Resolver, escape
from bitsweep.plan.limits import Allowance
from bitsweep.plan.locating import Flags
from bitsweep.plan.overrides import COMMAND_LINE, Override
from bitsweep.protocol.settings import VARIABLE

_LONGEST_SEPARATOR = 20
# What `${hydra:...}` and `--cfg hydra` give for a key that is not set.
_UNSET: dict[str, Any] = {
    keys.MODE: None,
    keys.SEARCH_PATH: [],
    keys.RUN_DIR: None,
    keys.SWEEP_DIR: None,
    keys.PARAMS: None,
    keys.ENV_SET: {},
    keys.ENV_COPY: [],
    f"{keys.DIRNAME}.kv_sep": "=",
    f"{keys.DIRNAME}.item_sep": ",",
    f"{keys.DIRNAME}.exclude_keys": [],
    keys.VERBOSE: False,
}


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a config says of how its sweep is run, as against what is measured."""

    id: str
    started: datetime.datetime
    folder: Path
    # The key that named the folder, if one did.
    folder_key: str | None
    verbose: bool


class Start(NamedTuple):
    """How a command was started."""

    id: str
    now: datetime.datetime
    flags: Flags
    sweep: Path | None
    # The overrides, as typed.
    typed: Sequence[str]


def _path(key: str) -> list[str]:
    """Split a dotted key, but for the name that follows an open section."""
    section = next((section for section in keys.OPEN if key.startswith(f"{section}.")), None)
    return [*section.split("."), key[len(section) + 1 :]] if section else key.split(".")


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}".lstrip("."), item)
    else:
        yield key, value


def _get(tree: Any, key: str) -> Any:
    for name in _path(key):
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def _put(tree: dict[str, Any], key: str, value: Any) -> None:
    *above, last = _path(key)
    for name in above:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    if value != {} or not isinstance(tree.get(last), dict):  # An empty mapping is merged, and clears nothing.
        tree[last] = copy.copy(value)


class Given:
    """Hydra's keys, and the choices of its groups, as they were written. A later one replaces an earlier."""

    def __init__(self) -> None:
        self.tree: dict[str, Any] = {}
        self.origins: dict[str, str] = {}

    def take(self, package: str, part: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
        """Take Hydra's keys from a file's values, which go under `package`, and return the others."""
        if package:
            own = {package: part} if keys.is_hydras(package) else {}
        else:
            own = {key: value for key, value in part.items() if keys.is_hydras(str(key))}
        for key, value in _leaves("", own) if own else ():
            if key != "hydra" or value is not None:  # A file may have `hydra:` with nothing under it.
                _put(self.tree, key, value)
                known = (origins[name] for name in keys.enclosing(key) if name in origins)
                self.origins[key] = next(known, None) or next(iter(origins.values()), COMMAND_LINE)
        return {} if package and own else {key: value for key, value in part.items() if key not in own}

    def override(self, override: Override, listed: Allowance) -> None:
        key, text = override.key, override.text
        if text is None:
            *above, last = _path(key)
            holder = _get(self.tree, ".".join(above)) if above else self.tree
            if isinstance(holder, dict) and last in holder:
                del holder[last]
            elif keys.is_honoured(key) or keys.problem(key, None):
                raise UserError(f"~{key}: the sweep has no such key to remove")
            return
        value: Any
        if key.startswith(f"{keys.ENV_SET}."):
            value = Override(VARIABLE + key, text).value(listed)
        elif key.startswith(f"{keys.PARAMS}.") and not _is_one_quoted(text):
            value = text
        else:
            value = override.value(listed)
        for name, leaf in _leaves(key, value):
            _put(self.tree, name, leaf)
            self.origins[name] = COMMAND_LINE

    def params_as_written(self) -> Any:
        return _get(self.tree, keys.PARAMS)

    def where(self, key: str) -> str:
        return next(
            (self.origins[name] for name in keys.enclosing(key) if name in self.origins), COMMAND_LINE
        )

    def fail(self, key: str, problem: object) -> UserError:
        return UserError(redact(f"{first_line(key, 200)}: {problem} ({self.where(key)})"))


def _is_one_quoted(text: str) -> bool:
    return text[:1] in ("'", '"') and text.find(text[0], 1) == len(text) - 1


class Node:
    """The `hydra` node beside a config's other values, to which its interpolations may refer."""

    def __init__(self, given: Given, config: dict[str, Any], resolver: Resolver, start: Start) -> None:
        self._given, self._resolver, self._start = given, resolver, start
        # The whole config.
        self.root = dict(config)
        for key, value in _UNSET.items():
            _put(self.root, key, value)
        for key, value in _leaves("", given.tree) if given.tree else ():
            is_param = key.startswith(f"{keys.PARAMS}.")
            if keys.is_honoured(key) and (value is not None or is_param):
                _put(self.root, key, value)
        self._fill_in()

    def _fill_in(self) -> None:
        start, hide = self._start, redactor()
        stem = start.sweep.stem if start.sweep else None
        typed = [(text.lstrip("+~").partition("=")[0], hide(text)) for text in start.typed]
        own = [(key, text) for key, text in typed if not keys.is_hydras(key)]
        for key, value in {
            keys.MODE: start.flags.mode or _get(self.root, keys.MODE),
            keys.NAME: _get(self.root, keys.NAME) or escape(stem or "bitsweep"),
            "hydra.job.id": start.id,
            "hydra.job.chdir": False,
            "hydra.job.config_name": stem and escape(start.flags.config_name or stem),
            "hydra.overrides.hydra": [escape(text) for key, text in typed if keys.is_hydras(key)],
            "hydra.overrides.task": [escape(text) for _, text in own],
            "hydra.runtime.version": hydra.__version__,
            "hydra.runtime.cwd": escape(os.getcwd()),
        }.items():
            _put(self.root, key, value)
        left_out = set(self.texts(f"{keys.DIRNAME}.exclude_keys"))
        between, equals = (self._separator(f"{keys.DIRNAME}.{name}") for name in ("item_sep", "kv_sep"))
        dirname = between.join(sorted(text for key, text in own if key not in left_out)).replace("=", equals)
        _put(self.root, "hydra.job.override_dirname", escape(dirname))

    def _separator(self, key: str) -> str:
        text = self.text(key) or ""
        if len(text) > _LONGEST_SEPARATOR:
            raise self._given.fail(key, f"it is past the limit of {_LONGEST_SEPARATOR} characters")
        return text

    def record_choices(self, choices: dict[str, Any]) -> None:
        _put(self.root, "hydra.runtime.choices", choices)

    def _value(self, key: str) -> Any:
        return self._resolver.resolve(self.root, *_path(key))

    def text(self, key: str) -> str | None:
        return self._single(key, self._value(key))

    def _single(self, key: str, value: Any) -> str | None:
        # Text that Hydra's grammar cannot read comes as a list of one.
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(value, (list, dict)):
            raise self._given.fail(key, "it takes one value; quote text that has commas")
        if "\0" in str(value):
            raise self._given.fail(key, "it cannot hold a NUL character")
        return None if value is None else str(value) if isinstance(value, str) else json.dumps(value)

    def texts(self, key: str) -> list[str]:
        value = self._value(key)
        if not isinstance(value, list) or any(isinstance(item, (list, dict)) for item in value):
            raise self._given.fail(key, "it takes a list of names, as in [a,b]")
        return [str(item) for item in value]

    def _entries(self, section: str) -> Iterator[tuple[str, Any]]:
        value = self._value(section)
        if value and not isinstance(value, dict):
            raise self._given.fail(section, "it holds lines of `name: value`")
        # Each param goes through Hydra's parser.
        length = Allowance(limits.MOST_PARSED, f"{section} is past the limit of {{}} characters")
        for name, item in _leaves("", value) if value else ():
            length.spend(len(name) + len(str(item)))
            yield name, item

    def name(self) -> str | None:
        if _get(self._given.tree, keys.NAME):
            return redact(self.text(keys.NAME) or "")
        return self._start.sweep.stem if self._start.sweep else None

    def params(self) -> list[Override]:
        """Read `hydra.sweeper.params`, each of which is an override."""
        found = []
        for name, value in self._entries(keys.PARAMS):
            key = f"{keys.PARAMS}.{name}"
            text = str(value) if isinstance(value, str) else json.dumps(value)
            if "=" in name or not overrides.is_override(f"{name}={text}"):
                raise self._given.fail(key, "write a key and its values, as in `threads: 1,2`")
            override = overrides.parse(f"{name}={text}")
            if keys.is_hydras(override.key):
                raise self._given.fail(key, "Hydra's own keys cannot be swept")
            items = value if isinstance(value, list) else None
            found.append(Override(override.key, override.text, self._given.where(key), items))
        return found

    def variables(self) -> list[Override]:
        """Read `hydra.job.env_set` and `env_copy`, as values of `env.NAME`."""
        found = {
            name: (f"{keys.ENV_SET}.{name}", self._single(f"{keys.ENV_SET}.{name}", value))
            for name, value in self._entries(keys.ENV_SET)
        }
        for name in self.texts(keys.ENV_COPY):
            if name not in os.environ:
                raise self._given.fail(keys.ENV_COPY, f"the variable {name} is not set: export it")
            found[name] = keys.ENV_COPY, os.environ[name]
        return [
            Override(VARIABLE + name, "", self._given.where(key), [text and escape(text)])
            for name, (key, text) in found.items()
        ]

    def refuse_the_rest(self) -> None:
        """Refuse every key that is not honoured, unless its value changes nothing."""
        for key, value in _leaves("", self._given.tree) if self._given.tree else ():
            if keys.is_honoured(key) or not (problem := keys.problem(key, value)):
                continue
            if isinstance(value, str) and "${" in value and keys.problem(key, self._resolved(value)) is None:
                continue
            shown = (
                f'"{first_line(value, 80)}" is not supported; ' if "/" in key and key in keys.REFUSED else ""
            )
            raise self._given.fail(key, shown + problem)

    def _resolved(self, text: str) -> Any:
        try:
            return self._resolver.resolve({**self.root, "": text}, "")
        except UserError:
            return text

    def job(self) -> Job:
        """Settle how the sweep is run. From here on, `${hydra:runtime.output_dir}` is its folder."""
        try:
            verbose = values.boolean(self.text(keys.VERBOSE) or "false")
        except ValueError:
            raise self._given.fail(keys.VERBOSE, "loggers cannot be chosen: use true, or --verbose") from None
        start = self._start
        key, folder = self._folder()
        _put(self.root, "hydra.runtime.output_dir", escape(os.path.abspath(folder)))
        for name in (keys.RUN_DIR, keys.SWEEP_DIR):
            if _get(self.root, name) is None:
                _put(self.root, name, escape(str(folder)))
        return Job(id=start.id, started=start.now, folder=folder, folder_key=key, verbose=verbose)

    def _is_multirun(self) -> bool:
        mode = (self.text(keys.MODE) or "").upper().removeprefix("RUNMODE.")
        if mode not in ("", "RUN", "MULTIRUN"):
            raise self._given.fail(keys.MODE, "it is RUN or MULTIRUN")
        has_params = bool(_get(self.root, keys.PARAMS))
        if mode == "RUN" and has_params:
            problem = f"would leave out {keys.PARAMS}: use -m to sweep them, or ~{keys.PARAMS} not to"
            if self._start.flags.mode:
                raise UserError(f"--run {problem}")
            raise self._given.fail(keys.MODE, f"RUN {problem}")
        return mode == "MULTIRUN" or has_params

    def _folder(self) -> tuple[str | None, Path]:
        """Choose the folder: the command line's before a file's, and between the two keys, Hydra's choice."""
        flags = self._start.flags
        order = (keys.SWEEP_DIR, keys.RUN_DIR) if self._is_multirun() else (keys.RUN_DIR, keys.SWEEP_DIR)
        named = [key for key in order if _get(self.root, key) is not None]
        typed = [key for key in named if self._given.where(key) == COMMAND_LINE]
        if flags.out and typed:
            raise UserError(f"--out and {typed[0]} both name the sweep's folder: give one")
        if flags.out:
            return None, flags.runs.parent / flags.out
        for key in (typed or named)[:1]:
            folder = Path(os.path.expanduser(self.text(key) or ""))
            try:
                os.fsencode(folder)
            except UnicodeEncodeError as error:
                problem = f"a folder's name is {error.encoding} text here, and cannot be {str(folder)!a}"
                raise self._given.fail(key, problem) from None
            # `dir: .` is how Hydra is told to make no folder of its own.
            if os.path.realpath(folder) != os.getcwd():
                return key, flags.runs.parent / folder
        return None, flags.runs / self._start.id
