/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks what a process like this one would get: locked memory, hugepages and cores. */
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#include <gyre/gyre.h>

#include "checkup.h"

#define MIB (UINT64_C(1) << 20)
/* For completion queues and queue pairs, which are locked too. */
#define QUEUE_ALLOWANCE (16 * MIB)

/* The value of the line "NAME: value" in a file of /proc. */
static const char *proc_value(struct survey *survey, const char *path, const char *name)
{
	const char *key = survey_format(survey, "\n%s:", name);
	const char *value = strstr(survey_read(survey, "%s", path), key);

	if (!value)
		return "";
	value += strlen(key);
	value += strspn(value, " \t");
	return survey_format(survey, "%.*s", (int)strcspn(value, "\n"), value);
}

static uint64_t default_pool_bytes(void)
{
	struct gyre_opts opts;

	gyre_opts_init(&opts, sizeof(opts));
	return opts.pool_bytes;
}

/* The capability counts only in the first user namespace, which maps every id. */
static bool may_lock_all(struct survey *survey)
{
	const char *capabilities = proc_value(survey, "/proc/self/status", "CapEff");

	return strtoull(capabilities, NULL, 16) >> CAP_IPC_LOCK & 1 &&
	       g_str_has_suffix(survey_read(survey, "/proc/self/uid_map"), " 4294967295");
}

static void check_memlock(struct checkup *checkup)
{
	uint64_t devices = survey_list(checkup->survey, SYSFS_RDMA)->len;
	uint64_t each = default_pool_bytes() + QUEUE_ALLOWANCE;
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY) {
		checkup_fact(checkup, "memlock", "unlimited");
		return;
	}

	bool exempt = may_lock_all(checkup->survey);

	checkup_fact(checkup, "memlock", "%ju KiB%s", (uintmax_t)limit.rlim_cur >> 10,
		     exempt ? ", which CAP_IPC_LOCK lifts for this user" : "");
	if (!exempt && limit.rlim_cur < devices * each)
		checkup_finding(
			checkup, STOPS, "memlock",
			"echo '* - memlock unlimited' >/etc/security/limits.d/rdma.conf  "
			"# then log in again; in a systemd unit: LimitMEMLOCK=infinity",
			"The limit on locked memory is %ju KiB. The default pool and its queues "
			"take about %ju KiB on each device in use, and this host has %ju.",
			(uintmax_t)limit.rlim_cur >> 10, (uintmax_t)each >> 10, (uintmax_t)devices);
}

static uint64_t meminfo(struct survey *survey, const char *name)
{
	return strtoull(proc_value(survey, "/proc/meminfo", name), NULL, 10);
}

static void check_hugepages(struct checkup *checkup)
{
	struct survey *survey = checkup->survey;
	uintmax_t size = meminfo(survey, "Hugepagesize") << 10;
	uintmax_t total = meminfo(survey, "HugePages_Total");
	uintmax_t spare = meminfo(survey, "HugePages_Free") - meminfo(survey, "HugePages_Rsvd");

	if (!size) {
		checkup_fact(checkup, "hugepages", "not in this kernel");
		return;
	}

	uintmax_t needed = (default_pool_bytes() + size - 1) / size;

	checkup_fact(checkup, "hugepages", "%ju of %ju free, %ju KiB each", spare, total,
		     size >> 10);
	if (spare < needed)
		checkup_finding(
			checkup, SLOWS, "hugepages",
			survey_format(survey, "sysctl vm.nr_hugepages=%ju", total + needed - spare),
			"The default pool takes %ju hugepages, and %ju are free. Gyre would use "
			"ordinary pages.",
			needed, spare);
}

static const char *allowed_cores(struct survey *survey)
{
	return proc_value(survey, "/proc/self/status", "Cpus_allowed_list");
}

void check_resources(struct checkup *checkup)
{
	check_memlock(checkup);
	check_hugepages(checkup);
	checkup_fact(checkup, "allowed cores", "%s", allowed_cores(checkup->survey));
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

void check_resources_near(struct checkup *checkup, const struct port *port)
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
	if (port->state == IBV_PORT_ACTIVE &&
	    !masks_overlap(survey_read(survey, "%s/local_cpus", device),
			   proc_value(survey, "/proc/self/status", "Cpus_allowed")))
		checkup_finding(checkup, SLOWS, "far-cores",
				survey_format(survey, "taskset -c %s COMMAND", near),
				"%s is on NUMA node %s, but none of the allowed cores (%s) is.",
				checkup->subject, node, allowed_cores(survey));
}
