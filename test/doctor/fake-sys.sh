# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# For a test in namespaces of its own: replaces /sys/class, and so all adapters, with plain files.
PATH=$PATH:/usr/sbin
mount -t tmpfs class /sys/class

# put FILE TEXT
put() {
	mkdir -p "${1%/*}"
	echo "$2" >"$1"
}

# Shows the setting by which gyre-doctor knows the host's own network namespace.
pose_as_host() {
	mount -t tmpfs core /proc/sys/net/core
	put /proc/sys/net/core/netdev_max_backlog 1000
}
