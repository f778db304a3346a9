# Hosts that you reach by SSH, for Ray's cluster launcher, which also hands out the token.
# Put in your addresses and user, then:
#
#   ray up cluster/on-premises.yaml
#   RAY_ADDRESS=192.0.2.10:6379 make sweep
#   ray down cluster/on-premises.yaml
cluster_name: bitsweep
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: bitsweep

# Ray and Python must be the driver's versions. The frameworks may differ, which makes hardware classes.
setup_commands:
  - test -d ~/bitsweep-node || python3 -m venv ~/bitsweep-node
  - ~/bitsweep-node/bin/pip install "ray[default]==2.61.0" numpy xxhash torch==2.13.0
  - grep -q bitsweep-node ~/.bashrc || echo 'export PATH=~/bitsweep-node/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - >-
    RAY_USAGE_STATS_REPORT_URL=off: ray start --head --port=6379 --disable-usage-stats --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
