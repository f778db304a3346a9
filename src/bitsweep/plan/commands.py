"""A command as a sweep's task: finding it on the command line, reading it from a config, and naming it."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from bitsweep.core import redaction
from bitsweep.plan import locating, overrides
from bitsweep.plan.locating import Flags
from bitsweep.plan.tasks import Task
from bitsweep.protocol import placeholders
from bitsweep.protocol.plan import Point, TaskRef
from bitsweep.protocol.settings import RUNTIME, VARIABLE

KEY = "command"
SEPARATOR = "--"
FRAMEWORKS = ("torch", "numpy")
# These act on a task's function or on its arguments, and a script has neither.
INAPPLICABLE = ("layout", "offset", RUNTIME, "grad")
SCRIPTS = (".py", ".sh", ".bash", ".zsh")

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>`]+|\$\(")
# Programs whose -m is followed by a module.
_RUNS_MODULES = re.compile(r"(python|pypy)[\d.]*t?(\.exe)?|torchrun|accelerate|deepspeed|\{\w+\}")
_MODULE_FLAG = re.compile(r"--module|-[bBEIOPsSu]*m(?P<module>[\w.]*)")
# Modules that go on to run a script or another module, as torch.distributed.run does.
_LAUNCHERS = ("torch.", "accelerate.", "deepspeed.")
# A tokenizer's, as in --pad_token.
_SPECIAL_TOKEN = re.compile(r"((.*_)?(bos|eos|pad|unk|sep|cls|mask|stop|start|end)_)?token")


def split(arguments: Sequence[str], flags: Flags) -> tuple[list[str], list[str] | None]:
    """Split a command line into bitsweep's own arguments, and the command if there is one.

    `--` may also just end the flags, as in `bitsweep run -- task=linear`. No command looks like that.
    """
    if SEPARATOR not in arguments:
        return list(arguments), None
    at = arguments.index(SEPARATOR)
    own, rest = list(arguments[:at]), list(arguments[at + 1 :])
    if rest:
        has_sweep = not own and not shutil.which(rest[0]) and locating.is_sweep(rest[0], flags)
        is_own = all(overrides.is_override(word) and not word.startswith("~/") for word in rest[has_sweep:])
    else:
        is_own = any(word.lstrip("+").startswith("task=") for word in own)
    return ([*own, *rest], None) if is_own else (own, rest)


def parse(value: Any) -> tuple[str, ...]:
    """Read a list of arguments, or one line of them. Raise `ValueError` with what is wrong."""
    arguments = list(map(_argument, value)) if isinstance(value, list) else _words(_argument(value))
    if not arguments or not arguments[0].strip():
        raise ValueError("it is empty; give a program and its arguments, as in -- python train.py")
    program = arguments[0]
    if program.startswith("-"):
        raise ValueError(f'"{program}" is no program; bitsweep\'s own flags go before the --')
    if assigned := re.match(r"([\w.]+)=", program):
        key = VARIABLE + assigned[1] if assigned[1].isupper() and "." not in assigned[1] else assigned[1]
        raise ValueError(f"it starts with a setting, and not a program; give {key}=... before the --")
    is_whole_line = len(arguments) == 1 and " " in program and not placeholders.names(program.split()[:1])
    if is_whole_line and not os.path.exists(program) and not shutil.which(program):
        raise ValueError("all of it is one argument, and no shell splits that; write it without the quotes")
    is_bare_script = program.endswith(SCRIPTS) and "/" not in program and os.path.isfile(program)
    if is_bare_script and not shutil.which(program):
        runner = "python" if program.endswith(".py") else "bash"
        raise ValueError(f"{program} is not on the PATH; write {runner} {program}, or ./{program}")
    return tuple(arguments)


def _argument(value: Any) -> str:
    # To YAML, an unquoted {lr} is a mapping.
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    if value is None or isinstance(value, (list, dict)):
        shown = redaction.first_line(json.dumps(value), 60)
        raise ValueError(
            f"{shown} is not an argument; a sweep has one command, whose arguments may be quoted"
        )
    return value if isinstance(value, str) else json.dumps(value)


def _words(line: str) -> list[str]:
    # shlex does not know that a backslash continues a line.
    line = _QUOTED.sub(lambda quoted: "" if quoted[0] == "\\\n" else quoted[0], line)
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ValueError(f"cannot split it into arguments: {str(error).lower()}") from None
    if operator := _OPERATOR.search(_QUOTED.sub(" ", line)):
        raise ValueError(
            f"no shell runs it, so \"{operator[0]}\" would be only text: quote that, or write sh -c '...'"
        )
    return words


def check_recordable(arguments: Sequence[str], redact: Callable[[str], str]) -> None:
    if any("\0" in argument for argument in arguments):
        raise ValueError("an argument cannot hold a NUL character")
    if _holds_secret(arguments, redact):
        raise ValueError("it is recorded, so it cannot hold a secret; export that, for the script to read")


def _holds_secret(arguments: Sequence[str], redact: Callable[[str], str]) -> bool:
    """Tell whether an argument has a known secret in it, or is the value of a flag such as --api-key."""
    if any(redact(argument) != argument for argument in arguments):
        return True
    # By words, since one argument may be a whole line for a shell.
    for label, value in labelled(" ".join(arguments).split()):
        is_value = len(value) >= 6 and value[0] not in "-$<[{" and not os.path.exists(value)
        if is_value and names_secret(label):
            return True
    return False


def names_secret(label: str) -> bool:
    if label.isupper():
        return redaction.is_secret(label)
    return redaction.is_surely_secret(label) and not _SPECIAL_TOKEN.fullmatch(label)


def labelled(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pair each value with the name of its flag, or with "". `--a-b c`, `--a-b=c` and `a_b=c` all give ("a_b", "c")."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if joined := re.fullmatch(r"[-+]*([\w.-]+)=(.*)", argument, re.DOTALL):
            yield joined[1].replace("-", "_"), joined[2]
        else:
            flag = re.fullmatch(r"--?([\w.-]+)", before)
            yield flag[1].replace("-", "_") if flag else "", argument


def modules(arguments: Sequence[str]) -> Iterator[str]:
    """List the modules that follow -m. After a script, that flag is the script's own."""
    runs_modules = False
    for argument, after in zip(arguments, [*arguments[1:], ""], strict=True):
        if argument.endswith(SCRIPTS):
            return
        if runs_modules and (flag := _MODULE_FLAG.fullmatch(argument)):
            module = flag["module"] or after
            if all(part.isidentifier() for part in module.split(".")):
                yield module
                if not module.startswith(_LAUNCHERS):
                    return
        runs_modules = runs_modules or bool(_RUNS_MODULES.fullmatch(PurePath(argument).name))


def _name(arguments: Sequence[str]) -> str:
    """Name a command for its script, module or program. Placeholders play no part, so more values keep the name."""
    scripts = [
        PurePath(argument).name
        for argument in arguments
        if argument.endswith(SCRIPTS) and not re.search("^-|=", argument)
    ]
    run = list(modules(arguments))
    launched = bool(run) and run[-1].startswith(_LAUNCHERS)
    candidates = [*scripts, *run] if launched or not run else run[-1:]
    if "-c" in arguments[1:2]:  # What follows is code.
        candidates = []
    names = (*candidates, PurePath(arguments[0]).name)
    return next((name for name in names if name and not placeholders.names([name])), KEY)


def task(arguments: tuple[str, ...]) -> Task:
    """Make the task, as yet without the files that travel, which depend on the series."""
    ref = TaskRef(
        name=_name(arguments),
        module="",
        function="",
        root=str(Path.cwd()),
        path=None,
        files={},
        command=arguments,
    )
    return Task(ref, dict.fromkeys(sorted(placeholders.names(arguments)), ""))


def not_found(ref: TaskRef, points: Iterable[Point]) -> list[str]:
    """List the program and the scripts that are not on this machine. That is no error, since a node may have them."""
    program, *rest = ref.command
    has_own_path = any(key in point.settings for point in points for key in ("python", f"{VARIABLE}PATH"))
    words = [] if has_own_path or shutil.which(program) or os.path.exists(program) else [program]
    scripts = [word for word in rest if word.endswith(SCRIPTS) and not re.search(r"^-|[=\s]", word)]
    # A later one may be a file for the first to write.
    words += [word for word in scripts[:1] if not os.path.exists(word)]
    return [word for word in words if word not in ref.keyword_files and not placeholders.names([word])]


def filled(arguments: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    """Fill in all but `{out}`, which only a run knows."""
    return placeholders.fill(arguments, {**settings, placeholders.OUT: f"{{{placeholders.OUT}}}"})
