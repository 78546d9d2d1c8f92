/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks the cores that a process like this one may use: its CPU quota, and their NUMA nodes. */
#include <string.h>

#include <gyre/gyre.h>

#include "checkup.h"
#include "cpu_quota.h"
#include "units.h"

static void report_quota(struct checkup *checkup, const struct cpu_quota *quota, unsigned cores)
{
	unsigned spinners = cpu_quota_spinners(quota);
	const char *room =
		spinners ? survey_format(checkup->survey, "at most %u", spinners) : "none";

	checkup_finding(
		checkup, SLOWS, "cpu-quota",
		"lift the quota, and give the process whole cores with a cpuset\n"
		"# in Docker: --cpuset-cpus in place of --cpus; in a systemd unit: AllowedCPUs=\n"
		"# in a pod: whole CPUs under the static CPU manager policy, or no CPU limit",
		"A CPU quota allows %.3g CPUs on %u %s. A polling reactor uses a whole CPU, so %s "
		"can poll. Once the quota is used up, the kernel stops every thread for the rest "
		"of a period of %s. By default Gyre starts fewer reactors, or lets them sleep.",
		cpu_quota_cpus(quota), cores, cores == 1 ? "core" : "cores", room,
		label_time((double)quota->period_ns).text);
}

static void check_quota(struct checkup *checkup)
{
	struct gyre_cpu_stats cpu;
	struct cpu_quota quota;
	int error = cpu_quota_read("", &quota);

	if (error) {
		checkup_unchecked(checkup,
				  "the CPU quota, since the process's cgroup cannot be read");
		return;
	}
	if (!quota.quota_ns) {
		checkup_fact(checkup, "CPU quota", "none in the cgroups that are visible here");
		return;
	}
	checkup_fact(checkup, "CPU quota", "%.3g CPUs, set in %s; used up in %ju of %ju periods",
		     cpu_quota_cpus(&quota), quota.group, (uintmax_t)quota.throttled_periods,
		     (uintmax_t)quota.periods);
	gyre_cpu_stats(&cpu, sizeof(cpu));
	if (cpu_quota_binds(&quota, cpu.cores))
		report_quota(checkup, &quota, cpu.cores);
}

/* The kernel prints both masks in hexadecimal, with the lowest cores last. */
static bool masks_overlap(const char *a, const char *b)
{
	for (size_t i = strlen(a), j = strlen(b); i > 0 && j > 0; i--, j--)
		if (a[i - 1] != ',' &&
		    g_ascii_xdigit_value(a[i - 1]) & g_ascii_xdigit_value(b[j - 1]))
			return true;
	return false;
}

static void check_nearness(struct checkup *checkup, const struct port *port)
{
	struct survey *survey = checkup->survey;
	const char *device = survey_format(survey, SYSFS_RDMA "/%s/device", port->device);
	const char *node = survey_read(survey, "%s/numa_node", device);
	const char *near = survey_read(survey, "%s/local_cpulist", device);

	if (!g_ascii_isdigit(*node) || !*near) {
		checkup_fact(checkup, "NUMA node", "none");
		return;
	}
	checkup_fact(checkup, "NUMA node", "%s, with cores %s", node, near);
	if (!masks_overlap(survey_read(survey, "%s/local_cpus", device),
			   survey_status(survey, "Cpus_allowed")))
		checkup_finding(checkup, SLOWS, "far-cores",
				survey_format(survey, "taskset -c %s COMMAND", near),
				"%s is on NUMA node %s, but none of the allowed cores (%s) is.",
				checkup->subject, node, survey_status(survey, "Cpus_allowed_list"));
}

void check_cores(struct checkup *checkup)
{
	const char *allowed = survey_status(checkup->survey, "Cpus_allowed_list");
	const struct port *port;

	checkup->subject = THIS_HOST;
	checkup_fact(checkup, "allowed cores", "%s", *allowed ? allowed : "unknown");
	check_quota(checkup);
	list_for_each(port, checkup->ports_in_use) {
		checkup->subject = port->name;
		if (*allowed)
			check_nearness(checkup, port);
		else
			checkup_unchecked(checkup, "the NUMA node of the cores, without /proc");
	}
}
