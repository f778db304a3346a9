"""One SGD step of a small network: each row's loss and input gradient, and the parameters' gradients."""

from typing import Any

from bitsweep import Case, Unsupported, Workload


def train_step(case: Case, width: int = 128, micro_batch: int = 0) -> Workload:
    if case.framework != "torch":
        raise Unsupported("train_step needs torch's autograd")
    torch, nn = case.xp, case.xp.nn
    network = case.init(
        nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 10))
    )

    def step(x: Any, target: Any) -> Any:
        x.requires_grad_()
        losses = []
        for rows, wanted in zip(
            x.split(micro_batch or len(x)), target.split(micro_batch or len(x)), strict=True
        ):
            losses.append((network(rows) - wanted).square().mean(dim=1))
            losses[-1].sum().backward()  # A sum, so that a row's gradient does not depend on the batch size.
        with torch.no_grad():
            for parameter in network.parameters():
                parameter -= 0.01 * parameter.grad
        return {
            "loss": torch.cat(losses),
            "input_grad": x.grad,
            "grad": {name: parameter.grad for name, parameter in network.named_parameters()},
            "updated": dict(network.named_parameters()),
        }

    data = case.randn(case.max_size, width), case.randn(case.max_size, 10)
    return Workload(step, *data, compare={"grad": "settings", "updated": "settings"}, grad=True)
