# A tracking server on this machine's port 5000, or wherever MLFLOW_TRACKING_URI points.
# Give its credentials in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.
# For cluster/mlflow-server.sh the token is the text of DIR/password.
uri: ${oc.env:MLFLOW_TRACKING_URI,'http://127.0.0.1:5000'}
# By default MLFLOW_EXPERIMENT_NAME, or else "bitsweep".
experiment: null
