"""Running a command again to look at one step, and checking that looking has left its bits as they were."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from bitsweep.axes import snippets
from bitsweep.probe.command import process
from bitsweep.probe.command.leavings import Run
from bitsweep.probe.command.runs import Launcher
from bitsweep.protocol import replays
from bitsweep.protocol.commands import Look, Looked, LookRequest, Replayed
from bitsweep.protocol.explaining import ScriptParts
from bitsweep.protocol.reasons import Reason, because


def take(request: LookRequest, launcher: Launcher) -> Looked:
    look = request.look
    if look.nudge:
        return Looked(processes=tuple(launcher.run(request.steps_by, look.step, look).insides))
    if not (look.trace or look.replay):
        return _checked(request, launcher.run(request.steps_by, look.step, look))
    try:
        run = launcher.run(request.steps_by, look.step, look)
    except process.CommandFailed as error:
        return _without_operators(request, launcher, because("tracing_raised", error=str(error)))
    looked = _checked(request, run)
    if looked.broke_at:
        return _without_operators(request, launcher, because("tracing_disturbs"))
    if replayed := next((inside.replayed for inside in looked.processes if inside.replayed), None):
        script = _script(launcher, run, replayed)
        return (
            replace(looked, no_script=script)
            if isinstance(script, Reason)
            else replace(looked, script=script)
        )
    return looked


def _checked(request: LookRequest, run: Run) -> Looked:
    broke_at = run.first_unlike(request.digests)
    if any(name not in run.entries or run.entries[name].digest != own for name, own in request.files.items()):
        broke_at = broke_at or max(len(request.digests), 1)
    return Looked(processes=tuple(run.insides), broke_at=broke_at)


def _without_operators(request: LookRequest, launcher: Launcher, reason: Reason) -> Looked:
    step = request.look.step
    looked = _checked(request, launcher.run(request.steps_by, step, Look(step=step)))
    return replace(looked, processes=tuple(replace(inside, no_trace=reason) for inside in looked.processes))


def _script(launcher: Launcher, run: Run, replayed: Replayed) -> ScriptParts | Reason:
    """Write one side of a standalone script, if that gives the operator's bits in a process of its own."""
    if replayed.call is None:
        return replayed.no_call or because("not_one_operator")
    report = next(iter(run.stepping or run.reports))
    settings = launcher.job.settings.changed({"framework": "torch"})
    settings = settings.changed(
        {name: report.effective[name] for name in report.overridden if name in report.effective}
    )
    is_own_python = replayed.python == sys.executable and "python" not in settings
    parts = ScriptParts(
        environment=snippets.environment(settings),
        python=None if is_own_python else replayed.python,
        imports=snippets.imports("torch"),
        setup="\n".join(snippets.statements(settings)),
        blocks=(),
    )
    variables = {name: text for name, text in (os.environ | parts.environment).items() if text is not None}
    with launcher.scratch() as folder:
        path = Path(folder, "replay.py")
        path.write_text(
            "\n".join(["import hashlib", parts.imports, parts.setup, replays.ending(replayed.call)]), "utf-8"
        )
        ended = process.run([replayed.python, str(path)], variables, launcher.patience())
    return parts if ended.status == 0 and replayed.printed in ended.output else because("script_differs")
