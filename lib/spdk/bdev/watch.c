/* SPDX-License-Identifier: BSD-3-Clause */

#include "watch.h"

#include <spdk/log.h>
#include <spdk/thread.h>

#define PERIOD_US 10000
#define TURNS_MAX 16 /* in one round */

static struct {
	struct gyre_reactor *reactor;
	struct spdk_poller *poller;
	void (*review)(void);
	gyre_done_fn stopped;
	bool drained;
} watch;

static const void *identity(void)
{
	return spdk_get_thread();
}

static int gyre_watch(void *unused)
{
	int turns = 0;

	while (turns < TURNS_MAX && gyre_reactor_poll(watch.reactor) > 0)
		turns++;
	watch.review();
	if (watch.drained && gyre_reactor_destroy(watch.reactor) == 0) {
		watch.reactor = NULL;
		spdk_poller_unregister(&watch.poller);
		if (gyre_spdk_stop(watch.stopped, NULL) != 0)
			watch.stopped(0, NULL);
	}
	return turns > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static int make_reactor(struct gyre *gyre)
{
	struct gyre_reactor_opts opts;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.identity = identity;

	int error = gyre_reactor_create(gyre, &opts, &watch.reactor);

	if (error) {
		SPDK_ERRLOG("gyre: %s\n", gyre_last_error());
		return error;
	}
	watch.drained = false;
	watch.poller = SPDK_POLLER_REGISTER(gyre_watch, NULL, PERIOD_US);
	if (watch.poller)
		return 0;
	gyre_reactor_destroy(watch.reactor);
	watch.reactor = NULL;
	return -ENOMEM;
}

int watch_start(void (*review)(void), struct gyre_reactor **reactor)
{
	struct gyre *gyre;
	int error = 0;

	if (!watch.reactor) {
		error = gyre_spdk_start(NULL, &gyre);
		if (!error && (error = make_reactor(gyre)) != 0)
			gyre_spdk_stop(NULL, NULL);
	}
	watch.review = review;
	*reactor = watch.reactor;
	return error;
}

static void note_drained(int error, void *unused)
{
	watch.drained = true;
}

void watch_stop(gyre_done_fn done)
{
	watch.stopped = done;
	if (watch.reactor)
		gyre_reactor_drain(watch.reactor, GYRE_SEC, note_drained, NULL);
	else
		done(0, NULL);
}
