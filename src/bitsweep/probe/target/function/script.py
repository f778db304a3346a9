"""A whole task as code that needs no bitsweep, and its call as a subject for `explain`."""

from __future__ import annotations

import ast
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bitsweep.axes import catalog, snippets
from bitsweep.probe.backend.operation import Operation
from bitsweep.probe.backend.tracing import Subject
from bitsweep.probe.target.function import source
from bitsweep.probe.target.function.calls import Call
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.reasons import NoFinding, because
from bitsweep.protocol.settings import with_paths
from bitsweep.workload import SIZE, Workload


class FunctionReplaying:
    def __init__(self, call: Call, workload: Workload, root: str) -> None:
        """`root` is where this probe has the task's files."""
        self._call, self._workload, self._root = call, workload, root
        self._backend = call.backend

    def subject(self, size: int, field: str) -> Subject:
        call = self._call
        operation = Operation(
            self._backend,
            lambda *values: call.invoke(size, values),
            call.own_arguments(size),
            lambda result: call.read(result, size)[field].data,
        )
        return Subject(operation, lambda: self._backend.find_kernel(operation.call))

    def script(self, task: TaskRef, size: int, field: str, rows: int | None) -> tuple[str, ...]:
        stand_in = catalog.frameworks()[self._backend.name].stand_in
        if stand_in is None:
            raise NoFinding(because("no_stand_in", framework=self._backend.name))
        if task.path is None:
            raise NoFinding(because("installed_module"))
        if unscriptable := snippets.unscriptable(self._backend.settings):
            raise NoFinding(because("setting_has_no_line", setting=unscriptable))
        own = source.TaskSource(Path(self._root, task.path))
        if lacking := own.lacking_in(task.function):
            raise NoFinding(because("uses_bitsweep", name=lacking))
        beside = {path.partition("/")[0].removesuffix(".py") for path in task.files if path != task.path}
        has_neighbours = any(name.partition(".")[0] in beside for name in own.imported)
        compute = self._compute(task, size, field, rows)
        used = own.used | source.used_names(ast.parse(compute))
        facts = self._backend.script_facts() | {"max_size": size}
        case = f"stand_in = {source.CASE_CLASS}({', '.join(f'{name}={value!r}' for name, value in facts.items())})"
        return (
            f"sys.path.insert(0, {task.root!r})\n" * has_neighbours + own.text,
            source.case_class(pkgutil.resolve_name(stand_in), used),
            case,
            compute,
        )

    def _compute(self, task: TaskRef, size: int, field: str, rows: int | None) -> str:
        call, workload, settings = self._call, self._workload, self._backend.settings
        keywords = with_paths(settings.keywords, task.keyword_files)
        given = ["stand_in", *(f"{name}={value!r}" for name, value in keywords.items())]
        lines = [
            "stand_in.begin(seed)",
            f"fn, {'output' if call.iterates else 'args'} = {task.function}({', '.join(given)})",
            *(["fn = stand_in.place(fn)"] if self._backend.is_module(workload.fn) else []),
            *snippets.wrapper_lines(settings),
        ]
        if call.iterates:
            lines += ["for _ in range(size):", "    output = fn(output)"]
        else:
            arguments = enumerate(
                zip((*workload.args, *workload.kwargs.values()), workload.in_dims, strict=True)
            )
            sliced, named = call.arguments.split(
                [self._argument(f"args[{k}]", x, dim) for k, (x, dim) in arguments]
            )
            by_name = (
                f"{name}={x}" if name.isidentifier() else f"**{{{name!r}: {x}}}" for name, x in named.items()
            )
            lines.append(f"output = fn({', '.join([*sliced, *by_name])})")
        dim, compare = call.reader.rule(field)
        cut = f".take(range({rows}), {dim})" if rows and compare == "rows" else ""
        values = call.reader.expression(call.prepared(size)(), field)
        lines.append(f"return stand_in.to_numpy({values}){cut}.astype(float)")
        return "\n    ".join(["def compute(seed, size):", *lines])

    def _argument(self, name: str, value: Any, dim: Any) -> str:
        """Write the expression for an argument at `size`."""
        if value is SIZE:
            return "size"
        if self._backend.holds_values(value):
            name = name if self._backend.is_array(value) else f"stand_in.place({name})"
            return name if dim is None else f"stand_in.dense({name}[{':, ' * (dim % len(value.shape))}:size])"
        if isinstance(value, Mapping):
            dims = dim if isinstance(dim, Mapping) else dict.fromkeys(value, dim)
            entries = (
                f"{key!r}: {self._argument(f'{name}[{key!r}]', x, dims[key])}" for key, x in value.items()
            )
            return f"{{{', '.join(entries)}}}"
        return f"{name}[:size]" if dim is not None and isinstance(value, list) else name
