"""Writing a checked config as the config.yaml of its sweep, which gives the same plan when it is run."""

from __future__ import annotations

import contextlib
from typing import Any

import yaml

from bitsweep.core.redaction import redact
from bitsweep.plan import commands, documents, interpolation
from bitsweep.plan.spec import FOLDERS, Spec
from bitsweep.protocol.settings import HARDWARE

_MOST_LISTED = 1_000


class _Text(str):
    """Text that only double quotes keep as it is."""


def _written(value: Any, escapes: bool) -> Any:
    if isinstance(value, dict):
        return {_written(key, escapes=False): _written(item, escapes) for key, item in value.items()}
    if isinstance(value, list):
        return [_written(item, escapes) for item in value]
    if not isinstance(value, str) or isinstance(value, documents.Unquoted):
        return value
    text = interpolation.escape(value) if escapes else value
    return text if text.isprintable() and documents.number(text) is None else _Text(text)


def dump(config: Any, is_resolved: bool) -> str:
    """Write YAML that reads back as `config`. Once that is resolved, a `${` in it is only text."""
    written = _written(config, escapes=is_resolved)
    # libyaml is ten times as fast, but may be missing, and cannot write an argument that was not UTF-8.
    with contextlib.suppress(AttributeError, UnicodeError):
        return _dump(written, yaml.CSafeDumper)
    return _dump(written, yaml.SafeDumper)


def _dump(config: Any, base: Any) -> str:
    dumper: Any = type("Dumper", (base,), {})
    dumper.add_representer(
        _Text, lambda dumping, text: dumping.represent_scalar("tag:yaml.org,2002:str", str(text), style='"')
    )
    dumper.add_representer(
        documents.Unquoted,
        lambda dumping, text: dumping.represent_scalar(
            dumping.resolve(yaml.ScalarNode, text, (True, False)), str(text)
        ),
    )
    dumper.add_representer(
        dict,
        lambda dumping, items: dumping.represent_mapping(
            "tag:yaml.org,2002:map", items, flow_style=False if items is config else None
        ),
    )
    written: str = yaml.dump(
        config, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120
    )
    return written


def as_yaml(checked: Spec) -> str:
    refs = [task.ref for task in checked.tasks.values()]
    sizes = [str(first) if first == last else f"{first}..{last}" for first, last in checked.sizes]
    tasks = [
        ref.name if ref.bundled else f"{f'{ref.root}/{ref.path}' if ref.path else ref.module}:{ref.function}"
        for ref in refs
    ]
    config = {
        **({commands.KEY: list(checked.command)} if checked.command else {"task": tasks}),
        # As one value, any number of them is within the limit on values.
        "size": sizes if len(sizes) <= _MOST_LISTED else ", ".join(sizes),
        **checked.axes,
        "exclude": checked.exclude or None,
        HARDWARE: list(checked.hardware) or None,
        # Settings that hold a secret have been refused.
        **{key: redact(value) if isinstance(value, str) else value for key, value in checked.options.items()},
        FOLDERS: [str(folder) for folder in checked.folders] or None,
    }
    return dump({key: value for key, value in config.items() if value is not None}, is_resolved=True)
