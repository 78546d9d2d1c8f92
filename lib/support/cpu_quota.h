/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The CPU quota that cgroups, of version 1 or 2, put on this process. A quota allows a group so
 * much CPU time in each period. Once the group has used that, the kernel throttles it: none of its
 * threads runs until the next period begins.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* The tightest quota of the process's group and of those above it. All zero if there is none. */
struct cpu_quota {
	uint64_t quota_ns; /* of CPU time in each period */
	uint64_t period_ns;
	uint64_t periods;           /* in which the group with that quota has run */
	uint64_t throttled_periods; /* those of `periods` in which it used the quota up */
	uint64_t throttled_ns;      /* under this quota or any other, summed over the cores */
	char group[PATH_MAX];       /* the directory of the group with that quota */
};

/*
 * `root` goes before every path: "" for the running system, or a directory with a copy of its
 * files. Groups above a container's own are hidden from it, so their quotas are not seen.
 *
 * -ENOENT: the quota is unknown, since the process's group is not mounted. An error of fopen().
 * After an error `quota` is all zero.
 */
int cpu_quota_read(const char *root, struct cpu_quota *quota);

/* The quota as a number of CPUs, such as 1.5; 0 if there is none. */
static inline double cpu_quota_cpus(const struct cpu_quota *quota)
{
	return quota->quota_ns ? (double)quota->quota_ns / (double)quota->period_ns : 0;
}

/* Whether a process that may run on `cores` cores can use more than the quota. */
static inline bool cpu_quota_binds(const struct cpu_quota *quota, unsigned cores)
{
	return quota->quota_ns > 0 && quota->quota_ns < cores * quota->period_ns;
}

/* How many threads can spin under a quota, and leave a tenth of a CPU for the other threads. */
static inline unsigned cpu_quota_spinners(const struct cpu_quota *quota)
{
	uint64_t tenths = quota->quota_ns * 10 / quota->period_ns;

	return tenths > 0 ? (unsigned)((tenths - 1) / 10) : 0;
}
