# A Ray cluster on Linux machines that you can reach by SSH. See docs/clusters.md.
# Fill in the lines marked FILL-IN, then, from the repository's root:
#
#     ray up cluster/lab.yaml
#     ray submit cluster/lab.yaml jobs/reproduce.py
cluster_name: mimo-lab

provider:
  type: local
  head_ip: FILL-IN-HEAD-ADDRESS
  worker_ips: [FILL-IN-WORKER-ADDRESSES] # Separated by commas.

auth:
  ssh_user: FILL-IN-USER
  # Ray copies this key to the head, which logs in to the workers with it, so make one for the
  # purpose: ssh-keygen -t ed25519 -N '' -f ~/.ssh/mimo-lab
  ssh_private_key: ~/.ssh/mimo-lab

auth_mode: token

file_mounts:
  ~/.mimo/source/mimo: mimo
  ~/.mimo/source/pyproject.toml: pyproject.toml
  ~/.mimo/source/constraints.txt: constraints.txt
  ~/.mimo/source/README.md: README.md
  ~/.mimo/setup-node.sh: cluster/setup-node.sh
  ~/jobs: jobs
rsync_exclude: [__pycache__]

setup_commands:
  # Results go to ~/results on the head. Training on other machines needs a place that all of
  # them see: add MIMO_OUT=/a/shared/folder or MIMO_OUT=s3://bucket/results to this line.
  - bash ~/.mimo/setup-node.sh

head_start_ray_commands:
  - ray stop
  # Under the second autoscaler, which `ray up` selects, listed workers never join.
  # Add --num-cpus=0 to keep tasks off the head.
  - >-
    unset RAY_CLOUD_INSTANCE_ID RAY_NODE_TYPE_NAME;
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --object-store-memory=1000000000 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-store-memory=1000000000
