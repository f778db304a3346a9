"""What may stand in place of the last word of a command line."""

from __future__ import annotations

import contextlib
import enum
import os
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from bitsweep.plan import hydra_keys, locating
from bitsweep.plan.locating import Flags
from bitsweep.store import folders


def of(
    words: Sequence[str], commands: Sequence[str], load: Callable[[str], Callable[..., None]]
) -> list[str]:
    """`words` follow the program's name, and the last of them is being typed."""
    *before, word = words or [""]
    found: list[str] = []
    if not before:
        found += ["--help", "--version"] if word.startswith("-") else commands
    elif before[0] == "run" and "--" in before:
        pass  # What follows is another program's.
    elif before[0] in commands:
        # A line that is half typed may name a file that is missing or broken. What was found so far will do.
        with contextlib.suppress(ValueError, OSError):
            found += _Line(before[0], load(before[0]), before[1:]).candidates(word)
    return sorted({candidate for candidate in found if candidate.startswith(word)})


class _Line:
    """One command, and the words that it has been given so far."""

    def __init__(self, name: str, command: Callable[..., None], words: Sequence[str]) -> None:
        app = typer.Typer(add_completion=False)
        app.command()(command)
        self._name = name
        self._types = typing.get_type_hints(command)
        self._flags: dict[str, Any] = {
            flag: parameter
            for parameter in typer.main.get_command(app).params
            for flag in parameter.opts
            if flag.startswith("-")
        }
        # The flags' values by their parameters' names, the other words, and the flag that still lacks its value.
        self._given: dict[str, str] = {}
        self._arguments: list[str] = []
        self._waiting: Any = None
        for word in words:
            flag, equals, value = word.partition("=")
            if self._waiting:
                self._given[self._waiting.name], self._waiting = word, None
            elif flag not in self._flags:
                self._arguments.append(word)
            elif equals:
                self._given[self._flags[flag].name] = value
            elif not self._flags[flag].is_flag:
                self._waiting = self._flags[flag]

    def candidates(self, word: str) -> Iterator[str]:
        flag, equals, value = word.partition("=")
        if self._waiting:
            yield from self._flag_values(self._waiting, word)
        elif equals and flag in self._flags:
            yield from (f"{flag}={found}" for found in self._flag_values(self._flags[flag], value))
        elif word.startswith("-"):
            yield "--help"
            yield from (flag for flag, parameter in self._flags.items() if not parameter.hidden)
        elif self._name == "run":
            yield from self._for_run(word)
        elif self._name == "nodes":
            yield from (found for found in self._overrides(word) if found.startswith("cluster"))
        elif self._name != "list":
            yield from _paths(word, (".json",) if self._name in ("show", "compare") else ())
            # A sweep's id stands for its folder.
            yield from (path.name for path in folders.runs().glob("*") if folders.holds_sweep(path))
            if self._name == "resume":
                from bitsweep.plan import amendments

                yield from (f"{key}=" for key in amendments.KEYS)

    def _flag_values(self, parameter: Any, word: str) -> Iterator[str]:
        declared = self._types[parameter.name]
        for kind in (declared, *typing.get_args(declared)):
            if isinstance(kind, enum.EnumMeta):
                yield from (member.value for member in typing.cast(Any, kind))
        if parameter.name == "config_name":
            from bitsweep.plan import suggestions

            yield from suggestions.sweeps([*self._config_flags().folders(), Path(), Path("conf")])
        elif parameter.metavar in ("DIR", "FILE"):
            yield from _paths(word, ("",) if parameter.metavar == "FILE" else ())

    def _config_flags(self) -> Flags:
        path, extra = (self._given.get(name) for name in ("config_path", "config_dir"))
        return Flags(
            config_name=self._given.get("config_name"),
            config_path=Path(path) if path else None,
            config_dir=Path(extra) if extra else None,
        )

    def _for_run(self, word: str) -> Iterator[str]:
        from bitsweep.plan import suggestions

        if not self._arguments and "config_name" not in self._given and "=" not in word:
            yield from suggestions.sweeps(self._config_flags().folders())
            yield from _paths(word, locating.SUFFIXES)
        yield from self._overrides(word)

    def _overrides(self, word: str) -> Iterator[str]:
        from bitsweep.plan import suggestions

        named = [argument for argument in self._arguments[:1] if "=" not in argument and argument[:1] != "~"]
        typed = dict(argument.lstrip("+").partition("=")[::2] for argument in self._arguments)
        tasks = typed["task"].strip("[]").split(",") if "task" in typed else []
        flags, sweep = self._config_flags(), None
        with contextlib.suppress(ValueError):
            sweep = locating.sweep_file(next(iter(named), None), flags, bool(tasks))
        groups = locating.group_folders(sweep, flags)

        key, equals, text = word.lstrip("+~").partition("=")
        if not equals:
            signs = word.removesuffix(key)
            keys = suggestions.keys(key, groups, sweep, tasks)
            yield from (signs + (found.removesuffix("=") if signs == "~" else found) for found in keys)
            return
        # Several values have commas between them.
        *earlier, last = text.removeprefix("[").split(",")
        found = list(suggestions.values_of(key, groups))
        if key == "task":
            file, colon, _ = last.partition(":")
            if colon:
                found += [f"{file}:{name}" for name in suggestions.functions(Path(file).expanduser())]
            else:
                found += [f"{path}:" if path.endswith(".py") else path for path in _paths(last, (".py",))]
        elif key in (hydra_keys.RUN_DIR, hydra_keys.SWEEP_DIR):
            found += _paths(last, ())
        elif key in ("python", "params.prompts") or "/" in last:
            found += _paths(last, ("",))
        yield from (word.removesuffix(last) + value for value in found if value not in earlier)


def _paths(word: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """List the folders, and the files with these suffixes, in the folder that `word` has reached."""
    folder, name = word[: word.rfind("/") + 1], word.rpartition("/")[2]
    with contextlib.suppress(OSError), os.scandir(os.path.expanduser(folder) or ".") as entries:
        for entry in entries:
            if entry.name == "__pycache__" or (entry.name.startswith(".") and not name.startswith(".")):
                continue
            if entry.is_dir():
                yield f"{folder}{entry.name}/"
            elif entry.name.lower().endswith(suffixes):
                yield folder + entry.name
