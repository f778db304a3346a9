"""The usual way to sweep on this stack: a Hydra multirun on Ray, with one job and one MLflow run a cell."""

import hashlib
import os
from typing import Any

import hydra


@hydra.main(config_path=None, version_base=None)
def cell(config: Any) -> None:
    import mlflow
    import torch

    torch.set_num_threads(config.threads)
    dtype = getattr(torch, config.dtype)
    digest = hashlib.sha1()
    for trial in range(8):
        torch.manual_seed(trial)
        layer = torch.nn.Linear(128, 256, dtype=dtype).requires_grad_(False)
        digest.update(layer(torch.randn(config.size, 128, dtype=dtype)).numpy())
    mlflow.set_tracking_uri(os.environ["PEER_TRACKING_URI"])
    with mlflow.start_run():
        mlflow.log_params({**config, "digest": digest.hexdigest()})


if __name__ == "__main__":
    import mlflow

    mlflow.MlflowClient(
        os.environ["PEER_TRACKING_URI"]
    ).search_experiments()  # Two jobs must not both create it.
    cell()
