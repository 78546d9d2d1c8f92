# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets `scratch`.
#
# Makes the cgroup $group, with the CPU controller, and $group/inner for the test's processes. If it
# cannot, it skips the test. The test's trap must call remove_group once those processes have ended.

if hierarchy=$(findmnt -fnt cgroup -O cpu -o TARGET); then
	version=1
elif hierarchy=$(findmnt -fnt cgroup2 -o TARGET) && grep -qw cpu "$hierarchy/cgroup.subtree_control"; then
	version=2
else
	skip "no cgroup has the CPU controller"
fi
group=$hierarchy/gyre-test-${scratch##*.}
mkdir -p "$group/inner" 2>/dev/null || skip "this user cannot make a cgroup"

remove_group() {
	rmdir "$group/inner" "$group"
}

# set_quota PERCENT: gives $group that share of one CPU.
set_quota() {
	if ((version == 1)); then
		echo $(($1 * 1000)) >"$group/cpu.cfs_quota_us"
	else
		echo "$(($1 * 1000)) 100000" >"$group/cpu.max"
	fi
}
