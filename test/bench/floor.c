/* SPDX-License-Identifier: BSD-3-Clause */

/* Bounces a message between two pinned processes, and prints the median round trip in us. */
#include "floor.h"

#include "histogram.h"
#include "units.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MESSAGE_MAX (64U << 10)
#define BATCH       256

static _Alignas(4096) unsigned char sent[MESSAGE_MAX], received[MESSAGE_MAX];
static struct histogram round_trips;

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The clock is read within each round trip, so a slow one would raise the floor. */
static uint64_t ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return now_ns();
#endif
}

static void pin(uint32_t core)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(core, &set);
	if (sched_setaffinity(0, sizeof(set), &set) != 0)
		err(EXIT_FAILURE, "core %u", core);
}

_Noreturn static void serve(uint32_t core, size_t size)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pin(core);
	for (;;) {
		path_receive(SERVER, received, size);
		path_send(SERVER, received, size);
	}
}

/* Returns the median, in microseconds. */
static double measure(size_t size, double seconds)
{
	memset(&round_trips, 0, sizeof(round_trips));

	uint64_t start_ns = now_ns(), start = ticks(), since, elapsed_ns;

	do {
		since = ticks();
		for (int i = 0; i < BATCH; i++) {
			path_send(CLIENT, sent, size);
			path_receive(CLIENT, received, size);

			uint64_t now = ticks();

			histogram_add(&round_trips, now - since);
			since = now;
		}
		elapsed_ns = now_ns() - start_ns;
	} while ((double)elapsed_ns < seconds * 1e9);
	return histogram_quantile(&round_trips, 0.5) * (double)elapsed_ns /
	       (double)(since - start) / 1e3;
}

int main(int argc, char **argv)
{
	uint32_t server_core, client_core;
	double seconds;
	uint64_t size;

	if (argc != 5 || !parse_size(argv[1], 1, MESSAGE_MAX, &size) ||
	    !parse_real(argv[2], 0, 60, &seconds) ||
	    !parse_count(argv[3], 0, CPU_SETSIZE - 1, &server_core) ||
	    !parse_count(argv[4], 0, CPU_SETSIZE - 1, &client_core))
		errx(2, "give SIZE (up to 64k), SECONDS (up to 60), SERVER_CORE and CLIENT_CORE");
	path_open(size);

	pid_t server = fork();

	if (server < 0)
		err(EXIT_FAILURE, "fork");
	/* Neither side would notice by itself that the other has gone. */
	alarm((unsigned)seconds + 15);
	if (server == 0)
		serve(server_core, size);
	pin(client_core);
	memset(sent, 'g', size);
	measure(size, seconds / 10);

	double median = measure(size, seconds);

	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	if (memcmp(sent, received, size) != 0)
		errx(EXIT_FAILURE, "the message came back changed");
	printf("%.4f\n", median);
	return EXIT_SUCCESS;
}
