#!/usr/bin/env bash
# Run a job script on a Ray cluster that lives as long as one Slurm allocation.
# From the repository's root, after `make install`, on a disk that all nodes share:
#
#     sbatch --nodes=4 cluster/slurm.sbatch jobs/reproduce.py
#     sbatch --nodes=4 --time=8:00:00 cluster/slurm.sbatch jobs/run.py run study.toml
#
# Give sbatch your site's --account and --partition too. If time runs out, submit the same line
# again: it continues from what is stored. See docs/clusters.md.
#SBATCH --job-name=mimo
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --mem=0
#SBATCH --time=1:00:00
#SBATCH --output=mimo-%j.log
set -euo pipefail

: "${1:?name a script to run, such as jobs/reproduce.py}"
. .venv/bin/activate

# Other users reach these machines' ports, so each job has a secret of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

# A socket's path is limited to 107 bytes, for which $TMPDIR may be too deep.
scratch=$(mktemp -d /tmp/mimo.XXXXXX 2>/dev/null || mktemp -d -t mimo.XXXXXX)
echo "Ray's logs are in $scratch on each node"

# Ports are chosen freely, since the head shares this machine with a worker. Slurm ends these
# processes with the job, so there is no `ray stop`.
start=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
  --object-store-memory=1000000000)

# The head runs no tasks, so it can have a home of its own. Without this file there, it would ask
# the clouds' metadata services where it is.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch "${start[@]}" --head --port=0 --num-cpus=0 --num-gpus=0 --include-dashboard=false \
  --temp-dir="$scratch" >/dev/null &
head=$!
until [ -s "$scratch/ray_current_cluster" ]; do
  kill -0 $head 2>/dev/null || { echo "error: Ray's head did not start" >&2; exit 1; }
  sleep 1
done
RAY_ADDRESS=$(<"$scratch/ray_current_cluster")
export RAY_ADDRESS

# One worker on each node, this one too. Ray would count the machine's cores, not our share.
# shellcheck disable=SC2016
srun --whole --no-kill --kill-on-bad-exit=0 bash -c 'exec "$@" --num-cpus="$SLURM_CPUS_ON_NODE"' \
  worker "${start[@]}" --address="$RAY_ADDRESS" >/dev/null &

# No autoscaler announces these workers, and their first start from a network disk can be slow.
MIMO_WAIT_SECONDS=${MIMO_WAIT_SECONDS:-300} python "$@"
