"""What bitsweep 0.1.0 stored, in fixtures/format-1, and holding later results against it."""

import dataclasses
import hashlib
import json
import math
import shutil
from pathlib import Path

from support import sweeps

STORED = Path(__file__).parents[1] / "fixtures/format-1"

# The first three are sentences, which docs/results.md lets a release word anew.
WORDING = ("reason", "evidence", "summary", "details")
_HARDWARE = ("cpu", "gpu", "driver", "instructions", "python", "libraries", "environment")


def read(name):
    return json.loads((STORED / name).read_bytes())


def copy(name, into):
    """A stored sweep as `into/sweep`, with the tasks' files where a command run in `into` finds them."""
    shutil.copytree(STORED / "tasks", into, dirs_exist_ok=True)
    return shutil.copytree(STORED / name, into / "sweep")


def succeed(*arguments, cwd, env=None):
    """What a command printed, once it has exited with 0."""
    ended = sweeps.bitsweep(*arguments, cwd=cwd, env=env)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def plain(value):
    """What `bitsweep.load` gave, as results.json writes it."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def losses(then, now, but=(), path=""):
    """Each value of `then` that `now` lacks or has changed, except in the fields `but`. `now` may have more."""
    if isinstance(then, dict) and isinstance(now, dict):
        kept = [key for key in then if key not in but]
        return [f"{path}.{key} is gone" for key in kept if key not in now] + [
            loss for key in kept if key in now for loss in losses(then[key], now[key], but, f"{path}.{key}")
        ]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = enumerate(zip(then, now, strict=True))
        return [loss for place, pair in pairs for loss in losses(*pair, but, f"{path}[{place}]")]
    return [] if then == now else [f"{path} was {then!r}, and is {now!r}"]


def _identify(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def series_id(task, settings, class_id):
    """As 0.1.0 names a series."""
    return _identify([{"task": task, "settings": settings}, class_id])


def class_hash(hardware):
    """As 0.1.0 ends the id of a hardware class."""
    return _identify({name: hardware[name] for name in _HARDWARE})[:6]


def move(folder, class_id, hardware):
    """Rewrite a sweep as if 0.1.0 had run it on another class. Returns what renames the ids in other text."""
    journal = folder / "journal.jsonl"
    first, second, *rest = journal.read_text().splitlines(keepends=True)
    plan, seen = json.loads(first)["plan"], json.loads(second)["class"]
    names = {
        series_id(**point, class_id=seen["id"]): series_id(**point, class_id=class_id)
        for point in plan["points"]
    } | {seen["id"]: class_id}

    def renamed(text):
        for old, new in names.items():
            text = text.replace(old, new)
        return text

    here = seen | {"id": class_id, "hardware": {name: hardware[name] for name in _HARDWARE}}
    journal.write_text(first + json.dumps({"class": here}) + "\n" + renamed("".join(rest)))
    for name in ("results.json", "mlflow.json"):
        if (folder / name).exists():
            (folder / name).write_text(renamed((folder / name).read_text()))
    return renamed
