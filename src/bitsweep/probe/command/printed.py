"""What a command printed: keeping its end, making that readable, and finding the line that says what went wrong."""

from __future__ import annotations

import re
import signal

from bitsweep.core.redaction import redact

_LINES = 30
_WIDTH = 1000
# Linux's limit on one variable.
_LONGEST_SECRET = 2**17
# Enough for the tracebacks of many ranks, after the part that may be the rest of a secret.
_WINDOW = 4 * _LONGEST_SECRET

_ESCAPE = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\(B)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)
# tqdm draws a nested bar on a new line, and then moves back up.
_INNER_BAR = re.compile(r"\n{1,4}\r[^\n\x1b]*(\x1b\[A)+")
_TRACEBACK = "Traceback (most recent call last):"
_RANK = re.compile(r"\[rank(\d+)\]: ?")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_SOUNDS_WRONG = re.compile(r"error|exception|fatal|failed|panic|not found|no such|denied", re.IGNORECASE)

_LAUNCHER_REPORT = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError"
_LAUNCHER_LOG = re.compile(
    r"[WE]\d{4} [\d:.]+ .*torch/distributed/elastic/|\[[\d :,-]+\] torch\.distributed\.elastic"
)
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank +: (\d+).*?exitcode +: (-?\d+)", re.DOTALL)
_RANK_KILLED = re.compile(r"torchrun: rank \d+ was ended by .*")


class Tail:
    """The end of a stream of any length."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._is_cut = False

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > _WINDOW:
            del self._kept[:-_WINDOW]
            self._is_cut = True

    def text(self) -> str:
        text = redact(self._kept.decode(errors="replace"))
        if self._is_cut:  # It may begin inside a secret, whose rest nothing would recognise.
            text = text[len(redact(self._kept[:_LONGEST_SECRET].decode(errors="replace"))) :] or "…"
        # Again, since a colour code may have stood in the midst of a secret.
        text = redact(_ESCAPE.sub("", _INNER_BAR.sub("", text)))
        lines = [shown for line in text.split("\n") if (shown := _last_drawn(line))]
        lines = _without_launcher(_first_failing_rank(lines))
        return "\n".join(map(_shortened, lines[-_LINES:]))


def ended_by(number: int, where: str = "") -> str:
    """Say that a signal ended a process, and what that most likely means."""
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    hint = ", most likely for running out of memory" if number == signal.SIGKILL else ""
    return f"was ended by {name} {where}".rstrip() + hint


def _last_drawn(line: str) -> str:
    """Give what a terminal would show of a line that a progress bar drew again and again."""
    return line.rstrip().rpartition("\r")[2]


def _shortened(line: str) -> str:
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH // 2]} … {line[-_WIDTH // 2 :]}"


def _first_failing_rank(lines: list[str]) -> list[str]:
    """Keep one rank's traceback. The later ones say the same, or only that they have lost the first."""
    ranks = [rank[1] for line in lines if line.endswith(_TRACEBACK) and (rank := _RANK.search(line))]
    others = set(ranks) - set(ranks[:1])
    return [line for line in lines if not ((rank := _RANK.match(line)) and rank[1] in others)]


def _without_launcher(lines: list[str]) -> list[str]:
    """Put one line in place of torchrun's own traceback and report."""
    reports = [at for at, line in enumerate(lines) if line.startswith(_LAUNCHER_REPORT)]
    cause = reports and _ROOT_CAUSE.search("\n".join(lines[reports[-1] :]))
    starts = [at for at in range(reports[-1]) if lines[at].endswith(_TRACEBACK)] if reports else []
    if not cause or not starts:
        return lines
    rules = [at for at in range(reports[-1], len(lines)) if set(lines[at]) == {"="}]
    rank, status = cause[1], int(cause[2])
    how = ended_by(-status) if status < 0 else f"exited with status {status}"
    before = [line for line in lines[: starts[-1]] if not _LAUNCHER_LOG.match(line)]
    return [*before, f"torchrun: rank {rank} {how}", *(lines[rules[-1] + 1 :] if rules else ())]


def telling_line(output: str) -> str:
    """Pick the last exception, or else the last line that sounds like an error, or else the last line."""
    if killed := _RANK_KILLED.search(output):  # Any traceback is of a rank that had lost this one.
        return killed[0]
    lines = [line for line in output.splitlines() if line.strip()]
    exceptions, in_frames, in_ignored = [], False, False
    for line in lines:
        bare = _RANK.sub("", line, count=1)
        if bare.startswith("Exception ignored"):  # Python says so of errors while it shuts down.
            in_ignored = True
        elif bare.startswith('  File "'):
            in_frames = True
        elif in_frames and not bare.startswith(" ") and _EXCEPTION.match(bare):
            if not in_ignored:
                exceptions.append(line)
            in_frames = in_ignored = False
    own = [line for line in lines if not line.startswith("torchrun: rank ")] or lines
    wrong = [line for line in own[-5:] if _SOUNDS_WRONG.search(line)]
    return (exceptions or wrong or own or [""])[-1].strip()
