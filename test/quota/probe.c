/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Prints what Gyre makes of a CPU quota.
 *
 *   quota-probe read ROOT        the quota in a tree of files
 *   quota-probe start            the reactors that a runtime has by default
 *   quota-probe poller           the reactors, once the first has a poller without a descriptor
 *   quota-probe spin CORES       the statistics, once the log has told of throttling
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gyre/gyre.h>

#include "cpu_quota.h"
#include "latch.h"

static struct latch throttled;

static int read_tree(const char *root)
{
	struct cpu_quota quota;
	int error = cpu_quota_read(root, &quota);

	if (error)
		puts(strerrorname_np(-error));
	else if (quota.quota_ns == 0)
		puts("none");
	else
		printf("%g %s spinners=%u throttled=%" PRIu64 "/%" PRIu64 " ns=%" PRIu64 "\n",
		       cpu_quota_cpus(&quota), quota.group + strlen(root),
		       cpu_quota_spinners(&quota), quota.throttled_periods, quota.periods,
		       quota.throttled_ns);
	return EXIT_SUCCESS;
}

static void on_log(enum gyre_log_level level, const char *line, void *arg)
{
	gyre_log_stderr(level, line, NULL);
	if (strstr(line, "has throttled"))
		latch_open(&throttled);
}

static bool poll_nothing(void *arg)
{
	return false;
}

static void add_poller(void *reactor)
{
	struct gyre_poller *poller;

	if (gyre_poller_create(reactor, poll_nothing, NULL, -1, &poller))
		errx(EXIT_FAILURE, "%s", gyre_last_error());
}

static void print_reactor(void *reactor)
{
	struct gyre_reactor_stats stats;

	gyre_reactor_stats(reactor, &stats, sizeof(stats));
	printf("%s-%s ", stats.core == GYRE_CORE_ANY ? "unpinned" : "pinned",
	       gyre_mode_name(stats.mode));
}

static void print_throttling(void)
{
	struct gyre_cpu_stats stats;

	latch_wait(&throttled);
	if (gyre_cpu_stats(&stats, sizeof(stats)))
		errx(EXIT_FAILURE, "%s", gyre_last_error());
	printf("quota=%" PRIu64 "/%" PRIu64 " throttled=%" PRIu64 "/%" PRIu64 " ns=%" PRIu64 " ",
	       stats.quota_ns, stats.period_ns, stats.throttled_periods, stats.periods,
	       stats.throttled_ns);
}

int main(int argc, char **argv)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	if (argc < 2)
		errx(2, "give a command");
	if (argc == 3 && strcmp(argv[1], "read") == 0)
		return read_tree(argv[2]);
	latch_init(&throttled);
	gyre_log_set(on_log, NULL, GYRE_LOG_NOTICE);
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = argv[2];
	opts.pool_bytes = 8U << 20;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	if (gyre_start(&opts, &gyre))
		errx(EXIT_FAILURE, "%s", gyre_last_error());

	struct gyre_reactor *first = gyre_reactor_at(gyre, 0);

	if (strcmp(argv[1], "poller") == 0)
		gyre_reactor_post_wait(first, add_poller, first);
	if (strcmp(argv[1], "spin") == 0)
		print_throttling();
	for (unsigned i = 0; i < gyre_reactor_count(gyre); i++)
		gyre_reactor_post_wait(gyre_reactor_at(gyre, i), print_reactor,
				       gyre_reactor_at(gyre, i));
	putchar('\n');
	return gyre_stop(gyre, GYRE_SEC) ? EXIT_FAILURE : EXIT_SUCCESS;
}
