# Hosts that you reach by SSH, for Ray's cluster launcher, which also hands out the token.
# Put in your addresses, user and key, then:
#
#   ray up cluster/on-premises.yaml
#   ray exec cluster/on-premises.yaml 'ray status'
#   RAY_ADDRESS=192.0.2.10:6379 make sweep
#   ray down cluster/on-premises.yaml
#
# `ray up` returns when the head is up, and the head starts the workers after that. Wait until `ray status` lists
# them all; `ray monitor cluster/on-premises.yaml` shows why one is not.
cluster_name: bitsweep
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: bitsweep
  # The head logs in to the workers with a copy of this key, so make one for the purpose, with no passphrase.
  ssh_private_key: ~/.ssh/bitsweep

# Ray and Python must be the driver's versions. The frameworks may differ, which makes hardware classes.
setup_commands:
  - test -d ~/bitsweep-node || python3 -m venv ~/bitsweep-node
  - ~/bitsweep-node/bin/pip install "ray[default]==2.61.0" numpy xxhash torch==2.13.0
  - grep -q bitsweep-node ~/.bashrc || echo 'export PATH=~/bitsweep-node/bin:$PATH' >> ~/.bashrc

# The first autoscaler, since the second, which `ray up` would choose, can leave such a head with no workers.
head_start_ray_commands:
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=off:
    ray start --head --port=6379 --disable-usage-stats --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
