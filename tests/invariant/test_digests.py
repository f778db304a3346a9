"""The order of operations is a stored format: every machine, target and engine must give the stored digests."""

import functools
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from bitsweep.frameworks.torch.invariant.cpu import kernels, targets
from bitsweep.frameworks.torch.invariant.cpu.engine import CpuEngine
from bitsweep.frameworks.torch.invariant.gpu.engine import GpuEngine
from support import brute, frameworks, skips
from support import invariant_cases as cases
from support.invariant_devices import OnArm, OnPocl

X86 = "x86_64-unknown-linux-gnu"
AVX512 = targets.named(X86, "skylake-avx512", "+avx2,+avx512f")
NEON = targets.named("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")


def require_x86(*features):
    if platform.machine() != "x86_64" or not set(features) <= set(targets.this_machine().features.split(",")):
        skips.not_on_this_machine(f"needs an x86 CPU with {features}")


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_every_thread_count_gives_the_stored_digests(threads, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    assert cases.digests() == cases.stored()


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"},
        {"ATEN_CPU_CAPABILITY": "avx2", "LD_PRELOAD": "blis"},
        {"LD_PRELOAD": "openblas"},
        {"LD_PRELOAD": "reference"},
    ],
    ids=str,
)
def test_other_instruction_sets_and_libraries_under_torch_give_them(variables):
    require_x86("+avx2")
    if "LD_PRELOAD" in variables:
        variables = variables | {"LD_PRELOAD": str(brute.library(variables["LD_PRELOAD"]))}
    script = "import json; from support import invariant_cases; print(json.dumps(invariant_cases.digests()))"
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment)) == cases.stored()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+f16c"), ("skylake-avx512", "+avx512f")]
)
def test_kernels_built_for_another_x86_give_them(cpu, features):
    require_x86(*filter(None, features.split(",")))
    with cases.on(CpuEngine(targets.named(X86, cpu, features))):
        assert cases.digests() == cases.stored()


@pytest.mark.slow
def test_the_kernels_for_avx512_give_them_on_this_cpu_and_build_to_its_registers():
    """No emulator runs AVX-512, so on other CPUs the same code runs in narrower registers."""
    here, assembly = targets.this_machine(), []

    def built(kernel, target, options):
        module, machine = targets.compiled(kernels.text_of(kernel, target, options), target)
        assembly.append(machine.emit_assembly(module))
        return kernels.Built(
            kernel, replace(target, triple=here.triple, cpu=here.cpu, features=here.features), options
        )

    with cases.on(CpuEngine(AVX512, built)):
        assert cases.digests() == cases.stored()
    assert sum(bool(re.search(r"vfmadd\w+ps.*zmm", text)) for text in assembly) >= 10


@pytest.mark.slow
def test_the_kernels_for_neon_give_them_on_an_emulated_arm(tmp_path):
    if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")):
        pytest.skip("apt install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross")
    with cases.on(CpuEngine(NEON, functools.partial(OnArm, tmp_path))):
        assert cases.digests(["float32"]) == cases.stored(["float32"])
        for dtype in ("bfloat16", "float16"):  # Only products read these.
            assert cases.digest("products", dtype) == cases.stored()[f"products {dtype}"]


@pytest.mark.slow
def test_the_gpu_source_gives_them_on_pocl_and_builds_as_cuda_with_no_operation_loosened():
    frameworks.require_on_cpu("opencl")
    pytest.importorskip("cuda.bindings")
    from bitsweep.frameworks.torch.invariant.gpu import cuda

    on_pocl, launches = OnPocl(), {}

    def launch(source, groups, threads, arguments):
        launches[source] = cuda.as_parameters(arguments)[1]
        on_pocl(source, groups, threads, arguments)

    with cases.on(GpuEngine(launch)):
        assert cases.digests() == cases.stored()
    assert len(launches) > 30
    for source, types in launches.items():
        ptx = cuda.compiled(source, "compute_75").decode()
        declared = re.findall(r"\.param \.(\w+) .*run_param", ptx)
        assert declared == [{"c_double": "f64", "c_long": "u64"}[each.__name__] for each in types]
        # An addition or a product that names no rounding may be fused later.
        assert not re.search(r"\.ftz|\.approx|\b(add|sub|mul|mad)\.f(32|64)", ptx)
    assert cuda.compiled(source, "sm_90").startswith(b"\x7fELF")
