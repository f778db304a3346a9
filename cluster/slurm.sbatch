#!/usr/bin/env bash
# A Ray cluster inside one Slurm job. From the checkout, after `make install`:
#
#   sbatch --nodes=4 --gpus-per-node=2 cluster/slurm.sbatch run gpu --out runs/gpu
#   sbatch --nodes=4 --gpus-per-node=2 cluster/slurm.sbatch resume runs/gpu
#
#SBATCH --job-name=bitsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
# A minute before the limit, bitsweep is told to stop and write what it has.
#SBATCH --signal=B:TERM@60
set -euo pipefail

export PATH=${BITSWEEP_BIN:-$PWD/.venv/bin}:$PATH
node=${BITSWEEP_CLUSTER:-$PWD/cluster}/node.sh

# A token for this job alone. It travels in the environment, which other users cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${hosts[0]}:$port

# Slurm ends these steps with the job. Ray is told the cores that Slurm gave, and finds the GPUs itself.
start() {
    # shellcheck disable=SC2016  # The count is each node's own.
    srun --nodes=1 --ntasks=1 --nodelist="$1" --whole --output="slurm-$SLURM_JOB_ID-$1.out" \
        bash -c 'exec "$@" --num-cpus="$SLURM_CPUS_ON_NODE"' node "$node" "${@:2}" &
}
start "${hosts[0]}" head --port="$port"
for host in "${hosts[@]:1}"; do
    start "$host" "$address"
done

# bitsweep takes its inventory once, so every node must have joined first.
export RAY_ADDRESS=$address
for ((tries = 0; ; tries++)); do
    if python -c 'import sys, ray; ray.init(); sys.exit(sum(n["Alive"] for n in ray.nodes()) < int(sys.argv[1]))' \
        "${#hosts[@]}" &>/dev/null; then
        break
    elif ((tries == 30)); then
        echo "Not every node joined $address: see slurm-$SLURM_JOB_ID-*.out" >&2
        exit 3
    fi
    sleep 5
done

exec bitsweep "$@"
