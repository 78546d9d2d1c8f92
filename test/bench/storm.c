/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A storm of connects: keeps 64 channels connecting, and replaces each as soon as it is up. It says
 * when it has begun, and on SIGTERM prints how many came up in a second.
 */
#include "rig.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define AT_A_TIME 64U

static struct gyre_reactor *reactor;
static const char *address;
static _Atomic uint64_t connects;

static void open_one(int error, void *arg);

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	if (event->state != GYRE_CHANNEL_UP)
		return;
	gyre_channel_close(channel, 0, open_one, NULL);
	if (++connects == AT_A_TIME)
		rig_wake();
}

static void open_one(int error, void *arg)
{
	struct gyre_channel_opts opts;
	struct gyre_channel *channel;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.on_state = on_state;
	opts.key = rig_key;
	error = gyre_channel_open(reactor, address, &opts, &channel);
	must(error == -ESHUTDOWN ? 0 : error);
}

int main(int argc, char **argv)
{
	sigset_t stop;
	int received;

	if (argc < 3)
		errx(2, "give ADDRESS and CORE, and perhaps the word sealed");
	rig_seal_if(argv[3]);
	address = argv[1];
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);

	/* It shares a core with one end of the busy channel, so it must not spin. */
	struct gyre *gyre = rig_start(argv[2], GYRE_MODE_EVENT, address, 2 * AT_A_TIME);

	reactor = gyre_reactor_at(gyre, 0);
	for (unsigned i = 0; i < AT_A_TIME; i++)
		open_one(0, NULL);
	rig_await();
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	puts("storming");
	fflush(stdout);

	uint64_t start = gyre_now(), before = connects;

	sigwait(&stop, &received);
	printf("%.1f\n", (double)(connects - before) * GYRE_SEC / (double)(gyre_now() - start));
	gyre_stop(gyre, GYRE_SEC);
	return EXIT_SUCCESS;
}
