#!/usr/bin/env bash
# A shared MLflow server, in the foreground, with its runs and artifacts under DIR.
#
#   mlflow-server.sh DIR [options of `mlflow server`]
#
# It asks for no password, so it listens on loopback: reach it through SSH or a proxy that authenticates.
# For many writers, give a database server in MLFLOW_BACKEND_STORE_URI.
set -euo pipefail

if (($# == 0)); then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
mkdir -p "$1"
cd "$1"
shift

export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export MLFLOW_BACKEND_STORE_URI=${MLFLOW_BACKEND_STORE_URI:-sqlite:///mlflow.db}
exec mlflow server --host 127.0.0.1 --workers 1 --artifacts-destination "$PWD/artifacts" "$@"
