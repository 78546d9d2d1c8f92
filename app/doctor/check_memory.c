/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks the memory that a process like this one would get: locked memory and hugepages. */
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#include <gyre/gyre.h>

#include "checkup.h"
#include "units.h"

#define SYSFS_HUGEPAGES "/sys/kernel/mm/hugepages"

#define MIB (UINT64_C(1) << 20)
/* For completion queues and queue pairs, which are locked too. */
#define QUEUE_ALLOWANCE (16 * MIB)

/* The capability counts only in the first user namespace, which maps every id. */
static bool may_lock_all(struct survey *survey)
{
	const char *capabilities = survey_status(survey, "CapEff");

	return strtoull(capabilities, NULL, 16) >> CAP_IPC_LOCK & 1 &&
	       g_str_has_suffix(survey_read(survey, "/proc/self/uid_map"), " 4294967295");
}

/* The devices that the pool could be registered with. Any host with a port needs one. */
static unsigned count_devices(const struct checkup *checkup)
{
	const struct port *port;
	const char *device = "";
	unsigned count = 0;

	list_for_each(port, checkup->ports_in_use) {
		count += strcmp(port->device, device) != 0;
		device = port->device;
	}
	return MAX(count, checkup->survey->ports->len > 0);
}

static void check_memlock(struct checkup *checkup, size_t pool_bytes)
{
	uintmax_t devices = count_devices(checkup), each = pool_bytes + QUEUE_ALLOWANCE;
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
			"ulimit -l unlimited\n"
			"# in a systemd unit: LimitMEMLOCK=infinity\n"
			"# in Docker: --ulimit memlock=-1\n"
			"# in a pod: IPC_LOCK if it runs as root, or else LimitMEMLOCK for "
			"containerd",
			"The limit on locked memory is %ju KiB. The default pool and its queues "
			"need about %ju KiB: %ju for each device in use.",
			(uintmax_t)limit.rlim_cur >> 10, devices * each >> 10, each >> 10);
}

/* /proc/meminfo knows only the default size, so this goes by the folder of each size. */
static void describe_hugepages(struct checkup *checkup)
{
	struct survey *survey = checkup->survey;
	GPtrArray *sizes = survey_list(survey, SYSFS_HUGEPAGES);
	const char *size; /* "hugepages-2048kB" */

	list_for_each(size, sizes) {
		const char *folder = survey_format(survey, SYSFS_HUGEPAGES "/%s", size);
		uint64_t bytes = strtoull(size + strlen("hugepages-"), NULL, 10) << 10;

		checkup_fact(checkup, survey_format(survey, "%s pages", label_size(bytes).text),
			     "%s in all, %s free, and %s of those reserved",
			     survey_read(survey, "%s/nr_hugepages", folder),
			     survey_read(survey, "%s/free_hugepages", folder),
			     survey_read(survey, "%s/resv_hugepages", folder));
	}
}

/* Keeps the library's line about hugepages, which it logs on the thread that starts the runtime. */
static void keep_hugepage_line(enum gyre_log_level level, const char *line, void *kept)
{
	if (strstr(line, "hugepages"))
		g_string_assign(kept, line);
}

/* The library logs "using ordinary pages: SHORTAGE; REMEDY", and may go on about 1 GiB pages. */
static void report_ordinary_pages(struct checkup *checkup, const char *line)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"^using ordinary pages: (.*?); (?:to add them: )?(.*?)(?:\\. |$)", line, 0, 0);
	bool understood = g_strv_length(parts) >= 3;

	checkup_finding(checkup, SLOWS, "hugepages", understood ? parts[2] : "add hugepages",
			"Gyre would use ordinary pages: %s.", understood ? parts[1] : line);
}

/*
 * Whether a pool gets hugepages depends on the sizes, on other processes' reservations, on NUMA
 * nodes, and on cgroups that a container cannot even see. So this starts a runtime, and looks.
 */
static void try_pool(struct checkup *checkup, struct gyre_opts *opts)
{
	g_autoptr(GString) line = g_string_new(NULL);
	struct gyre_pool_stats pool;
	struct gyre *gyre;

	opts->cores = "";
	opts->monitor = false;
	gyre_log_set(keep_hugepage_line, line, GYRE_LOG_NOTICE);

	int error = gyre_start(opts, &gyre);

	if (!error) {
		gyre_pool_stats(gyre, &pool, sizeof(pool));
		gyre_stop(gyre, 0);
	}
	gyre_log_set(NULL, NULL, GYRE_LOG_ERROR);
	if (error) {
		checkup_finding(checkup, STOPS, "no-runtime", "mend the cause that is named",
				"Gyre cannot start here, on any transport: %s.", gyre_last_error());
		checkup_unchecked(checkup, "hugepages, since no runtime starts");
		return;
	}
	checkup_fact(checkup, "default pool", "%s, on pages of %s",
		     label_size(opts->pool_bytes).text, label_size(pool.page_bytes).text);
	if (!pool.hugepages)
		report_ordinary_pages(checkup, line->str);
	else if (line->len)
		checkup_note(checkup, "In a trial, %s.", line->str);
}

void check_memory(struct checkup *checkup)
{
	struct gyre_opts opts;

	gyre_opts_init(&opts, sizeof(opts));
	checkup->subject = THIS_HOST;
	check_memlock(checkup, opts.pool_bytes);
	describe_hugepages(checkup);
	try_pool(checkup, &opts);
}
