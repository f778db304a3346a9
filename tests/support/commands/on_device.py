"""A few steps of training on the device that it is given."""

import sys

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 8)).to(sys.argv[1])
optimizer = torch.optim.AdamW(model.parameters())
for x in torch.randn(3, 128, 256).to(sys.argv[1]):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
torch.save(model.state_dict(), sys.argv[2])
