"""`bitsweep list`."""

from __future__ import annotations

from bitsweep.axes import catalog
from bitsweep.cli import options
from bitsweep.core import bundled
from bitsweep.protocol.settings import HARDWARE, PARAM, VARIABLE, VARIANT
from bitsweep.publish import terminal

_OTHER_AXES = {
    "size": "8, 1..64 or a list of them; batch_size is another spelling",
    f"{VARIABLE}NAME": "an environment variable, exactly as typed; null is unset",
    f"{PARAM}NAME": "a keyword of the task that changes the problem",
    f"{VARIANT}NAME": "a keyword of the task that should not change the result",
    HARDWARE: "the hardware classes to run on; all that can by default",
}


def command(as_json: options.Json = False, verbose: options.Verbose = False) -> None:
    """List the bundled sweeps, tasks and axes."""
    from bitsweep.plan import documents, tasks

    sweeps = {
        name: documents.read(path).values.get("question", "")
        for name, path in bundled.files("sweeps", ".yaml").items()
    }
    bundled_tasks = tasks.bundled_tasks()
    sections = {
        "sweeps": sweeps,
        "tasks": {name: task.summary for name, task in bundled_tasks.items()},
        "axes": {name: axis.summary for name, axis in catalog.axes().items()} | _OTHER_AXES,
    }
    if as_json:
        listed = {
            title: [{"name": name, "summary": text} for name, text in rows.items()]
            for title, rows in sections.items()
        }
        for entry in listed["tasks"]:
            entry["keywords"] = list(bundled_tasks[entry["name"]].keywords or ())
        options.print_json(listed)
        return
    for name, task in bundled_tasks.items():
        if task.keywords:
            sections["tasks"][name] += f" ({', '.join(task.keywords)})"
    width = max(len(name) for rows in sections.values() for name in rows)
    blocks = [
        "\n".join([title.capitalize(), *(f"  {name:{width}}  {text}" for name, text in rows.items())])
        for title, rows in sections.items()
    ]
    terminal.say("\n\n".join(blocks))
