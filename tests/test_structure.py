"""Rules of the design that neither ruff nor import-linter can hold."""

import ast
import re
import subprocess
import sys

import pytest

from bitsweep.axes import catalog
from bitsweep.core import bundled

MODULES = {
    path.relative_to(bundled.PACKAGE): ast.parse(path.read_bytes()) for path in bundled.PACKAGE.rglob("*.py")
}
PRIVATE_USE = re.compile(r"^(ray|hydra|omegaconf|mlflow|torch|numpy|np)(\.\w+)*\._(?!_)")


def test_no_frameworks_name_is_tested_outside_its_folder():
    names = set(catalog.frameworks())
    tested = {
        (str(path), part.value)
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, (ast.Compare, ast.MatchValue))
        for part in ast.walk(node)
        if isinstance(part, ast.Constant)
        and part.value in names
        and path.parts[:2] != ("frameworks", part.value)
    }
    assert tested == set()


def dotted_names(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [ast.unparse(node)] if isinstance(node, ast.Attribute) else []


def test_private_names_of_libraries_are_used_only_in_the_modules_for_that():
    users = {
        path.name
        for path, tree in MODULES.items()
        if any(PRIVATE_USE.search(name) for node in ast.walk(tree) for name in dotted_names(node))
    }
    assert users
    assert all(name.endswith("internals.py") for name in users), users


def test_a_probe_can_read_every_declaration_before_it_loads_numpy():
    script = (
        "import sys; from bitsweep.probe import launch, serve; from bitsweep.axes import catalog; catalog.axes(); "
        "print(*{name.partition('.')[0] for name in sys.modules if name[0] != '_'} - sys.stdlib_module_names)"
    )
    command = [sys.executable, "-S", "-c", script]
    assert subprocess.check_output(command, cwd=bundled.PACKAGE.parent, text=True) == "bitsweep\n"


CARELESS_PASS = """
from bitsweep.core.errors import unhandled
from bitsweep.protocol.explaining import TraceRequest
from bitsweep.protocol.measuring import MeasureRequest
from bitsweep.protocol.outcomes import Failed, Ok, Unsupported
from bitsweep.sweep.engine import Sweep

def careless(sweep: Sweep) -> None:
    for _, outcome in sweep.ask("", {0: MeasureRequest(series="")}):
        print(outcome.reply)  # wrong: there may be none
        match outcome:
            case Ok(observation):
                print(observation.series.verdict)
                print(observation.series.status == "fine")  # wrong: no such status
            case Failed() | Unsupported():
                print(outcome.reason)
            case _:
                raise unhandled(outcome)  # wrong: it may be lost
    for _, traced in sweep.ask("", {0: TraceRequest(series="", sizes=(1,))}):
        if isinstance(traced, Ok):
            print(traced.reply.series)  # wrong: another request's reply
"""


@pytest.mark.slow
def test_mypy_catches_a_reply_that_is_not_handled(tmp_path):
    (tmp_path / "careless.py").write_text(CARELESS_PASS)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "careless.py"]
    checked = subprocess.run(command, cwd=bundled.PACKAGE.parents[1], capture_output=True, text=True)
    wrong = {number for number, line in enumerate(CARELESS_PASS.splitlines(), 1) if "# wrong" in line}
    assert {int(line) for line in re.findall(r"careless.py:(\d+): error", checked.stdout)} == wrong
