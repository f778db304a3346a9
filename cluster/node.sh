#!/usr/bin/env bash
# Run one Ray node in the foreground, until it is interrupted. It needs Ray, NumPy and the frameworks, and no bitsweep.
#
#   node.sh head [options of `ray start`]
#   node.sh HEAD:PORT [options of `ray start`]
#
# Every node needs the same token, in ~/.ray/auth_token, the file that RAY_AUTH_TOKEN_PATH names, or RAY_AUTH_TOKEN.
set -euo pipefail

if (($# == 0)); then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
target=$1
shift

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off: DO_NOT_TRACK=true
if [[ -z ${RAY_AUTH_TOKEN:-} ]]; then
    export RAY_AUTH_TOKEN_PATH=${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}
    if [[ ! -s $RAY_AUTH_TOKEN_PATH ]]; then
        echo "There is no token in $RAY_AUTH_TOKEN_PATH: run 'ray get-auth-token --generate' once, and copy the file to every node." >&2
        exit 2
    fi
fi

# Socket paths are capped at 107 bytes, and Ray adds about 70.
temporary=${TMPDIR:-}
((${#temporary} <= 32)) || export RAY_TMPDIR=${RAY_TMPDIR:-/tmp}

if [[ $target != head ]]; then
    exec ray start --block --address="$target" "$@"
fi

# Ray's head asks cloud metadata addresses where it runs, unless a file in HOME says that it is local.
# Probes get the real HOME back, for its model caches.
export BITSWEEP_USER_HOME=$HOME PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
export HOME=${XDG_STATE_HOME:-$HOME/.local/state}/bitsweep/ray-home
mkdir -p "$HOME"
echo 'provider: {type: local}' >"$HOME/ray_bootstrap_config.yaml"
exec ray start --block --head --include-dashboard=false --disable-usage-stats "$@"
