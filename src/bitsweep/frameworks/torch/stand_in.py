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
        own = (
            [*x.parameters()] or [*x.buffers()]
            if isinstance(x, torch.nn.Module)
            else [x := torch.as_tensor(x)]
        )
        dtype = getattr(torch, self.dtype, None)
        return x.to(
            self.device, dtype if any(t.is_floating_point() and t.dtype != dtype for t in own) else None
        )

    def init(self, module: Any) -> Any:
        return self.place(module)

    def to_numpy(self, x: Any) -> Any:
        return torch.as_tensor(x).detach().cpu().double().numpy()

    def dense(self, x: Any) -> Any:
        return x.clone()
