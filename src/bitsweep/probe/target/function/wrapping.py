"""The wrappers of `bitsweep.remedies` that suit a function, and putting one on its trials."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from bitsweep import remedies
from bitsweep.method.fields import Fields
from bitsweep.probe.target.function import layer_lists, tokenizers
from bitsweep.probe.target.function.calls import Call
from bitsweep.probe.target.trial import Trial
from bitsweep.probe.target.turns import are_heavy
from bitsweep.protocol.fixing import Symptoms, Wrapper

_ROWS = 16
_TEXT_MULTIPLE = 8


class FunctionWrapping:
    def __init__(self, call: Call, in_dims: Sequence[Any], needs_autograd: bool) -> None:
        self._call, self._in_dims, self._needs_autograd = call, in_dims, needs_autograd

    def candidates(self, symptoms: Symptoms, trials: Sequence[Trial]) -> list[list[Wrapper]]:
        """Within each kind, a wrapper around the blamed layers comes before one around the whole function."""
        output = self._call.run(symptoms.sizes[-1][1])
        compared = {field.compare for field in output.values()}
        # The model as a whole is the function's to wrap.
        layers = () if "" in symptoms.layers else symptoms.layers
        kinds = []
        if "settings" not in compared and self._call.arguments.follow_size and symptoms.thresholds:
            kinds.append(_paddings(symptoms))
        if compared == {"rows"}:
            kinds += [[Wrapper("tile", {"rows": _ROWS})], [Wrapper("row_by_row")]]
        dimensions = self._dimensions(output) if kinds else {}
        # A layer's rows are known to be its first dimension only if the model's are.
        by_rows = layers if compared == {"rows"} and "out_dims" not in dimensions else ()
        candidates = [
            [
                *(replace(wrapper, layers=by_rows) for wrapper in kind if by_rows),
                *(replace(wrapper, dimensions=dimensions) for wrapper in kind),
            ]
            for kind in kinds
        ]
        if symptoms.thresholds and (length := _text_length(symptoms, trials)):
            # A product's bits often depend on its number of rows, so the batch's size may have to be fixed too.
            tiles = Wrapper("tile", {"rows": min(symptoms.sizes[-1][1], _ROWS)}, (), dimensions, length)
            candidates.insert(0, [Wrapper(None, text_length=length), *[tiles] * (compared == {"rows"})])
        backend = self._call.backend
        # Compiled code keeps its types.
        if backend.dtype != "float64" and not backend.runner.is_compiled:
            choices = dict.fromkeys((layers, ()))
            candidates.append(
                [Wrapper("widen", layers=each, copy_weights=self._may_copy(each)) for each in choices]
            )
        return candidates

    def _may_copy(self, layers: tuple[str, ...]) -> bool:
        """Tell whether float64 copies of the weights that `widen` would wrap are small, or cannot be done without."""
        modules = self._call.backend.modules
        wrapped = [getattr(*place) for place in self._places(Wrapper("widen", layers=layers))]
        weights = (x for each in wrapped if modules and modules.owns(each) for x in modules.parameters(each))
        return self._needs_autograd or not are_heavy(weights)

    def _dimensions(self, output: Fields) -> dict[str, Any]:
        """Work out `in_dims` and `out_dims` for the whole function, less those that are the default."""
        given = self._in_dims
        by_field = {
            name: self._call.reader.rule(name)[0] if field.compare == "rows" else None
            for name, field in output.items()
        }
        dims = set(by_field.values())
        parts = (name.removeprefix("output.").partition(".")[0] for name in by_field)
        by_key = {
            int(part) if part.isdigit() else part: dim
            for part, dim in zip(parts, by_field.values(), strict=True)
        }
        by_position, by_name = self._call.arguments.split(given)
        by_argument = dict(enumerate(by_position)) | by_name if by_name else given
        both = {
            "in_dims": given[0] if all(dim == given[0] for dim in given) else by_argument,
            "out_dims": dims.pop() if len(dims) == 1 else by_key,
        }
        return {name: value for name, value in both.items() if value != 0}

    def code(self, wrapper: Wrapper) -> str:
        def wrapped(target: str) -> str:
            options = (f"{name}={value!r}" for name, value in _options(wrapper).items())
            return f"remedies.{wrapper.function}({', '.join([target, *options])})"

        layers = wrapper.layers
        padding = [tokenizers.line(wrapper.text_length)] if wrapper.text_length else []
        if wrapper.function is None:
            return "\n".join(padding)
        if not layers:
            target = "model" if self._call.backend.is_module(self._call.fn) else "fn"
            lines = [f"{target} = {wrapped(target)}"]
        elif len(layers) == 1 and all(part.isidentifier() for part in layers[0].split(".")):
            lines = [f"model.{layers[0]} = {wrapped(f'model.{layers[0]}')}"]
        elif len(layers) == 1:
            path = json.dumps(layers[0])
            lines = [f"model.set_submodule({path}, {wrapped(f'model.get_submodule({path})')})"]
        else:
            lines = [
                f"for name in {layer_lists.source(layers)}:",
                f"    model.set_submodule(name, {wrapped('model.get_submodule(name)')})",
            ]
        return "\n".join([*padding, "from bitsweep import remedies", *lines])

    @contextmanager
    def applied(self, wrapper: Wrapper, trials: Sequence[Trial]) -> Iterator[None]:
        # A layer of a model that the trials share is wrapped once.
        places = {
            (id(owner), attribute): (trial.wrapping._call, owner, attribute)
            for trial in trials
            if isinstance(trial.wrapping, FunctionWrapping)
            for owner, attribute in trial.wrapping._places(wrapper)
        }
        with ExitStack() as stack:
            if wrapper.text_length:
                stack.enter_context(tokenizers.padding_to(wrapper.text_length))
            for call, owner, attribute in places.values() if wrapper.function else ():
                call.take_turn()  # A remedy may copy weights, which must be on their device.
                original = getattr(owner, attribute)
                setattr(
                    owner, attribute, getattr(remedies, str(wrapper.function))(original, **_options(wrapper))
                )
                stack.callback(setattr, owner, attribute, original)
            yield

    def _places(self, wrapper: Wrapper) -> Iterator[tuple[Any, str]]:
        """Yield each (object, attribute) that holds something to wrap."""
        if not wrapper.layers:
            yield self._call, "fn"
        for state in self._call.modules:
            layers = state.layers()
            for parent, _, child in (path.rpartition(".") for path in wrapper.layers if path in layers):
                yield layers[parent], child


def _options(wrapper: Wrapper) -> dict[str, Any]:
    return wrapper.counts | wrapper.dimensions | ({} if wrapper.copy_weights else {"copy_weights": False})


def _text_length(symptoms: Symptoms, trials: Sequence[Trial]) -> int | None:
    """Choose a length that every text fits in, if a tokenizer pads them."""
    longest = max(
        (length for trial in trials for _, length in trial.batches(symptoms.sizes[-1][1])), default=0
    )
    return -(-longest // _TEXT_MULTIPLE) * _TEXT_MULTIPLE or None


def _paddings(symptoms: Symptoms) -> list[Wrapper]:
    """Pad past the last threshold, if they end; and to a multiple of their period."""
    last = symptoms.thresholds[-1][1]
    thresholds_end = last < symptoms.sizes[-1][1] and not symptoms.period
    multiples = sorted({symptoms.period or _ROWS, _ROWS} - {1})
    return [
        *([Wrapper("pad", {"minimum": last})] if thresholds_end else []),
        *(Wrapper("pad", {"multiple": multiple}) for multiple in multiples),
    ]
