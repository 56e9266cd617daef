#!/usr/bin/env bash
# Process 1 of a test host, already in namespaces of its own:
#
#     boot-host.sh NAME DISK HOME REPOSITORY SITE_PACKAGES
#
# Leaves the machine's files read-only and hides the repository, so that the host can write only
# to its own home and /tmp, and sees nothing that another host wrote.
set -euo pipefail
name=$1 disk=$2 home=$3 repository=$4 packages=$5

hostname "$name"
ip link set lo up
mount -t tmpfs none /dev/shm
mount -t tmpfs -o mode=755 none /run
mkdir /run/{home,packages,tools,sshd}
mount --bind "$home" /run/home
mount --bind -o ro "$packages" /run/packages
mount --bind -o ro "$repository/.tools" /run/tools
for file in hosts passwd shadow resolv.conf; do
  mount --bind "$disk/$file" "/etc/$file"
done
mount --bind "$disk/tmp" /tmp
for hidden in "$repository" /etc/profile.d /sys/fs/cgroup; do
  [ ! -d "$hidden" ] || mount -t tmpfs -o ro none "$hidden"
done
mount -o remount,bind,ro /

echo booted
sleep infinity &
wait # And meanwhile reap orphans, as any process 1 must.
