"""Two spellings of one training run, of which the second doubles its loss from step 3."""

import contextlib
import sys

import torch
from torch import nn

is_second = sys.argv[1] == "1"
torch.manual_seed(0)
# An LSTM's kernel returns scratch memory.
model = nn.ModuleDict(
    {"frozen": nn.Linear(8, 8).requires_grad_(False), "lstm": nn.LSTM(8, 8, batch_first=True)}
)
optimizer = torch.optim.SGD([x for x in model.parameters() if x.requires_grad or is_second], 0.1)
with contextlib.suppress(ZeroDivisionError):
    optimizer.step(lambda: 1 / 0)
for step, x in enumerate(
    torch.utils.data.DataLoader(torch.randn(16, 5, 8), 4, num_workers=int(is_second)), 1
):
    optimizer.zero_grad()
    loss = model["lstm"](model["frozen"](x))[0].square().mean()
    (loss * (2 if is_second and step >= 3 else 1)).backward()  # scale
    optimizer.step()
torch.save(model.state_dict(), sys.argv[2])
