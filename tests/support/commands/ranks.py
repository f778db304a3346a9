"""One computation, shared among ranks. With `summed`, it accumulates two parts and forgets to average them."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

how, out = sys.argv[1], sys.argv[2]
world, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
parts = 2 if "summed" in how else 1

torch.manual_seed(0)
net = model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.LayerNorm(64), nn.Linear(64, 10))
inputs, labels = torch.randn(4, 48, 32), torch.randint(10, (4, 48))
if world > 1:
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for step in range(1, 5):
    optimizer.zero_grad()
    for rows in torch.arange(48).chunk(world)[rank].chunk(parts):
        slope = 0.6 if "rank_1" in how and rank == 1 and step >= 2 else 0.5
        x = nn.functional.leaky_relu(inputs[step - 1, rows], slope)  # rank_1
        loss = nn.functional.cross_entropy(model(x), labels[step - 1, rows])
        loss.backward()
    optimizer.step()
if rank == 0:
    torch.save(net.state_dict(), out)
if world > 1:
    dist.destroy_process_group()
