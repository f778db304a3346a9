"""The private parts of torch.compile that bitsweep uses. tests/frameworks/test_internals.py fails when one goes.

Importing dynamo takes seconds, so nothing here does. Call any but `is_forced_eager` and `inductor_option` only
once `is_loaded`.
"""

from __future__ import annotations

import copy
import cProfile
import re
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

# A guard on a tensor with a free dimension, or on an integer's type in place of its value.
_DYNAMIC_GUARD = re.compile(r"size=\[[^\]]*None|___check_type_id\(L[^\n#]*<class 'int'>")


class Compiled(NamedTuple):
    """One entry of dynamo's cache."""

    # The code that runs, and that of the function which it stands for.
    code: CodeType
    original: CodeType
    dynamic: bool
    # What compiled it, in a form that `torch.compile` takes, and its name.
    backend: Any
    backend_name: str


def is_loaded() -> bool:
    return hasattr(sys.modules.get("torch._dynamo"), "reset")


def progress() -> tuple[int, int]:
    """Count the pieces of code that have been compiled, and the attempts. It is quick."""
    return len(torch._dynamo.convert_frame.output_codes.seen), torch._dynamo.utils.counters["frames"]["total"]


def compiled_since(count: int) -> list[Compiled]:
    codes = (reference() for reference in torch._dynamo.convert_frame.output_codes.seen[count:])
    return _entries(filter(None, codes))


def _entries(codes: Iterable[CodeType]) -> list[Compiled]:
    originals = torch._dynamo.utils.orig_code_map
    return [
        Compiled(
            code,
            originals[code],
            bool(_DYNAMIC_GUARD.search(str(entry.guard_manager))),
            entry.backend,
            str(getattr(entry.backend, "compiler_name", "compiled")),
        )
        for code in codes
        if code in originals
        for entry in torch._dynamo.eval_frame._debug_get_cache_entry_list(originals[code])
        if entry.code is code
    ]


def times_at_limit() -> int:
    given_up = torch._dynamo.utils.counters["unimplemented"]
    return sum(count for reason, count in given_up.items() if "recompile limit" in reason)


class Ran(NamedTuple):
    result: Any
    compiled: list[Compiled]
    # A function that has compiled code ran as it was written.
    passed_by: bool


def watch(call: Callable[[], Any]) -> Ran:
    """Make a call under a native profiler. Dynamo would try to compile one that is written in Python."""
    profile, originals = cProfile.Profile(), torch._dynamo.utils.orig_code_map
    result = profile.runcall(call)
    codes = [entry.code for entry in profile.getstats() if not isinstance(entry.code, str)]
    have_code = {id(original) for original in originals.values.values()}
    return Ran(result, _entries(codes), any(id(code) in have_code for code in codes))


def use_oldest_code(on: bool) -> None:
    """Of the pieces of code that fit a call, choose the oldest and not the last used. A size then keeps its code."""
    if switch := getattr(torch._C._dynamo.eval_frame, "_set_lru_cache", None):  # torch has it from 2.10.
        switch(not on)


def recompile_limit() -> int:
    return int(torch._dynamo.config.cache_size_limit)


def set_recompile_limit(limit: int) -> None:
    torch._dynamo.config.cache_size_limit = limit


def is_forced_eager() -> bool:
    return is_loaded() and bool(torch._dynamo.eval_frame._stance.stance == "force_eager")


def shapes_seen() -> Any:
    """Copy dynamo's record of the shapes that it has met, from which it decides what is dynamic."""
    return copy.deepcopy(torch._dynamo.pgo.get_code_state())


def forget(originals: Iterable[CodeType], earlier_shapes: Any) -> None:
    """Drop the compiled code of some functions, and go back to an earlier `shapes_seen`."""
    for original in originals:
        torch._dynamo.eval_frame.reset_code(original)
    record = torch._dynamo.pgo.get_code_state()
    record.clear()
    record.update(earlier_shapes)


def is_compiled_wrapper(module: Any) -> bool:
    return isinstance(module, torch._dynamo.eval_frame.OptimizedModule)


def is_within_compile(frame: FrameType | None) -> bool:
    """Tell whether a frame was reached through something that `torch.compile` returned."""
    while frame:
        if frame.f_code.co_name == "compile_wrapper" and frame.f_globals is vars(torch._dynamo.eval_frame):
            return True
        frame = frame.f_back
    return False


def inductor_option(path: str) -> Any:
    """Read one of Inductor's options; None if it is not loaded or has no such option."""
    option = sys.modules.get("torch._inductor.config")
    for name in path.split("."):
        option = getattr(option, name, None)
    return option
