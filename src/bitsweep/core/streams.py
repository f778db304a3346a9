"""Standard output and error that never raise.

A pipe into `head` closes, and a terminal goes with its connection. Neither is a reason to stop a sweep or to change
its exit status, so what nobody is left to read is dropped. That is done under the stream, where it also holds for
what Typer, Rich and Ray print.
"""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from typing import Any, TextIO

# Windows gives EINVAL for a closed pipe.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EBADF, errno.EINVAL)


class _Unfailing(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream  # It would close the file if it were collected.
        self._raw = getattr(stream.buffer, "raw", stream.buffer)
        self.name = stream.name
        # The first failure that lost what somebody wanted, such as a full disk.
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def write(self, data: Any) -> int | None:
        try:
            written: int | None = self._raw.write(data)
        except OSError as error:
            hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(self.fileno()).st_mode)
            if error.errno not in _READER_GONE and not hung_up:
                self.failure = self.failure or error
            return len(data)
        return written


def unfailing(stream: TextIO | None) -> TextIO:
    """Wrap a stream that Python opened. It has None for one that was closed from the start."""
    stream = stream or open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.flush()
    buffered = io.BufferedWriter(_Unfailing(stream))
    return io.TextIOWrapper(buffered, stream.encoding, "backslashreplace", line_buffering=True)


def protect() -> None:
    """Replace this process's standard output and error."""
    sys.stdout, sys.stderr = unfailing(sys.stdout), unfailing(sys.stderr)


def failure(stream: TextIO) -> OSError | None:
    """Flush a stream, and tell why some of it was lost, unless that is only that its reader has gone."""
    stream.flush()
    raw = getattr(getattr(stream, "buffer", None), "raw", None)
    return raw.failure if isinstance(raw, _Unfailing) else None
