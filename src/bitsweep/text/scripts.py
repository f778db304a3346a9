"""Standalone scripts, put together from the parts that probes ran."""

from __future__ import annotations

import textwrap

from bitsweep.protocol import replays
from bitsweep.protocol.commands import Parted
from bitsweep.protocol.explaining import ScriptParts
from bitsweep.protocol.settings import HARDWARE
from bitsweep.results import Crossing, Series
from bitsweep.text import explanations, labels, phrases


def _variables(parts: ScriptParts) -> dict[str, str]:
    return {name: text for name, text in parts.environment.items() if text is not None}


def _heading(title: str, imports: str) -> str:
    text = "\n".join(textwrap.wrap(title.replace('"""', "'''").replace("\\", "/"), 100))
    return f'"""{text}\n"""\n\n{imports}'


def _title(series: Series, finding: str) -> str:
    versions = phrases.listed(f"{name} {version}" for name, version in series.libraries.items())
    return f"{series.task}: {finding}. Seen with {versions}."


def for_threshold(series: Series, parts: ScriptParts, sizes: tuple[int, int]) -> str:
    title = _title(
        series, f"the same values get other bits at {labels.at(series.label, sizes[0])} and {sizes[1]}"
    )
    variables = _variables(parts)
    start = [f"os.environ.update({variables!r})"]
    if "LD_PRELOAD" in variables:
        start = [
            f"ENVIRONMENT = {variables!r}",
            "if not ENVIRONMENT.items() <= os.environ.items():  # A library is preloaded only at start-up.",
            "    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ENVIRONMENT)",
        ]
    start += [f"os.environ.pop({name!r}, None)" for name in parts.environment if name not in variables]
    needs_sys = any("sys." in text for text in (*start, *parts.blocks))
    end = f"""a, b = compute({parts.seed}, {sizes[0]}), compute({parts.seed}, {sizes[1]})
if a.tobytes() == b.tobytes():
    print("The bits are the same.")
else:
    print(f"The bits differ in {{(a != b).sum()}} of {{a.size}} values, by up to {{abs(a - b).max():.3g}}.")"""
    heading = _heading(title, "import os" + "\nimport sys" * needs_sys)
    return _joined(heading, "\n".join(start), parts.imports, parts.setup, *parts.blocks, end)


def for_crossing(
    series: Series, crossing: Crossing, parts: tuple[ScriptParts, ScriptParts], size: int, seed: int
) -> str:
    """Write a script that runs each side in a process of its own or, across machines, prints a digest."""
    first, second = (phrases.settings({crossing.axis: value}) for value in crossing.values)
    title = _title(
        series,
        f"at {labels.at(series.label, size)}, the same values get other bits with {first} and {second}",
    )
    end = f"print(hashlib.sha256(compute({seed}, {size}).tobytes()).hexdigest()[:16])"
    return _on_both_sides(title, crossing, parts, end)


def for_operator(
    series: Series, crossing: Crossing, parts: tuple[ScriptParts, ScriptParts], parted: Parted, call: str
) -> str:
    """Write a script that runs one operator of a command, on the inputs that it had there."""
    assert parted.first
    first, second = (phrases.settings({crossing.axis: value}) for value in crossing.values)
    operator = f"{explanations.operator(parted.first.step)}, on the inputs that it had in the run,"
    return _on_both_sides(
        _title(series, f"{operator} gives other bits with {first} and {second}"),
        crossing,
        parts,
        replays.ending(call),
    )


def _on_both_sides(title: str, crossing: Crossing, parts: tuple[ScriptParts, ScriptParts], end: str) -> str:
    first, second = (phrases.settings({crossing.axis: value}) for value in crossing.values)
    a, b = parts
    if crossing.axis == HARDWARE:
        start = f"os.environ.update({_variables(a)!r})"
        heading = _heading(
            f"{title} Run it on each, and compare the digests.", "import hashlib\nimport os\nimport sys"
        )
        return _joined(heading, start, a.imports, a.setup, *a.blocks, end)
    table = "".join(
        f"    {name!r}: ({repr(side.python) if side.python else 'sys.executable'}, {side.environment!r}),\n"
        for name, side in ((first, a), (second, b))
    )
    start = f"""SIDES = {{
{table}}}
if len(sys.argv) == 1:  # Most settings are read once, so each side gets a process of its own.
    digests = []
    for side, (python, variables) in SIDES.items():
        environment = {{name: text for name, text in (os.environ | variables).items() if text is not None}}
        digests += subprocess.check_output([python, __file__, side], env=environment, text=True).split()[-1:]
        print(side, digests[-1])
    print("The bits are the same." if digests[0] == digests[1] else "The bits differ.")
    sys.exit()
SIDE = sys.argv.pop()"""

    def either(x: str, y: str) -> str:
        branches = (textwrap.indent(text or "pass", "    ") for text in (x, y))
        return x if x == y else "if SIDE == {!r}:\n{}\nelse:\n{}".format(first, *branches)

    pairs = zip((a.imports, a.setup, *a.blocks), (b.imports, b.setup, *b.blocks), strict=True)
    heading = _heading(title, "import hashlib\nimport os\nimport subprocess\nimport sys")
    return _joined(heading, start, *(either(*pair) for pair in pairs), end)


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"
