"""A shared server's password, which is the text of the file `password` in its folder."""

from __future__ import annotations

import os
import secrets
import shlex
from collections.abc import Callable
from pathlib import Path

from bitsweep.core.errors import UserError
from bitsweep.store import folders

FILE = "password"
_RANDOM = "head -c 24 /dev/urandom | base64"


def settle(folder: Path, store_existed: bool, app: str | None, tell: Callable[[str], None]) -> str | None:
    """Read the password, or make one for a new store. A store that has had none keeps none, for its clients.

    An `app`, such as MLflow's basic-auth, has accounts of its own, which use the same header. With a password,
    whatever this process writes from now on is for its user alone, or others could read the store on disk.
    """
    file = folder / FILE
    quoted = shlex.quote(str(file))
    if not os.path.lexists(file):
        if app:
            tell(f"this server has no password of bitsweep's: the app {app} decides who gets in.")
            return None
        if store_existed:
            tell(
                "WARNING: this store has no password, so whoever can reach the port, such as any user of this "
                "machine, can read and change it. To give it one, and then start the server again:\n"
                f"  chmod 700 {shlex.quote(str(folder))} && (umask 077; {_RANDOM} > {quoted})"
            )
            return None
    os.umask(0o077)
    try:
        if not os.path.lexists(file):
            folders.write_aside(file, secrets.token_hex(24) + "\n")
        password = file.read_text("utf-8").strip()
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot use the password in {file}: {error}") from None
    if not (password and password.isascii() and password.isprintable()):
        raise UserError(f"{file} must hold the server's password, as one line of ASCII")
    if file.stat().st_mode & 0o007:
        tell(f"WARNING: the password's file is open to other users: chmod 600 {quoted}")
    tell(
        f"the password is in {file}. A browser asks for it, with any name. For a client:\n"
        f"  export MLFLOW_TRACKING_TOKEN=$(cat {quoted})"
    )
    return password
