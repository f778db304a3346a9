"""The wrappers of `bitsweep.remedies` that suit a workload, and putting one on its trials."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bitsweep import remedies
from bitsweep.probe.target.trial import Output, Trial
from bitsweep.protocol.fixing import Request

# Frameworks whose arrays the wrappers can slice, join and cast.
_FRAMEWORKS = ("torch", "numpy", "cupy")
_ROWS = 16


@dataclass(frozen=True)
class Wrapper:
    words: str
    function: str
    options: dict[str, Any] = field(default_factory=dict)
    # Empty for the whole function.
    layers: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        if len(self.layers) > 1:
            return f"{self.words} in {len(self.layers)} layers"
        return " in ".join((self.words, *self.layers))

    def wrap(self, fn: Any) -> Any:
        return getattr(remedies, self.function)(fn, **self.options)

    def code(self, is_module: bool) -> str:
        def call(target: str) -> str:
            return f"remedies.{self.function}({', '.join([target, *(f'{k}={v!r}' for k, v in self.options.items())])})"

        if not self.layers:
            target = "model" if is_module else "fn"
            lines = [f"{target} = {call(target)}"]
        elif len(self.layers) == 1 and all(part.isidentifier() for part in self.layers[0].split(".")):
            lines = [f"model.{self.layers[0]} = {call(f'model.{self.layers[0]}')}"]
        else:
            lines = [
                f"for name in {json.dumps(self.layers)}:",
                f"    model.set_submodule(name, {call('model.get_submodule(name)')})",
            ]
        return "\n".join(["from bitsweep import remedies", *lines])

    @contextmanager
    def applied(self, trials: list[Trial]) -> Iterator[None]:
        """Trials may share a model, whose layers are then wrapped once."""
        with ExitStack() as stack:
            for owner, attribute in {(id(o), a): (o, a) for o, a in self._places(trials)}.values():
                original = getattr(owner, attribute)
                setattr(owner, attribute, self.wrap(original))
                stack.callback(setattr, owner, attribute, original)
            yield

    def _places(self, trials: list[Trial]) -> Iterator[tuple[Any, str]]:
        for trial in trials:
            if not self.layers:
                yield trial.workload, "fn"
            for state in trial.modules:
                modules = dict(state.module.named_modules())
                for parent, _, child in (layer.rpartition(".") for layer in self.layers if layer in modules):
                    yield modules[parent], child


def _dimensions(trial: Trial, output: Output) -> dict[str, Any]:
    """`in_dims` and `out_dims` for the whole function, less those that are the default."""
    given = trial.workload.in_dims
    by_field = {
        name: trial.reader.rule(name)[0] if f.compare == "rows" else None for name, f in output.items()
    }
    dims = set(by_field.values())
    parts = (name.removeprefix("output.").partition(".")[0] for name in by_field)
    by_key = {
        int(part) if part.isdigit() else part: dim for part, dim in zip(parts, by_field.values(), strict=True)
    }
    found = {
        "in_dims": given[0] if all(dim == given[0] for dim in given) else given,
        "out_dims": dims.pop() if len(dims) == 1 else by_key,
    }
    return {name: value for name, value in found.items() if value != 0}


def ladders(trial: Trial, request: Request) -> list[list[Wrapper]]:
    """One list for each kind of remedy. The first that holds makes the rest of its list needless."""
    if trial.backend.name not in _FRAMEWORKS or trial.backend.compiled:
        return []
    largest = request.sizes[-1][1]
    output = trial.run(largest)
    compared = {field.compare for field in output.values()}
    # The model as a whole is the function's to wrap.
    layers = () if "" in request.layers else request.layers
    kinds = []
    if "settings" not in compared and trial.arguments.follow_size and request.thresholds:
        last = request.thresholds[-1][1]
        pads = [Wrapper(f"pad to at least {last}", "pad", {"minimum": last})] * (
            last < largest and not request.period
        )
        for multiple in sorted({request.period or _ROWS, _ROWS} - {1}):
            pads.append(Wrapper(f"pad to a multiple of {multiple}", "pad", {"multiple": multiple}))
        kinds.append(pads)
    if compared == {"rows"}:
        kinds += [
            [Wrapper(f"tiles of {_ROWS} rows", "tile", {"rows": _ROWS})],
            [Wrapper("row by row", "row_by_row")],
        ]
    dimensions = _dimensions(trial, output) if kinds else {}
    # A layer's rows are known to be its first dimension only if the model's are.
    by_rows = layers if compared == {"rows"} and "out_dims" not in dimensions else ()
    found = [
        [
            *(replace(wrapper, layers=by_rows) for wrapper in kind if by_rows),
            *(replace(wrapper, options=wrapper.options | dimensions) for wrapper in kind),
        ]
        for kind in kinds
    ]
    if trial.backend.dtype != "float64":
        found.append([Wrapper("float64", "widen", layers=chosen) for chosen in dict.fromkeys((layers, ()))])
    return found
