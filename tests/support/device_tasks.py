"""torch tasks with planted faults, for any device."""

import json
import os
import sys

import torch

from bitsweep import Workload


class Head(torch.nn.Module):
    """Adds left to right below 5 rows, and right to left from then on. No library's choice is in it."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(16, 24))

    def forward(self, x):
        terms = (x[:, None] * self.weight).unbind(-1)
        return sum(terms if len(x) < 5 else reversed(terms))


def planted(case, fault=False):
    model = case.init(torch.nn.Sequential(torch.nn.Tanh(), Head()))
    return Workload(
        (lambda x: model(x) + (len(x) > 6) / 100) if fault else model, case.randn(case.max_size, 24)
    )


def greedy(case, most=11):
    """Holds a large activation, and then asks for more than any machine has."""
    model = case.init(Head())

    def run(x):
        held = torch.ones(2**25, device=x.device)
        if len(x) > most:
            torch.empty(2**50, device=x.device)
        return model(x) * held[0]

    return Workload(run, case.randn(case.max_size, 24))


BROKEN = []


def poisoning(case, at=(3,)):
    """Reads past the end of a table, after which a GPU refuses all work. A CPU is made to do the same."""
    model, table = case.init(Head()), case.randn(4)

    def run(x):
        if BROKEN:
            raise RuntimeError("an earlier error has broken the device")
        if len(x) in at and case.device == "cpu":
            BROKEN.append(True)
        return model(x) + table[torch.tensor([9 if len(x) in at else 0], device=x.device)]

    return Workload(run, case.randn(case.max_size, 24))


def _note_peaks(case, folder):
    """Have each probe write down its peak memory, and what it held before any model was built."""

    def status(name):
        with open("/proc/self/status") as lines:
            return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))

    from bitsweep.probe.channel import Channel

    if not hasattr(Channel, "noting"):
        # The libraries that a GPU loads, and its workspaces, count as the framework's.
        for dtype in (torch.float32, torch.float64):
            ones = torch.ones(64, 64, dtype=dtype, device=case.device)
            torch.addmm(ones[0], ones, ones @ ones)
        on_gpu = case.device == "cuda"
        before = torch.cuda.memory_allocated() if on_gpu else status("VmRSS")
        Channel.noting, send = True, Channel.send

        def send_and_note(self, **message):
            if "answer" in message:
                peak = torch.cuda.max_memory_allocated() if on_gpu else status("VmHWM")
                with open(os.path.join(folder, f"{os.getpid()}.json"), "w") as file:
                    json.dump(peak - before, file)
            send(self, **message)

        Channel.send = send_and_note


def _stack():
    return torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(32))).eval()


def heavy(case, folder, weights="drawn"):
    """128 MiB of float32 weights, held in one of the ways that users hold them."""
    _note_peaks(case, folder)
    if weights == "repeated":
        torch.manual_seed(0)
        return Workload(_stack(), torch.randn(case.max_size, 1024))
    x = case.randn(case.max_size, 1024)
    if weights == "in_one_layer":
        return Workload(case.init(torch.nn.Linear(1024, 32 * 1024)), x)
    if weights == "arguments":
        return Workload(_through, x, [case.randn(1024, 1024) for _ in range(32)], in_dims=(0, None))
    return Workload(case.init(_stack()) if weights == "drawn" else case.place(case.once(_stack)), x)


def _through(x, matrices):
    for matrix in matrices:
        x = x @ matrix.T / 32
    return x


def wide_output(case, folder, fault=False):
    """1 MiB a row. From 64 rows they round otherwise, and with `fault` one of them is also off by 1e-10."""
    _note_peaks(case, folder)
    weight = case.randn(2**18)

    def run(x):
        rows = x * weight
        if len(x) >= 64:
            rows.mul_(3).div_(3)[37] += 1e-10 * fault
        return rows

    return Workload(run, case.randn(case.max_size, 1))


def getters(case):
    """Uses the parts of torch that raise once TF32 has been set in its newer form."""

    def run(x):
        with torch.backends.cudnn.flags(enabled=True):
            print(torch.get_float32_matmul_precision(), file=sys.stderr)
            return x * 2

    return Workload(run, case.randn(case.max_size, 4))
