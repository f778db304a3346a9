"""Trains a two-layer transformer, and notes each step's seconds and peak memory. It knows nothing of bitsweep."""

import contextlib
import resource
import sys
import time

import torch
from torch import nn

width, steps, hashing, notes = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]


@contextlib.contextmanager
def debug_mode():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes(hash_fn=hashing):
        yield


torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
model = nn.Sequential(nn.Embedding(1000, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, 1000))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
with open(notes, "w", buffering=1) as stream:
    for _ in range(steps):
        start = time.perf_counter()
        with contextlib.nullcontext() if hashing == "none" else debug_mode():
            tokens = torch.randint(1000, (8, 65))
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()
            ).backward()
            optimizer.step()
        print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=stream)
