/* SPDX-License-Identifier: BSD-3-Clause */

/* What the programs of these tests share. */
#pragma once

#include "block/client.h"

#include <gyre/gyre.h>

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition))                                                                  \
			errx(EXIT_FAILURE, "line %d: %s", __LINE__, #condition);                   \
	} while (0)

static inline void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s (%s)", gyre_last_error(), strerror(-error));
}

static inline void say(const char *line, void *arg)
{
	warnx("%s", line);
}

/* A small runtime, with one reactor that sleeps. */
static inline struct gyre *runtime_start(void)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	char core[16];

	setvbuf(stdout, NULL, _IOLBF, 0);
	snprintf(core, sizeof(core), "%d", sched_getcpu());
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = core;
	opts.pool_bytes = 16 << 20;
	opts.reactor.mode = GYRE_MODE_EVENT;
	must(gyre_start(&opts, &gyre));
	return gyre;
}

static inline struct block_client *client_open(struct gyre *gyre, const char *address,
					       struct block_id volume)
{
	struct block_remote_opts opts = { .address = address,
					  .known.volume = volume,
					  .remedy = "start again",
					  .log.write = say };
	struct block_remote *remote;
	struct block_client *client;

	must(block_remote_create(&opts, &remote));
	must(block_client_open(remote, gyre_reactor_at(gyre, 0),
			       &(struct block_client_opts){ .depth = 4 }, &client));
	block_remote_release(remote);
	return client;
}

static inline void client_close_now(void *client)
{
	block_client_close(client, 0, NULL, NULL);
}

static inline void client_close(struct block_client *client)
{
	must(gyre_reactor_post_wait(block_client_reactor(client), client_close_now, client));
}
