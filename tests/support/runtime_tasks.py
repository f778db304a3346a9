"""Tasks for the compiled and exported runtimes."""

import torch
from torch import nn

from bitsweep import Workload


def network():
    return nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 10)).eval()


def plain(case):
    return Workload(case.init(network()), case.randn(case.max_size, 128))


def compiles_itself(case):
    return Workload(torch.compile(case.init(network())), case.randn(case.max_size, 128))


def scaled_if_compiled(x):
    """Round in another way when compiled, whatever the CPU and the backend."""
    return x * 0.1 if torch.compiler.is_compiling() else x / 10


def past_the_limit(case):
    return Workload(
        torch.compile(scaled_if_compiled, backend="aot_eager", dynamic=False), case.randn(case.max_size, 64)
    )


class Scale(nn.Module):
    def forward(self, x):
        return scaled_if_compiled(x)


def parts_in_tracing(case):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Identity(), Scale()), nn.ReLU())
    return Workload(model.eval(), case.randn(case.max_size, 64))


class Chain(nn.Module):
    """Eager code rounds after each operator, and Inductor only once."""

    def forward(self, x):
        return (x * x + x) * x


def fused(case):
    return Workload(nn.Sequential(nn.ReLU(), Chain()).eval(), case.randn(case.max_size, 64))


def first_node(case):
    """The first two layers are exact in any runtime, and no two libraries have one tanh."""
    model = nn.Sequential(nn.ReLU(), nn.Hardtanh(), nn.Tanh(), nn.Sigmoid())
    return Workload(model.eval(), case.randn(case.max_size, 256))


class BranchesOnValues(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1


def unexportable(case):
    return Workload(BranchesOnValues().eval(), case.randn(case.max_size, 8))


class BranchesOnSize(nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] == 1 else x * 3


def exported_with_one_branch(case):
    return Workload(BranchesOnSize().eval(), case.randn(case.max_size, 8), compare="settings")


def with_keywords(case):
    def masked(x, *, mask, scale):
        return {"kept": (x * mask * scale).relu()}

    keywords = {"mask": case.rand(case.max_size, 8) > 0.5, "scale": 2.0}
    return Workload(masked, case.randn(case.max_size, 8), kwargs=keywords, in_dims={"scale": None})
