# The default: bitsweep-runs/mlflow.db under the current folder, unless MLFLOW_TRACKING_URI is set.
uri: null
# By default MLFLOW_EXPERIMENT_NAME, or else "bitsweep".
experiment: null
