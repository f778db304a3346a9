#!/usr/bin/env bash
# A shared MLflow server, in the foreground, with its runs and artifacts under DIR.
#
#   mlflow-server.sh DIR [options of `mlflow server`]
#
# A new store gets a password, in DIR/password: clients put it in MLFLOW_TRACKING_TOKEN.
# It listens on loopback and does not encrypt: reach it through SSH, or a proxy that does.
# For many writers, give a database server in MLFLOW_BACKEND_STORE_URI.
set -euo pipefail

if (($# == 0)) || [[ $1 == -* ]]; then
    sed -n '2,8s/^# \?//p' "$0" >&2
    exit 2
fi
if ! mlflow=$(command -v mlflow); then
    echo "mlflow is not on PATH: activate the environment that has bitsweep." >&2
    exit 2
fi
# The server needs bitsweep's code too. Where that is not installed beside MLflow, this checkout's will do.
python=$(dirname "$(realpath "$mlflow")")/python3
[[ -x $python ]] || python=python3
source=$(dirname "$(realpath "$0")")/../src
if [[ -d $source/bitsweep ]]; then
    export PYTHONPATH=$source${PYTHONPATH:+:$PYTHONPATH}
fi
mkdir -p "$1"
cd "$1"
shift

export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
export MLFLOW_BACKEND_STORE_URI=${MLFLOW_BACKEND_STORE_URI:-sqlite:///mlflow.db}
exec "$python" -m bitsweep.publish.tracking.launch \
    --host 127.0.0.1 --workers 1 --artifacts-destination "$PWD/artifacts" "$@"
