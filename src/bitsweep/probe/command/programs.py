"""Saying why a command's program does not start, and what to write instead."""

from __future__ import annotations

import errno
import os
import re
import shlex
import shutil


def _interpreter_line(path: str) -> str | None:
    try:
        with open(path, "rb") as script:
            line = script.readline(256) if script.read(2) == b"#!" else None
    except OSError:
        return None
    return None if line is None else line.decode(errors="replace").strip(" \t\n")


def _other_way(program: str) -> str:
    quoted = shlex.quote(program)
    if program.endswith((".py", ".sh")):
        return f"write `{'python' if program.endswith('.py') else 'bash'} {quoted}`"
    return f"write the program that runs it before {quoted}"


def bad_interpreter(program: str, search_path: str) -> str | None:
    """Say what is wrong with a script's `#!` line, if it names a program that is not there."""
    path = shutil.which(program, path=search_path)
    line = path and _interpreter_line(path)
    if not line:
        return None
    if line.endswith("\r"):
        return f"{program} has Windows line endings in its #! line: convert them, or {_other_way(program)}"
    interpreter, *rest = line.split() or [line]
    if (
        os.path.basename(interpreter) == "env"
        and os.path.exists(interpreter)
        and rest[:1]
        and rest[0][0] != "-"
    ):
        interpreter = rest[0]
    if shutil.which(interpreter, path=search_path):
        return None
    return f"the #! line of {program} names {interpreter}, which was not found: correct it, or {_other_way(program)}"


def why_not_started(program: str, search_path: str, number: int) -> str:
    """Explain the error of this `number` that starting a program gave."""
    if reason := bad_interpreter(program, search_path):
        return reason
    if number == errno.ENOEXEC:
        return f"{program} has no #! line, and is no program for this machine: {_other_way(program)}"
    if number not in (errno.ENOENT, errno.EACCES, errno.ENOTDIR) or shutil.which(program, path=search_path):
        return f"{program} could not be started: {os.strerror(number)}"
    if os.path.isdir(program):
        return f"{program} is a folder, not a program"
    if os.path.isfile(program) and os.access(program, os.X_OK) and not program.endswith(".py"):
        return f"{program} is not on the PATH: write `./{program}`"
    if os.path.isfile(program) and "/" not in program:
        return f"{program} is not a program on the PATH: {_other_way(program)}"
    if path := shutil.which(program, os.F_OK, search_path):
        return f"{program} is not executable: {_other_way(program)}, or run `chmod +x {shlex.quote(path)}`"
    if variable := re.match(r"([A-Za-z_]\w*)=", program):
        return f"the command starts with a variable, and no shell runs it: write env.{variable[1]}=VALUE before the --"
    if " " in program:
        return f'the program "{program}" was not found: no shell runs the command, so write it without the quotes'
    if "/" in program:
        return f"the program {program} does not exist (the command runs in {os.getcwd()})"
    if program == "python" and shutil.which("python3", path=search_path):
        return "the program python is not on the PATH: write `python3`"
    return f'the program "{program}" is not on the PATH: install it, or write its whole path'
