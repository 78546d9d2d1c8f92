/* SPDX-License-Identifier: BSD-3-Clause */

/* What the examples share. In each, servers and clients have one process and one reactor. */
#pragma once

#include <gyre/gyre.h>

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PAYLOAD (1U << 20) /* so that the default pool holds several servers' reserves */
#define MAX_PIECES  (MAX_PAYLOAD / GYRE_BUFFER_MAX)

static inline void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

static inline void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		err(1, "calloc");
	return memory;
}

static inline struct gyre *start(void)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	must(gyre_start(&opts, &gyre));
	return gyre;
}

static inline struct gyre_server_opts server_opts(const struct gyre_method *methods, size_t count)
{
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = count;
	opts.max_payload = MAX_PAYLOAD;
	return opts;
}

/* Starts a server, and returns its address, which the next call overwrites. */
static inline const char *listen_with(struct gyre *gyre, struct gyre_server_opts opts)
{
	static char address[GYRE_ADDRESS_MAX];
	struct gyre_server *server;

	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, "tcp://127.0.0.1:0", address));
	return address;
}

/* Starts a server, and returns a channel to it. */
static inline struct gyre_channel *serve(struct gyre *gyre, struct gyre_server_opts opts)
{
	struct gyre_channel *channel;

	must(gyre_channel_open(gyre_reactor_at(gyre, 0), listen_with(gyre, opts), NULL, &channel));
	return channel;
}

/* Makes a blocking call that must be answered. */
static inline struct gyre_result ask(struct gyre_channel *channel, const struct gyre_call *call)
{
	struct gyre_result result;

	must(gyre_call_blocking(channel, call, &result, sizeof(result), NULL));
	return result;
}
