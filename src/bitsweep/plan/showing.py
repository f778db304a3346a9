"""What `--cfg` shows: the composed config, written so that its job's part runs again as a sweep file."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bitsweep.core import bundled
from bitsweep.core.errors import UserError, suggest
from bitsweep.core.redaction import redactor
from bitsweep.plan import documents, prompts, saving
from bitsweep.plan.compose import Composition
from bitsweep.plan.locating import Flags
from bitsweep.plan.spec import FOLDERS

# A URL's password that is an interpolation, and so no secret.
_INTERPOLATED_PASSWORD = re.compile(r"(:\$\{[\w.:]+\}@)")


def select(arguments: Sequence[str], flags: Flags, part: str, package: str | None, resolve: bool) -> Any:
    """Give the `part` of the config that is "job", "hydra" or "all", or what is under the key `package` in it."""
    composed = Composition(arguments, flags)
    keys = [key for key in composed.root if part == "all" or (key == "hydra") == (part == "hydra")]
    shown: Any = composed.resolved(keys) if resolve else {key: composed.root[key] for key in keys}
    if part != "hydra" and composed.path and _names_neighbours(composed.path, shown):
        earlier = shown.get(FOLDERS)
        shown[FOLDERS] = [
            *(earlier if isinstance(earlier, list) else ()),
            str(composed.path.parent.absolute()),
        ]
    shown = _hidden(shown, redactor())
    for name in package.split(".") if package else ():
        known = shown if isinstance(shown, dict) else {}
        if name not in known:
            raise UserError(f'--package {package}: --cfg {part} has no key "{name}"; {suggest(name, known)}')
        shown = shown[name]
    return shown


def document(shown: Any) -> Any:
    """Return what `--cfg --json` prints."""
    return documents.with_types(shown, is_typed=True)


def text(shown: Any, package: str | None, is_resolved: bool) -> str:
    if not isinstance(shown, (dict, list)):
        return shown if isinstance(shown, str) else json.dumps(shown)
    header = f"# @package {package}\n" if package else ""
    return header + saving.dump(shown, is_resolved).rstrip("\n")


def _names_neighbours(sweep: Path, job: dict[str, Any]) -> bool:
    """Tell whether relative paths may mean files beside the sweep's, which a copy elsewhere would not find."""
    if sweep.parent == bundled.folder("sweeps"):
        return isinstance(job.get("params"), dict) and prompts.KEYWORD in job["params"]
    return sweep.parent.resolve() != Path.cwd()


def _hidden(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _hidden(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, redact) for item in value]
    if not isinstance(value, str):
        return value
    hidden = "".join(map(redact, _INTERPOLATED_PASSWORD.split(value)))
    return value if hidden == value else hidden
