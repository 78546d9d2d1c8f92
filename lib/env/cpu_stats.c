/* SPDX-License-Identifier: BSD-3-Clause */

/* The process's CPU quota, for the statistics API. */
#include <gyre/stats.h>

#include "env/cores.h"
#include "env/error.h"
#include "env/sized.h"
#include "support/cpu_quota.h"

int gyre_cpu_stats(struct gyre_cpu_stats *stats, size_t size)
{
	struct cpu_quota quota;
	int error = cpu_quota_read("", &quota);
	cpu_set_t allowed;

	cores_allowed(&allowed);

	struct gyre_cpu_stats now = {
		.cores = (uint32_t)CPU_COUNT(&allowed),
		.quota_ns = quota.quota_ns,
		.period_ns = quota.period_ns,
		.periods = quota.periods,
		.throttled_periods = quota.throttled_periods,
		.throttled_ns = quota.throttled_ns,
	};

	sized_export(stats, size, &now, sizeof(now));
	if (error == -ENOENT)
		return fail(error, "the CPU quota is unknown: the process's cgroup is not mounted");
	errno = -error;
	return error ? fail_errno("cannot read the process's CPU quota") : 0;
}
