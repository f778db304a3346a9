"""The CPUs that kernels are built for. A target changes the speed, and never the bits."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from llvmlite import binding as llvm


@dataclass(frozen=True)
class Target:
    # As LLVM names them.
    triple: str
    cpu: str
    features: str
    # The floats in a register.
    lanes: int
    # The tile of a product's results that stays in registers: at most 8 rows, and a multiple of 8 columns.
    tile_rows: int
    tile_columns: int

    @property
    def reads_float16(self) -> bool:
        return not {"+f16c", "+avx512f", "+neon"}.isdisjoint(self.features.split(","))


def named(triple: str, cpu: str, features: str) -> Target:
    has = features.split(",")
    if "+avx512f" in has:
        return Target(triple, cpu, features, lanes=16, tile_rows=8, tile_columns=32)
    if "+avx2" in has:
        return Target(triple, cpu, features, lanes=8, tile_rows=6, tile_columns=16)
    # NEON has 32 registers of 4 floats.
    return Target(triple, cpu, features, lanes=4, tile_rows=6, tile_columns=16 if "+neon" in has else 8)


@functools.cache
def this_machine() -> Target:
    triple = llvm.get_process_triple()
    # Every 64-bit Arm has NEON, and LLVM cannot list the features of all of them.
    features = "+neon" if triple.startswith(("aarch64", "arm64")) else llvm.get_host_cpu_features().flatten()
    return named(triple, llvm.get_host_cpu_name(), features)


def compiled(text: str, target: Target) -> tuple[Any, Any]:
    """Give a module that is ready to be made machine code, and what will make it.

    Kernels are written in vectors and unrolled already, so a few quick passes do.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine
