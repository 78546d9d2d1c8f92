/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What many idle connections cost: the time to connect them, and the memory at each end.
 *
 *   crowd serve ADDRESS CORE COUNT MODE   serves up to COUNT connections, until it is killed
 *   crowd grow ADDRESS CORE COUNT MODE    grows to 100 connections, to 1,000, and so to COUNT
 *
 * The channels of one step are opened at once, as a program that knows no better would.
 */
#include "rig.h"

#include "units.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_STEP 100U

struct footprint {
	double resident_kib;
	double pool_buffers;
};

struct footprints {
	struct footprint client, server;
};

static struct gyre *gyre;
static struct gyre_channel *first;
static uint32_t opened;
static _Atomic uint32_t unconnected;

/* The figures in /proc/self/status lag behind. */
static double resident_kib(void)
{
	static const char key[] = "Rss:";
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256];
	double kib = 0;

	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) == 0)
			kib = strtod(line + strlen(key), NULL);
	}
	if (kib == 0)
		errx(EXIT_FAILURE, "cannot read the resident memory from /proc");
	fclose(file);
	return kib;
}

static struct footprint own_footprint(void)
{
	struct gyre_pool_stats pool;

	gyre_pool_stats(gyre, &pool, sizeof(pool));
	return (struct footprint){
		.resident_kib = resident_kib(),
		.pool_buffers =
			pool.small.total - pool.small.free + pool.large.total - pool.large.free,
	};
}

static void tell_footprint(struct gyre_request *request, void *arg)
{
	struct footprint footprint = own_footprint();

	gyre_reply(request,
		   &(struct gyre_reply){ .args = &footprint, .args_len = sizeof(footprint) });
}

static struct footprints take_footprints(void)
{
	struct footprints footprints = { .client = own_footprint() };
	struct gyre_result result;
	char reply[GYRE_ARGS_MAX];

	must(gyre_call_blocking(first, &(struct gyre_call){ 0 }, &result, sizeof(result), reply));
	if (result.args_len != sizeof(footprints.server))
		errx(EXIT_FAILURE, "the server is not `crowd serve`");
	memcpy(&footprints.server, reply, sizeof(footprints.server));
	return footprints;
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *has_been_up)
{
	if (event->state != GYRE_CHANNEL_UP || *(bool *)has_been_up)
		return;
	*(bool *)has_been_up = true;
	if (--unconnected == 0)
		rig_wake();
}

/* Returns the time until all are up, in milliseconds. */
static double connect_up_to(const char *address, uint32_t count, bool *has_been_up)
{
	uint64_t start = gyre_now();
	struct gyre_channel_opts opts;
	struct gyre_channel *channel;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.on_state = on_state;
	for (unconnected = count - opened; opened < count; opened++) {
		opts.arg = &has_been_up[opened];
		must(gyre_channel_open(gyre_reactor_at(gyre, 0), address, &opts, &channel));
		first = first ?: channel;
	}
	rig_await();
	return (double)(gyre_now() - start) / GYRE_MSEC;
}

static void print_growth(const char *end, struct footprint before, struct footprint after)
{
	printf("%u.%s-memory %.2f\n", opened, end,
	       (after.resident_kib - before.resident_kib) / (opened - 1));
	printf("%u.%s-buffers %.3f\n", opened, end,
	       (after.pool_buffers - before.pool_buffers) / (opened - 1));
}

/* The first connection is in no figure: it opens the device, and brings in the code. */
static void grow(const char *address, uint32_t count)
{
	bool *has_been_up = calloc(count, sizeof(*has_been_up));
	double ms = 0;

	if (!has_been_up)
		err(EXIT_FAILURE, "calloc");
	connect_up_to(address, 1, has_been_up);
	take_footprints();

	struct footprints before = take_footprints();

	for (uint32_t step = FIRST_STEP; opened < count; step = MIN(step * 10, count)) {
		if (opened > 1)
			printf("%u.linear %.3f\n", step, ms * (step - 1) / (opened - 1));
		ms += connect_up_to(address, step, has_been_up);

		struct footprints after = take_footprints();

		printf("%u.connect %.3f\n", opened, ms);
		print_growth("client", before.client, after.client);
		print_growth("server", before.server, after.server);
		fflush(stdout);
	}
	gyre_stop(gyre, 0);
	free(has_been_up);
}

static void serve(const char *address)
{
	char bound[GYRE_ADDRESS_MAX];

	rig_serve(gyre, tell_footprint, address, bound);
	printf("listening on %s\n", bound);
	fflush(stdout);
	pause();
}

int main(int argc, char **argv)
{
	enum gyre_mode mode = GYRE_MODE_POLL;
	uint32_t count;

	while (gyre_mode_name(mode) && strcmp(gyre_mode_name(mode), argv[argc - 1]) != 0)
		mode++;
	if (argc != 6 || !gyre_mode_name(mode) ||
	    (strcmp(argv[1], "serve") != 0 && strcmp(argv[1], "grow") != 0) ||
	    !parse_count(argv[4], FIRST_STEP, 16384, &count))
		errx(2, "give serve or grow, ADDRESS, CORE, COUNT (from 100 to 16384) and MODE");
	gyre = rig_start(argv[3], mode, argv[2], count);
	if (strcmp(argv[1], "serve") == 0)
		serve(argv[2]);
	else
		grow(argv[2], count);
	return EXIT_SUCCESS;
}
