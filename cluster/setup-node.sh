#!/usr/bin/env bash
# Make this machine a node: install mimo, and let the shells that Ray opens here find it.
#
#     setup-node.sh [NAME=VALUE]...
#
# `ray up` runs this on every node, after copying the source to ~/.mimo/source. Each argument
# becomes an environment variable of all that Ray runs here. It needs no root, and changes only
# ~/.mimo and one line of ~/.bashrc. Running it again is safe.
set -euo pipefail

root=~/.mimo
exec 9>"$root/lock"
flock 9 # A lab's machines often share one home folder.

if ! "$root/venv/bin/python" -c 'import pip, sys; assert sys.version_info >= (3, 14)' 2>/dev/null; then
  "${PYTHON:-python3.14}" -m venv --clear "$root/venv"
fi

# Installed, rather than shipped with each job, so that Numba's cache survives from job to job.
# Only a changed source is installed again: that would empty the cache under running workers.
digest=$(cd "$root/source" && find . -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
if ! grep -sqxF "$digest" "$root/venv/installed"; then
  # boto3 is for Ray's autoscaler on AWS.
  "$root/venv/bin/pip" install --quiet -c "$root/source/constraints.txt" "$root/source" boto3
  echo "$digest" >"$root/venv/installed"
fi

{
  echo '. ~/.mimo/venv/bin/activate'
  printf 'export %q\n' RAY_ADDRESS=auto RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled "$@"
} >"$root/environment.new"
mv "$root/environment.new" "$root/environment"

line='[ ! -e ~/.mimo/environment ] || . ~/.mimo/environment'
grep -sqxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
