"""A whole task as code that needs no bitsweep: its own source, and small stand-ins for what that imports."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bitsweep import axes
from bitsweep.core import trees
from bitsweep.probe.explain import calls
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.jobs import Job
from bitsweep.workload import SIZE


class _Framework(NamedTuple):
    imports: str
    # Expressions of `x`: from a NumPy array, and back.
    upload: str
    download: str
    # The body of the stand-in for `case`, less what every framework has.
    members: str
    # What makes a slice dense.
    copy: str = ".copy()"


FRAMEWORKS = {
    "numpy": _Framework("", "x", "np.asarray(x)", "xp = np", '.copy("K")'),
    "torch": _Framework(
        "import torch",
        "torch.as_tensor(x).to(case.device)",
        "torch.as_tensor(x).detach().cpu().double().numpy()",
        """xp = torch
def place(x):
    narrow = isinstance(x, torch.nn.Module) or (x := torch.as_tensor(x)).is_floating_point()
    return x.to(case.device, getattr(torch, case.dtype) if narrow else None)
init = place""",
        ".clone()",
    ),
    "cupy": _Framework(
        "import cupy",
        "cupy.asarray(x)",
        "cupy.asnumpy(x)",
        """xp, preamble, build_options = cupy, {preamble!r}, {options!r}
def kernel(source, name):
    return cupy.RawKernel(source, name, options=tuple(case.build_options))""",
        '.copy("K")',
    ),
    "opencl": _Framework(
        "import pyopencl as cl\nimport pyopencl.array",
        "cl.array.to_device(case.queue, x)",
        "x.get()",
        """[platform] = [p for p in cl.get_platforms() if p.name == {driver!r}][:1]
queue = cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.{kind})[:1]))
xp, preamble, build_options = cl.array, {preamble!r}, {options!r}
def kernel(source, name):
    return cl.Kernel(cl.Program(case.queue.context, case.preamble + source).build(case.build_options), name)""",
    ),
    "vulkan": _Framework(
        "import slangpy",
        "slangpy.Tensor.from_numpy(case.queue, x)",
        "x.to_numpy()",
        """[adapter] = [a for a in slangpy.Device.enumerate_adapters(slangpy.DeviceType.vulkan) if a.name == {driver!r}][:1]
queue = slangpy.Device(
    slangpy.DeviceType.vulkan, adapter_luid=adapter.luid, compiler_options=dict(include_paths=[slangpy.SHADER_PATH])
)
def kernel(source, name):
    module = case.queue.load_module_from_source(name, source)
    return case.queue.create_compute_kernel(case.queue.link_program([module], [module.entry_point(name)]))""",
    ),
}
_PLACE = """def place(x):
    x = x.astype(case.dtype) if x.dtype.kind == "f" else x
    return {upload}"""
_MEMBERS = {
    "randn": "def randn(*shape):\n    return case.place(case.rng.standard_normal(shape))",
    "rand": "def rand(*shape):\n    return case.place(case.rng.random(shape))",
    "once": "def once(load):\n    return load()",
}
_STAND_INS = {
    "Workload": "def Workload(fn, *args, **options):\n    return fn, args",
    "Steps": "def Steps(step, state):\n    return step, state",
    "SIZE": "SIZE = None",
    "Unsupported": "Unsupported = RuntimeError",
}


class _Bare(ast.NodeTransformer):
    """Drops annotations, references, and imports of bitsweep and typing."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        return None if (node.module or "").partition(".")[0] in ("bitsweep", "__future__") else node

    def visit_Import(self, node: ast.Import) -> Any:
        return None if any(alias.name.partition(".")[0] == "bitsweep" for alias in node.names) else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        ours = isinstance(node.value, ast.Name) and node.value.id == "bitsweep"
        return ast.Name(node.attr, node.ctx) if ours else self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> Any:
        return None if node.arg == "reference" else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)


def _source(job: Job, root: str) -> tuple[str, set[str]]:
    """The task's file, and the names and attributes that it uses."""
    if job.task.path is None:
        raise ValueError("the task is in an installed module")
    tree = _Bare().visit(ast.parse(Path(root, job.task.path).read_bytes()))
    used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(tree)}

    def idle(node: ast.stmt) -> bool:
        unused = isinstance(node, ast.ImportFrom) and not {a.asname or a.name for a in node.names} & {
            *used,
            "*",
        }
        runs_as_script = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        return (
            unused or runs_as_script or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        )

    tree.body = [node for node in tree.body if not idle(node)]
    imported = {getattr(node, "module", None) or getattr(node, "name", "") for node in ast.walk(tree)}
    beside = {path.partition("/")[0].removesuffix(".py") for path in job.task.files if path != job.task.path}
    neighbours = any(name.partition(".")[0] in beside for name in imported)
    return f"sys.path.insert(0, {job.task.root!r})\n" * neighbours + ast.unparse(tree), used


def _case(job: Job, trial: Trial, used: set[str], largest: int) -> str:
    backend: Any = trial.backend
    framework = FRAMEWORKS[backend.name]
    if backend.name == "vulkan" and False in (job.settings.get("fma"), job.settings.get("fast_math")):
        raise ValueError("bitsweep edits the shader for these settings")
    compiles = hasattr(backend, "pragmas")
    members = [
        f"framework, device, dtype, max_size = {backend.name!r}, {backend.device!r}, {backend.dtype!r}, {largest}",
        framework.members.format(
            preamble=compiles and backend.pragmas(),
            options=compiles and backend.options(),
            driver=hasattr(backend, "driver") and backend.driver(),
            kind=backend.device.upper(),
        ),
        *([] if "def place" in framework.members else [_PLACE.format(upload=framework.upload)]),
        *(text for name, text in _MEMBERS.items() if name in used),
    ]
    return "class case:\n" + textwrap.indent("\n".join(members), "    ")


def _argument(trial: Trial, name: str, value: Any, dim: Any) -> str:
    """The expression for an argument at `size`."""
    if value is SIZE:
        return "size"
    if trial.backend.holds_values(value):
        name = name if trial.backend.is_array(value) else f"case.place({name})"
        if dim is None:
            return name
        return f"{name}[{':, ' * (dim % len(value.shape))}:size]{FRAMEWORKS[trial.backend.name].copy}"
    if isinstance(value, Mapping):
        dims = dim if isinstance(dim, Mapping) else dict.fromkeys(value, dim)
        entries = (
            f"{key!r}: {_argument(trial, f'{name}[{key!r}]', x, dims[key])}" for key, x in value.items()
        )
        return f"{{{', '.join(entries)}}}"
    return f"{name}[:size]" if dim is not None and isinstance(value, list) else name


def _field(output: Any, field: str) -> str:
    """The expression for one field of `output`."""
    expression = "output"
    for part in field.removeprefix("output").strip(".").split(".") if trees.children(output) else ():
        key: Any = int(part) if part.isdigit() else part
        indexed = isinstance(output, Mapping) or isinstance(key, int)
        output, expression = (
            (output[key], f"{expression}[{key!r}]")
            if indexed
            else (getattr(output, key), f"{expression}.{key}")
        )
    return expression


def blocks(job: Job, trial: Trial, root: str, size: int, field: str, rows: int | None) -> tuple[str, ...]:
    """Code that defines `compute(seed, size)` up to `size`, which returns the first `rows` of a field."""
    if job.settings.keys() & {"layout", "offset"}:
        raise ValueError("bitsweep arranges the arguments for these settings")
    source, used = _source(job, root)
    workload = trial.workload
    keywords = [
        f"{name.partition('.')[2]}={v!r}"
        for name, v in job.settings.items()
        if name.startswith(axes.KEYWORDS)
    ]
    lines = [
        "case.seed, case.rng = seed, np.random.default_rng(seed)",
        *(["torch.manual_seed(seed)"] if trial.backend.name == "torch" else []),
        f"fn, {'output' if trial.iterates else 'args'} = {job.task.function}({', '.join(['case', *keywords])})",
    ]
    if trial.iterates:
        lines += ["for _ in range(size):", "    output = fn(output)"]
    else:
        given = zip(workload.args, workload.in_dims, strict=True)
        called = "case.place(fn)" if trial.backend.is_module(workload.fn) else "fn"
        lines.append(
            f"output = {called}({', '.join(_argument(trial, f'args[{k}]', *x) for k, x in enumerate(given))})"
        )
    lines.append(f"x = {_field(workload.fn(*calls.arguments(trial, size)), field)}")
    dim, compare = trial.reader.rule(field)
    cut = f".take(range({rows}), {dim})" if rows and compare == "rows" else ""
    lines.append(f"return {FRAMEWORKS[trial.backend.name].download}{cut}.astype(float)")
    return (
        source,
        "\n".join(text for name, text in _STAND_INS.items() if name in used),
        _case(job, trial, used, size),
        "\n    ".join(["def compute(seed, size):", *lines]),
    )
