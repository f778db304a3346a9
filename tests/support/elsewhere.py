"""Run as `python elsewhere.py SYSTEM CODE`: makes Python look as it does on "win32" or "darwin", then runs the code.

Only bitsweep is told the other system's name. NumPy, torch and the standard library here are built for Linux, and
would fail to load what they have for it. Modules, functions and signals are taken from all alike.
"""

import ctypes
import mmap
import os
import platform
import select
import signal
import sys
import types

SYSTEM, CODE = sys.argv[1:3]
del sys.argv[1:3]

LINUX_ONLY = {
    os: "pidfd_open sched_getaffinity sched_setaffinity posix_fallocate memfd_create pipe2",
    signal: "pidfd_send_signal",
    select: "epoll",
}
POSIX_ONLY = {
    os: "fork forkpty killpg setsid getsid getpgid getuid geteuid pread pwrite statvfs sysconf mkfifo openpty "
    "set_blocking O_NONBLOCK O_DIRECTORY O_NOFOLLOW O_CLOEXEC WNOHANG",
    signal: "SIGUSR1 SIGUSR2 SIGKILL SIGHUP SIGSTOP SIGCHLD SIGPIPE SIGALRM SIGQUIT alarm pthread_sigmask",
    select: "poll",
    mmap: "MADV_DONTNEED MAP_SHARED MAP_PRIVATE PROT_READ",
}


def from_bitsweep():
    return sys._getframe(2).f_globals.get("__name__", "").startswith("bitsweep")


class System(types.ModuleType):
    def __new__(cls, *args):
        return types.ModuleType(*args)  # Python makes every module as `type(sys)(name)`.

    @property
    def platform(self):
        return SYSTEM if from_bitsweep() else "linux"

    def __reduce__(self):
        return __import__, ("sys",)


class Library(ctypes.CDLL):
    def __init__(self, name, *args, **kwargs):
        if name is None and from_bitsweep():
            raise TypeError("Windows has no library that stands for the whole process")
        super().__init__(name, *args, **kwargs)


def tell_bitsweep(name, value):
    real = getattr(platform, name)
    setattr(platform, name, lambda: value if from_bitsweep() else real())


def disguise():
    is_windows = SYSTEM == "win32"
    # These import their own Linux parts once, as they load.
    import asyncio, shutil, subprocess, tempfile, threadpoolctl  # noqa: E401, F401, I001

    if "torch" in CODE:
        import torch  # noqa: F401
    sys.__class__ = System
    tell_bitsweep("system", "Windows" if is_windows else "Darwin")
    tell_bitsweep("machine", "AMD64" if is_windows else "arm64")
    for taken in (LINUX_ONLY, POSIX_ONLY) if is_windows else (LINUX_ONLY,):
        for module, names in taken.items():
            for name in names.split():
                vars(module).pop(name, None)
    if is_windows:
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "pty", "tty"]))
        ctypes.CDLL = Library


disguise()
exec(CODE)
