#!/usr/bin/env bash
# A Ray cluster inside one Slurm job, which may be heterogeneous. `make sweep-slurm` submits it.
# Or from the checkout, after `make install`, with any of bitsweep's commands:
#
#   sbatch --nodes=4 --gpus-per-node=2 cluster/slurm.sbatch run gpu --out runs/gpu
#   sbatch --nodes=4 --gpus-per-node=2 cluster/slurm.sbatch resume runs/gpu
#
# BITSWEEP_BIN and BITSWEEP_CLUSTER name the folders of bitsweep and of node.sh, if not .venv/bin and cluster.
# BITSWEEP_JOIN_WITHIN is the seconds that the nodes have to join; 300 by default.
#
#SBATCH --job-name=bitsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
# All of each node's memory, which --exclusive does not give.
#SBATCH --mem=0
#SBATCH --time=01:00:00
# A minute before the limit, bitsweep is told to stop and write what it has.
#SBATCH --signal=B:TERM@60
set -euo pipefail

export PATH=${BITSWEEP_BIN:-$PWD/.venv/bin}:$PATH
node=${BITSWEEP_CLUSTER:-$PWD/cluster}/node.sh
limit=${BITSWEEP_JOIN_WITHIN:-300}

fail() {
    echo "bitsweep: $2" >&2
    exit "$1"
}
(($#)) || fail 2 "give a command after the script's name, such as: run gpu"
[[ $limit =~ ^[1-9][0-9]*$ ]] || fail 2 "BITSWEEP_JOIN_WITHIN must be a whole number of seconds, not \"$limit\""
[[ -x $node ]] || fail 2 "there is no $node: submit from the checkout, or set BITSWEEP_CLUSTER"
command -v bitsweep >/dev/null || fail 2 "there is no bitsweep in ${PATH%%:*}: run \`make install\`, or set BITSWEEP_BIN"

# A token for this job alone. It travels in the environment, which other users cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# After `sbatch --export=...`, srun too would pass on only those variables.
export SLURM_EXPORT_ENV=ALL
# This node's count, which a step on a node with no GPU would inherit.
unset SLURM_GPUS_ON_NODE

# A folder of one name on every node. Socket paths are capped at 107 bytes, and Ray adds about 70.
temporary=${TMPDIR:-/tmp}
((${#temporary} <= 20)) || temporary=/tmp
RAY_TMPDIR=$(mktemp --dry-run "$temporary/bsXXXXXXXX")
export RAY_TMPDIR

# The head is here, beside the driver. Debian resolves a host's own name to loopback, which others cannot reach.
head=$SLURMD_NODENAME
name=$(scontrol show node "$head" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
ip=$({ getent ahostsv4 "$name" || true; hostname -I; } | awk 'NF && $1 !~ /^127\./ && !found++ { print $1 }')
ip=${ip:-127.0.0.1}
port=$((20000 + SLURM_JOB_ID % 10000))
export RAY_ADDRESS=$ip:$port

# The component of a heterogeneous job that each host is in.
declare -A groups
for ((group = 0; group < ${SLURM_HET_SIZE:-1}; group++)); do
    list=SLURM_JOB_NODELIST${SLURM_HET_SIZE:+_HET_GROUP_$group}
    for host in $(scontrol show hostnames "${!list}"); do
        groups[$host]=$group
    done
done

# What a step runs: a Ray node with the cores and GPUs that Slurm gave. Slurm ends it with the job.
run_node() {
    mkdir -m 700 "$RAY_TMPDIR" 2>/dev/null || [[ -O $RAY_TMPDIR ]] || {
        echo "Cannot make $RAY_TMPDIR here: set TMPDIR to a folder that every node has." >&2
        exit 1
    }
    set -m
    "$@" --node-name="$SLURMD_NODENAME" --num-cpus="$SLURM_CPUS_ON_NODE" \
        ${SLURM_GPUS_ON_NODE:+--num-gpus="$SLURM_GPUS_ON_NODE"} &
    # Ray takes longer to end than Slurm waits, and would keep the node from the next job. So its group is killed.
    trap 'kill -KILL -- -$! 2>/dev/null; wait 2>/dev/null; rm -rf "$RAY_TMPDIR"' EXIT
    wait $!
}

declare -A steps
start() {
    srun ${SLURM_HET_SIZE:+--het-group="${groups[$1]}"} --nodes=1 --ntasks=1 --nodelist="$1" --whole --mem=0 \
        --cpu-bind=none --mpi=none --quiet --output="slurm-$SLURM_JOB_ID-$1.out" \
        bash -c "$(declare -f run_node); run_node \"\$@\"" node "$node" "${@:2}" &
    steps[$1]=$!
}

# Fail if a node has ended, or the time is up for these hosts. Otherwise pause.
keep_waiting_for() {
    for host in "${!steps[@]}"; do
        kill -0 "${steps[$host]}" 2>/dev/null || fail 3 "Ray ended on $host: see slurm-$SLURM_JOB_ID-$host.out"
    done
    ((SECONDS < limit)) ||
        fail 3 "$* did not join $RAY_ADDRESS within $limit s (BITSWEEP_JOIN_WITHIN): see slurm-$SLURM_JOB_ID-*.out"
    sleep 1
}

# Print the hosts that have not joined. Ray retries for minutes on a head that does not answer.
missing() {
    local ask='import sys, ray; ray.init(); print(*sorted(set(sys.argv[1:]) - {n["NodeName"] for n in ray.nodes() if n["Alive"]}))'
    timeout --kill-after=5 60 python -c "$ask" "${!groups[@]}" 2>/dev/null || echo "${!groups[*]}"
}

start "$head" head --node-ip-address="$ip" --port="$port"
until (: <"/dev/tcp/$ip/$port") 2>/dev/null; do
    keep_waiting_for "$head"
done
for host in "${!groups[@]}"; do
    [[ $host == "$head" ]] || start "$host" "$RAY_ADDRESS"
done
# A sweep that began sooner could end without a class whose nodes were still starting.
while absent=$(missing) && [[ $absent ]]; do
    keep_waiting_for "$absent"
done

exec bitsweep "$@"
