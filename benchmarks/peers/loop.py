"""The loop that users write by hand: one thread, neighbouring sizes. Prints the thresholds by width."""

import json
import sys

import torch

torch.set_num_threads(1)
torch.set_grad_enabled(False)
thresholds = {}
for width in map(int, sys.argv[1].split(",")):
    changes = set()
    for _ in range(8):
        layer, x = torch.nn.Linear(width, 256), torch.randn(512, width)
        previous = layer(x[:1])
        for size in range(2, 513):
            output = layer(x[:size])
            if not torch.equal(output[:-1], previous):
                changes.add(size)
            previous = output
    thresholds[width] = sorted(changes)
print(json.dumps(thresholds))
