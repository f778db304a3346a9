"""One computation, shared among ranks or accumulated in parts. With `summed`, the parts are not averaged."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

how, out = sys.argv[1], sys.argv[2]
world, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
parts = 2 if "parts" in how else 1

torch.manual_seed(0)
net = model = nn.Sequential(
    nn.Linear(32, 64),
    nn.ReLU(),
    nn.BatchNorm1d(64) if "batch_norm" in how else nn.LayerNorm(64),
    nn.Linear(64, 10),
)
inputs, labels = torch.randn(4, 48, 32), torch.randint(10, (4, 48))
if world > 1:
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for step in range(1, 5):
    optimizer.zero_grad()
    for rows in torch.arange(48).chunk(world)[rank].chunk(parts):
        smoothing = 0.1 if "rank_1" in how and rank == 1 and step >= 2 else 0.0
        x = nn.functional.leaky_relu(inputs[step - 1, rows], 0.5 + smoothing)  # rank_1
        loss = nn.functional.cross_entropy(model(x), labels[step - 1, rows])
        (loss if "summed" in how else loss / parts).backward()
    optimizer.step()
if rank == 0:
    torch.save(net.state_dict(), out)
