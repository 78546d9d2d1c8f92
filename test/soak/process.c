/* SPDX-License-Identifier: BSD-3-Clause */

/* The faults that a process of the soak test inflicts on itself, and what it uses. */
#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "soak.h"

void sleep_ms(unsigned ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000L };

	while (nanosleep(&left, &left) != 0 && errno == EINTR)
		;
}

void post_drained(int error, void *arg)
{
	if (error != 0)
		FAIL("a channel or the server did not drain: %s", strerror(-error));
	sem_post(arg);
}

void await_drained(sem_t *drained)
{
	while (sem_wait(drained) != 0)
		;
	sem_destroy(drained);
}

/* Takes every free buffer for a while, and scribbles on it. */
static void starve(struct gyre *gyre, unsigned ms)
{
	const size_t sizes[] = { GYRE_BUFFER_MAX, 8192 };
	void *held = NULL, *buffer;

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		while (gyre_buffer_alloc(gyre, NULL, sizes[i], &buffer) == 0) {
			memset(buffer, 0xdd, sizes[i]);
			*(void **)buffer = held;
			held = buffer;
		}
	}
	sleep_ms(ms);
	while (held != NULL) {
		buffer = held;
		held = *(void **)buffer;
		MUST(gyre_buffer_free(gyre, NULL, buffer));
	}
}

struct gyre *process_start(const char *name, const struct ledger *ledger)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	/*
	 * Left to itself, glibc raises this limit at each large free. It then keeps such blocks,
	 * and hands out their resident pages as the untouched tables of a server that is made
	 * later.
	 */
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	/* Nor must the kernel round a few resident pages up to a huge one. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	gyre_log_set(gyre_log_stderr, (void *)name,
		     getenv("SOAK_VERBOSE") ? GYRE_LOG_DEBUG : GYRE_LOG_ERROR);
	gyre_opts_init(&opts, sizeof(opts));
	opts.reactor.mode = GYRE_MODE_EVENT;
	opts.pool_bytes = 32U << 20;
	MUST(gyre_start(&opts, &gyre));

	/* Memory of a fixed size is touched now, or its first use would look like growth. */
	starve(gyre, 0);
	for (uint32_t i = 0; i < ledger->capacity; i++)
		(void)atomic_load(&ledger->calls[i].runs);
	return gyre;
}

/* Returns how many descriptors the process has, after showing each to `visit`, unless NULL. */
static unsigned each_descriptor(void (*visit)(int fd))
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned count = 0;

	if (folder == NULL)
		err(EXIT_FAILURE, "/proc/self/fd");
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		if (entry->d_name[0] == '.')
			continue;
		if (visit != NULL)
			visit((int)strtol(entry->d_name, NULL, 10));
		count++;
	}
	closedir(folder);
	return count - 1;
}

/* Breaks half of the TCP and shared-memory links. The standard streams may be sockets too. */
static void maybe_cut(int fd)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t length = sizeof(peer);

	if (fd > 2 && getpeername(fd, (struct sockaddr *)&peer, &length) == 0 &&
	    peer.ss_family != AF_NETLINK && random_below(2) == 0)
		shutdown(fd, SHUT_RDWR);
}

static void switch_mode(struct gyre *gyre)
{
	struct gyre_reactor *reactor =
		gyre_reactor_at(gyre, random_below(gyre_reactor_count(gyre)));

	MUST(gyre_reactor_set_mode(reactor, GYRE_MODE_POLL));
	sleep_ms(random_below(20));
	MUST(gyre_reactor_set_mode(reactor,
				   random_below(2) ? GYRE_MODE_EVENT : GYRE_MODE_ADAPTIVE));
}

void process_act(struct gyre *gyre, enum action action)
{
	if (action == ACTION_CUT)
		each_descriptor(maybe_cut);
	else if (action == ACTION_STARVE)
		starve(gyre, random_below(500));
	else if (action == ACTION_SWITCH_MODE)
		switch_mode(gyre);
}

static long resident_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256];
	long kib = -1;

	if (file == NULL)
		err(EXIT_FAILURE, "/proc/self/smaps_rollup");
	while (kib < 0 && fgets(line, sizeof(line), file) != NULL)
		if (strncmp(line, "Rss:", 4) == 0)
			kib = strtol(line + 4, NULL, 10);
	fclose(file);
	if (kib <= 0)
		FAIL("/proc/self/smaps_rollup has no resident size");
	return kib;
}

struct reading {
	struct gyre_reactor *reactor;
	struct gyre_reactor_stats stats;
};

static void read_reactor(void *arg)
{
	struct reading *reading = arg;

	MUST(gyre_reactor_stats(reading->reactor, &reading->stats, sizeof(reading->stats)));
}

struct usage process_usage(struct gyre *gyre)
{
	struct usage usage = { 0 };
	struct gyre_pool_stats pool;

	for (unsigned i = 0; i < gyre_reactor_count(gyre); i++) {
		struct reading reading = { .reactor = gyre_reactor_at(gyre, i) };

		gyre_reactor_post_wait(reading.reactor, read_reactor, &reading);
		usage.connections += reading.stats.links;
	}
	gyre_pool_stats(gyre, &pool, sizeof(pool));
	usage.free_buffers = pool.small.free + pool.large.free;
	usage.descriptors = each_descriptor(NULL);
	malloc_trim(0);
	usage.resident_kib = resident_kib();
	return usage;
}
