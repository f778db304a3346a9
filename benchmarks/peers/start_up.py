"""The least that any tool on this stack does: start Ray, import torch, create an MLflow database, exit."""

import mlflow
import ray
import torch

ray.init(include_dashboard=False)
torch.ones(1)
mlflow.MlflowClient("sqlite:///mlflow.db").create_experiment("peer")
