"""A training script with faults that can be planted at known steps. A comment names each line that a test looks for."""

import sys

import numpy as np
import torch
from torch import nn

fault, out = sys.argv[1], sys.argv[2]
step = 0


def planted(name, at=3):
    return name in fault.split("+") and step >= at


@torch.library.custom_op("planted::mix", mutates_args=())
def mix(x: torch.Tensor) -> torch.Tensor:
    """A kernel, whose insides no trace sees."""
    if planted("kernel_bug"):
        return x * 0.7 + 0.01
    return x * 0.3 + x * 0.4 if planted("kernel_rounding") else x * 0.7


mix.register_autograd(lambda _, gradient: gradient * 0.7)


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 0.5

    @staticmethod
    def backward(_, gradient):
        return gradient * (0.25 if planted("backward") else 0.5)  # backward


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(16, 32)  # seed
        self.norm, self.drop, self.last = nn.LayerNorm(32), nn.Dropout(0.1), nn.Linear(32, 4)

    def forward(self, x):
        x = mix(self.first(x))  # kernel
        x = nn.functional.gelu(x, approximate="tanh" if planted("gelu") else "none")  # gelu
        x = self.drop(self.norm(x))  # norm
        x = x.clone() if planted("harmless") else x
        x = x / 3 if planted("division") else x * (1 / 3)  # division
        return self.last(Halved.apply(x))


torch.manual_seed(planted("seed", at=0))
model = Model()
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
values = np.random.default_rng(0).standard_normal((96, 16), np.float32)
order = list(range(96))
if planted("order", at=0):
    order[32:] = reversed(order[32:])
data = torch.utils.data.TensorDataset(torch.from_numpy(values), torch.arange(96) % 4)
for inputs, labels in torch.utils.data.DataLoader(data, 16, sampler=order):  # order
    step += 1
    if planted("short", at=5):
        break
    if planted("harmless"):
        print(inputs.abs().mean().item())
    if planted("draw"):
        torch.rand(1)
    if planted("data"):
        inputs = torch.from_numpy(inputs.numpy() * 1.05 + 0.01)
    optimizer.param_groups[0]["lr"] = 2e-2 if planted("rate") or planted("late_rate", at=5) else 1e-2
    optimizer.param_groups[0]["weight_decay"] = 0.0102 if planted("late_decay", at=5) else 0.01
    if not planted("stale"):
        optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels)
    (loss * 2 if planted("scale") else loss).backward()  # loss
    optimizer.step()  # step
torch.save({name: x * 0.9 if planted("saved") else x for name, x in model.state_dict().items()}, out)
