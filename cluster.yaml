# An autoscaling Ray cluster on AWS: a head that runs no tasks, spot CPU workers and GPU workers,
# both from zero. Validated offline, but never launched on AWS. See docs/clusters.md.
#
# Create cluster/aws-stack.yaml once, fill in the three lines marked FILL-IN from its outputs,
# and have the account's quotas raised: the defaults allow no worker. Then, from the repository's
# root:
#
#     ray up cluster.yaml
#     ray submit cluster.yaml jobs/reproduce.py
#     ray down cluster.yaml
cluster_name: mimo

max_workers: 12 # With the limits of each kind below, this caps the bill.
idle_timeout_minutes: 5
upscaling_speed: 4

provider:
  type: aws
  region: FILL-IN-REGION
  cache_stopped_nodes: false # A stopped machine's disk is still billed.

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      <<: &node
        # Unless every kind of node names a group, Ray makes one that opens SSH to the world.
        SecurityGroupIds: [FILL-IN-SECURITY-GROUP]
        ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
        IamInstanceProfile: {Name: mimo-worker}
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: mimo-head}

  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      <<: *node
      InstanceType: c7a.8xlarge
      InstanceMarketOptions: {MarketType: spot} # A lost worker costs only its running tasks.

  gpu:
    min_workers: 0
    max_workers: 4
    # No CPUs are offered, or CPU tasks would keep an idle GPU machine alive.
    resources: {CPU: 0, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6.xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id

file_mounts:
  ~/.mimo/source/mimo: mimo
  ~/.mimo/source/pyproject.toml: pyproject.toml
  ~/.mimo/source/constraints.txt: constraints.txt
  ~/.mimo/source/README.md: README.md
  ~/.mimo/setup-node.sh: cluster/setup-node.sh
  ~/jobs: jobs
rsync_exclude: [__pycache__]

setup_commands:
  - cloud-init status --wait >/dev/null; sudo apt-get -qq update
  # Compiling a network for a GPU needs the compiler, and Python's headers, which uv's Python has.
  - sudo apt-get -qq -o DPkg::Lock::Timeout=300 install pipx build-essential tmux
  # Ray demands the same patch version of Python everywhere.
  - pipx run uv==0.14.1 python install 3.14.11
  # Machines without a GPU take PyTorch's CPU build, which is gigabytes smaller.
  # Results go to S3, because `ray down` destroys the head's disk.
  - >-
    command -v nvidia-smi || export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu;
    PYTHON=~/.local/bin/python3.14 bash ~/.mimo/setup-node.sh MIMO_OUT=s3://FILL-IN-BUCKET/results

# Left out, these lists would be Ray's defaults.
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
