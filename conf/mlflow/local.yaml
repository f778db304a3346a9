# The default: bitsweep-runs/mlflow.db under the current folder, unless MLFLOW_TRACKING_URI is set.
uri: null
experiment: bitsweep
