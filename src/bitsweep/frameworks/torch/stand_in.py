"""The `case` in torch's scripts."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = torch

    def begin(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)
        torch.manual_seed(seed)

    def place(self, x: Any) -> Any:
        has_floats = isinstance(x, torch.nn.Module) or (x := torch.as_tensor(x)).is_floating_point()
        return x.to(self.device, getattr(torch, self.dtype) if has_floats else None)

    def init(self, module: Any) -> Any:
        return self.place(module)

    def to_numpy(self, x: Any) -> Any:
        return torch.as_tensor(x).detach().cpu().double().numpy()

    def dense(self, x: Any) -> Any:
        return x.clone()
