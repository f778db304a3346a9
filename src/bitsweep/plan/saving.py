"""Writing a checked config as the config.yaml of its sweep, which gives the same plan when it is run."""

from __future__ import annotations

import contextlib
from typing import Any

import yaml

from bitsweep.core.redaction import redact
from bitsweep.plan import documents, interpolation
from bitsweep.plan.spec import FOLDERS, Spec
from bitsweep.protocol.settings import HARDWARE

_MOST_LISTED = 1_000


class _Text(str):
    """Text that only double quotes keep as it is."""


def _written(value: Any, is_key: bool = False) -> Any:
    if isinstance(value, dict):
        return {_written(key, is_key=True): _written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_written(item) for item in value]
    if not isinstance(value, str):
        return value
    text = value if is_key else interpolation.escape(value)
    return text if text.isprintable() and documents.number(text) is None else _Text(text)


def _dump(config: dict[str, Any], base: Any) -> str:
    dumper: Any = type("Dumper", (base,), {})
    dumper.add_representer(
        _Text, lambda dumping, text: dumping.represent_scalar("tag:yaml.org,2002:str", str(text), style='"')
    )
    written: str = yaml.dump(
        config, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120
    )
    return written


def as_yaml(checked: Spec) -> str:
    refs = [task.ref for task in checked.tasks.values()]
    sizes = [str(first) if first == last else f"{first}..{last}" for first, last in checked.sizes]
    config = {
        "task": [
            ref.name
            if ref.bundled
            else f"{f'{ref.root}/{ref.path}' if ref.path else ref.module}:{ref.function}"
            for ref in refs
        ],
        # As one value, any number of them is within the limit on values.
        "size": sizes if len(sizes) <= _MOST_LISTED else ", ".join(sizes),
        **checked.axes,
        "exclude": checked.exclude or None,
        HARDWARE: list(checked.hardware) or None,
        # Settings that hold a secret have been refused.
        **{key: redact(value) if isinstance(value, str) else value for key, value in checked.options.items()},
        FOLDERS: [str(folder) for folder in checked.folders] or None,
    }
    kept = _written({key: value for key, value in config.items() if value is not None})
    # libyaml is ten times as fast, but may be missing, and cannot write an argument that was not UTF-8.
    with contextlib.suppress(AttributeError, UnicodeError):
        return _dump(kept, yaml.CSafeDumper)
    return _dump(kept, yaml.SafeDumper)
