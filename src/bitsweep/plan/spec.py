"""A composed config, checked key by key."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.core import ranges, redaction, values
from bitsweep.core.errors import UserError, nearest, suggest
from bitsweep.core.ranges import Ranges
from bitsweep.method import search
from bitsweep.plan import commands, limits, prompts, tasks
from bitsweep.plan.compose import Config
from bitsweep.plan.options import OPTIONS
from bitsweep.plan.overrides import COMMAND_LINE
from bitsweep.plan.tasks import Task
from bitsweep.protocol import placeholders
from bitsweep.protocol.settings import HARDWARE, KEYWORDS, PARAM, VARIABLE, VARIANT

# In a saved config.yaml: the folders in which the sweep that it came from looked for its prompts or scripts.
FOLDERS = "_bitsweep_folders"
# The only value that each of these options has for a command, and why.
_FIXED_FOR_COMMANDS = {
    "search": ("exhaustive", "whose every step is compared"),
    "trials": (1, f"which makes its own inputs; put {{seed}} in its arguments, and sweep {PARAM}seed"),
    "seed": (0, f"which seeds itself; put {{seed}} in its arguments, and give {PARAM}seed"),
}
# Any name may follow these.
_OPEN_SECTIONS = tuple(prefix.removesuffix(".") for prefix in (VARIABLE, *KEYWORDS))
# Characters that an error keeps of each end of a long value.
_QUOTED = 400
_SPELLINGS = {"mlflow.tracking_uri": "mlflow.uri"}


@dataclass(frozen=True)
class Spec:
    """A config whose keys are all known and whose values are all parsed."""

    name: str
    tasks: dict[str, Task]
    sizes: Ranges
    # Each axis's values in the order given, where None leaves it unset. The four of every series come first.
    axes: dict[str, list[Any]]
    exclude: list[dict[str, list[Any]]]
    hardware: tuple[str, ...]
    options: dict[str, Any]
    # Where the files that its keywords or its command name by relative paths were looked for.
    folders: list[Path]

    @property
    def command(self) -> tuple[str, ...]:
        """The arguments of its command, which is then its only task."""
        return next(iter(self.tasks.values())).ref.command


class _Work(NamedTuple):
    """What a sweep runs. The fields are those of `Spec`."""

    tasks: dict[str, Task]
    sizes: Ranges
    folders: list[Path]


def check(config: Config) -> Spec:
    return _Checker(config).spec()


def _text(value: Any) -> str:
    if isinstance(value, (list, dict)):
        raise ValueError(f"{redaction.first_line(json.dumps(value), 60)} is not a single value")
    return json.dumps(value) if isinstance(value, bool) else str(value)


class _Checker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._redact = redaction.redactor()
        special = ("task", commands.KEY, "size", "batch_size", HARDWARE, "exclude", *_OPEN_SECTIONS)
        self._keys = (*catalog.axes(), *OPTIONS, *special)
        self._defaults = {name: axis.default for name, axis in catalog.axes().items()}
        if config.values.get(commands.KEY) is not None:
            self._defaults["dtype"] = values.KEEP
        # Keys that hold keys of their own.
        self._sections = {*_OPEN_SECTIONS, *(key.partition(".")[0] for key in self._keys if "." in key)}

    def _where(self, key: str) -> str:
        origins = self._config.origins
        return origins.get(key) or origins.get(key.partition(".")[0]) or COMMAND_LINE

    def _fail(self, key: str, problem: object, at: str | None = None) -> UserError:
        text = self._redact(f"{key}: {problem}")
        if len(text) > 2 * _QUOTED:  # The reason follows the value.
            text = f"{text[:_QUOTED]} ... {text[-_QUOTED:]}"
        return UserError(f"{text} ({self._where(at or key)})")

    def _flat(self, mapping: dict[str, Any]) -> dict[str, Any]:
        """Turn sections into dotted keys, and drop the keys that start with an underscore."""
        flat: dict[str, Any] = {}
        for key, value in mapping.items():
            if key in self._sections and isinstance(value, dict):
                flat |= {f"{key}.{name}": item for name, item in value.items()}
            elif key in self._sections and value is not None:
                example = next((name for name in self._keys if name.startswith(f"{key}.")), f"{key}.NAME")
                raise self._fail(key, f"it holds keys of its own, such as {example}")
            elif key not in self._sections and not key.startswith("_"):
                flat[key] = value
        return {_SPELLINGS.get(key, key): value for key, value in flat.items()}

    def spec(self) -> Spec:
        given = self._flat(self._config.values)
        options = {key: self._option(key, given.pop(key, None)) for key in OPTIONS}
        special = {key: given.pop(key, None) for key in ("task", commands.KEY, "size", HARDWARE, "exclude")}
        swept = {name: [default] for name, default in self._defaults.items() if default is not None}
        swept |= {key: self._axis(key, value) for key, value in given.items()}
        if special[commands.KEY] is None:
            work = self._functions(special, swept, options)
        else:
            work = self._command(special, swept)
            options |= self._options_of_command(options)
        hardware = tuple(self._list(HARDWARE, special[HARDWARE], _text)) if special[HARDWARE] else ()
        rules = self._list("exclude", special["exclude"], lambda rule: rule) if special["exclude"] else []
        return Spec(
            self._config.name or "+".join(work.tasks),
            work.tasks,
            work.sizes,
            swept,
            [self._rule(rule, work.tasks) for rule in rules],
            hardware,
            options,
            [folder.absolute() for folder in work.folders],
        )

    def _functions(
        self, special: dict[str, Any], swept: dict[str, list[Any]], options: dict[str, Any]
    ) -> _Work:
        if special["task"] is None:
            raise UserError(
                "the sweep names no task: add `task: linear`, `task: my_model.py:name` or "
                f"`command: python train.py` ({self._config.path or COMMAND_LINE})"
            )
        finder = tasks.Finder(self._folders("task"))
        named_tasks = tasks.name_all(
            self._list("task", special["task"], lambda item: finder.find(_text(item)))
        )
        self._check_keywords(swept, named_tasks)
        files = self._prompts(swept, named_tasks)
        named_tasks = {name: prompts.attach(task, files) for name, task in named_tasks.items()}
        default_sizes = prompts.default_sizes(files) if files else "1..64"
        allowed = self._sizes(default_sizes if special["size"] is None else special["size"])
        if options["search"] == "auto":
            options["search"] = search.automatic(allowed)
        if options["search"] == "exhaustive" and ranges.count(allowed) > limits.MOST_EXHAUSTIVE_SIZES:
            raise self._fail(
                "size", f"past the limit of {limits.MOST_EXHAUSTIVE_SIZES:,} sizes for search=exhaustive"
            )
        return _Work(named_tasks, allowed, self._folders(PARAM + prompts.KEYWORD) if files else [])

    def _command(self, special: dict[str, Any], swept: dict[str, list[Any]]) -> _Work:
        if special["task"] is not None:
            raise self._fail("task", "a sweep has tasks or a command, and this has both; keep one of them")
        try:
            arguments = commands.parse(special[commands.KEY])
            commands.check_recordable(arguments, self._redact)
        except ValueError as error:
            raise self._fail(commands.KEY, error) from None
        self._check_script_axes(swept)
        self._check_placeholders(placeholders.names(arguments), swept)
        task = commands.task(arguments)
        self._check_keywords(swept, {task.ref.name: task})
        # A step cannot be run without those before it.
        last = ranges.LARGEST if special["size"] is None else self._sizes(special["size"])[-1][1]
        # It runs here, so here comes first. A saved config names its folders, and has only results beside it.
        *elsewhere, here = self._folders(commands.KEY)
        folders = [here, *(elsewhere[:-1] or elsewhere)]
        return _Work(
            {task.ref.name: task}, ranges.span(1, last), list(dict.fromkeys(map(Path.resolve, folders)))
        )

    def _options_of_command(self, options: dict[str, Any]) -> dict[str, Any]:
        replaces_tasks = self._where(commands.KEY) == COMMAND_LINE
        for key, (fixed, reason) in _FIXED_FOR_COMMANDS.items():
            # What a file set for its tasks goes with them.
            is_meant = not replaces_tasks or self._where(key) == COMMAND_LINE
            if is_meant and options[key] not in (fixed, OPTIONS[key].default):
                raise self._fail(key, f"it does not apply to a command, {reason}")
        return {key: fixed for key, (fixed, _) in _FIXED_FOR_COMMANDS.items()}

    def _check_script_axes(self, swept: dict[str, list[Any]]) -> None:
        if others := [name for name in swept["framework"] if name not in commands.FRAMEWORKS]:
            known = " or ".join(commands.FRAMEWORKS)
            raise self._fail("framework", f"a command is watched under {known}, and not {others[0]}")
        for key in commands.INAPPLICABLE:
            if any(value is not None for value in swept.get(key, ())):
                raise self._fail(
                    key,
                    f"it cannot be applied to a script; give the script a flag such as --{key} {{{key}}}, "
                    f"and sweep {VARIANT}{key}",
                )

    def _check_placeholders(self, used: set[str], swept: dict[str, list[Any]]) -> None:
        keywords = {key: key.partition(".")[2] for key in swept if key.startswith(KEYWORDS)}
        for key, name in keywords.items():
            if name == placeholders.OUT:
                raise self._fail(key, f"{{{name}}} is each run's own new folder; choose another name")
        known = {placeholders.OUT, *swept, *keywords.values()}
        for name in sorted(used - known)[:1]:
            near = nearest(name, sorted(known - used), cutoff=0.7)
            raise self._fail(
                commands.KEY,
                f"{{{name}}} has no value; {f'did you mean {{{near}}}? Or ' if near else ''}give it with "
                f"{VARIANT}{name}=... or {PARAM}{name}=..., or write {{{{{name}}}}} for that text itself",
            )
        for key, name in keywords.items():
            if name not in used:
                raise self._fail(key, f"the command does not use it; put {{{name}}} in one of its arguments")

    def _sizes(self, value: Any) -> Ranges:
        text = ",".join(self._list("size", value, _text))
        try:
            return ranges.merge(map(ranges.parse, dict.fromkeys(text.split(","))))
        except ValueError as error:
            raise self._fail("size", error) from None

    def _folders(self, key: str) -> list[Path]:
        """List where a relative path is looked for: beside the file that names it, then here."""
        path, saved = self._config.path, self._config.values.get(FOLDERS)
        if not path or self._where(key) == COMMAND_LINE:
            return [Path()]
        return [
            *(Path(str(folder)) for folder in (saved if isinstance(saved, list) else ())),
            path.parent,
            Path(),
        ]

    def _option(self, key: str, value: Any) -> Any:
        parse, default = OPTIONS[key]
        if isinstance(value, list) and len(value) != 1:
            raise self._fail(key, "it is no axis, and takes one value; quote text that has commas")
        return default if value is None else self._list(key, value, lambda item: parse(_text(item)))[0]

    def _list(self, key: str, value: Any, parse: Callable[[Any], Any], at: str | None = None) -> list[Any]:
        """Parse a value or a list of them, and drop repeats."""
        items = value if isinstance(value, list) else [value]
        if not items:
            raise self._fail(key, "the list is empty, so there is nothing to run", at)
        try:
            distinct = {repr(item): item for item in items}.values()
            return list({repr(parsed): parsed for parsed in map(parse, distinct)}.values())
        except ValueError as error:
            raise self._fail(key, error, at) from None

    def _axis(self, key: str, value: Any, at: str | None = None) -> list[Any]:
        section, _, name = key.partition(".")
        if section in _OPEN_SECTIONS:
            is_variable = key.startswith(VARIABLE)
            if not (re.fullmatch(r"[^=\0]+", name) if is_variable else name.isidentifier()):
                raise self._fail(key, f'"{name}" is not a valid name', at)
            if self._holds_secret(name, value, is_variable):
                raise self._fail(
                    key, "settings are recorded, so they cannot hold a secret; export it instead", at
                )
            return self._list(key, value, _variable if is_variable else _keyword, at)
        if key not in catalog.axes():
            raise UserError(f'unknown key "{key}"; {self._nearest_key(key)} ({self._where(at or key)})')
        axis = catalog.axes()[key]

        def parse(item: Any) -> Any:
            if item is None or _text(item).lower() == "default":
                return self._defaults[key]
            parsed = axis.parse(_text(item).strip())
            relative = isinstance(parsed, str) and "/" in parsed and axis.takes_paths
            paths = [folder / parsed for folder in self._folders(key)] if relative else []
            return next((str(path.absolute()) for path in paths if path.exists()), parsed)

        if isinstance(value, str) and not axis.takes_commas:
            value = value.split(",")
        return self._list(key, value, parse, at)

    def _holds_secret(self, name: str, value: Any, is_variable: bool) -> bool:
        text = json.dumps(value)
        if is_variable and redaction.is_secret(name):
            items = value if isinstance(value, list) else [value]
            is_named = any(redaction.is_secret(name, str(item)) for item in items if item is not None)
        else:
            is_named = redaction.is_surely_secret(name)
        return bool(is_named and name != "token" and re.search(r'"\S{6}', text)) or self._redact(text) != text

    def _nearest_key(self, key: str) -> str:
        if known := nearest(key, self._keys, cutoff=0.7):
            return suggest(known, [known])
        if "hydra/" in key:
            return "choose one of Hydra's groups in the defaults list, or with hydra/GROUP=NAME"
        if nearest(re.split("[./]", key)[0], ["hydra"], cutoff=0.7):
            return suggest("hydra", ["hydra"])
        prefix = VARIABLE if key.isupper() else PARAM
        return f"`bitsweep list` shows the axes, and {prefix}{key} would pass it to the task"

    def _check_keywords(self, swept: dict[str, list[Any]], named_tasks: dict[str, Task]) -> None:
        for key in swept:
            name = key.partition(".")[2]
            if key.startswith(KEYWORDS) and not any(task.takes(name) for task in named_tasks.values()):
                known = dict.fromkeys(word for task in named_tasks.values() for word in task.keywords or ())
                raise self._fail(key, f'no task has the keyword "{name}"; {suggest(name, known)}')
            if key.startswith(PARAM) and VARIANT + name in swept:
                raise self._fail(key, f"{VARIANT}{name} sets the same keyword; keep one of them")

    def _prompts(self, swept: dict[str, list[Any]], named_tasks: dict[str, Task]) -> list[prompts.Prompts]:
        if not any(map(prompts.are_taken_by, named_tasks.values())):
            return []
        key = PARAM + prompts.KEYWORD
        return self._list(key, swept.get(key), lambda typed: prompts.find(typed, self._folders(key)))

    def _rule(self, rule: Any, named_tasks: dict[str, Task]) -> dict[str, list[Any]]:
        """Parse one entry of `exclude`."""
        if not isinstance(rule, dict) or not rule:
            raise self._fail("exclude", "each entry names settings, such as {dtype: float64, tf32: true}")
        flat = self._flat(rule)
        if "size" in flat or "batch_size" in flat:
            raise self._fail(
                "exclude", "it leaves out series and not sizes; list the sizes you want under size"
            )
        parsed = {key: self._axis(key, value, "exclude") for key, value in flat.items() if key != "task"}
        if "task" in flat:
            names = self._list(
                "task", flat["task"], lambda item: tasks.name_in(_text(item), named_tasks), "exclude"
            )
            parsed["task"] = names
        return parsed


def _variable(value: Any) -> str | None:
    if value is not None and "\0" in _text(value):
        raise ValueError("a variable cannot hold a NUL character")
    return None if value is None else _text(value)


def _keyword(value: Any) -> Any:
    if not isinstance(value, (int, str)):
        json.dumps(value, allow_nan=False)
    return value
