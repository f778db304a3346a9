"""Training with a compiled model. It fails if the model ever runs uncompiled."""

import sys

import torch
from torch import nn


class Model(nn.Linear):
    def forward(self, x):
        assert torch.compiler.is_compiling()
        return super().forward(x).tanh().sum(dim=1)


torch.manual_seed(0)
model = Model(64, 32)
compiled = torch.compile(model)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for x in torch.arange(2 * 16 * 64).reshape(2, 16, 64) % 7 / 8:
    optimizer.zero_grad()
    compiled(x).mean().backward()
    optimizer.step()
torch.save(model.state_dict(), sys.argv[1])
