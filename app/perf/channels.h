/* SPDX-License-Identifier: BSD-3-Clause */

/* The connections of one size: opening them, waiting for the server, and closing them. */
#ifndef PERF_CHANNELS_H
#define PERF_CHANNELS_H

#include "options.h"
#include "protocol.h"
#include "spreading.h"

#include <pthread.h>

struct client {
	const struct options *options;
	struct gyre *gyre;
	const char *address;
	unsigned reactor_count; /* of those that have a connection */
	bool met_server;        /* from then on, its absence is an outage to wait out */
};

static inline void client_set_mode(const struct client *client, enum gyre_mode mode)
{
	for (unsigned i = 0; i < client->reactor_count; i++)
		gyre_reactor_set_mode(gyre_reactor_at(client->gyre, i), mode);
}

struct connection {
	struct channels *channels;
	struct gyre_channel *channel; /* with --spread, the group's for the first rail */
	struct gyre_group *group;     /* NULL without --spread */
	bool has_been_up;
};

struct channels {
	/* The busy ones come first. Number i belongs to reactor i % reactor_count. */
	struct connection *connections;
	unsigned count;
	uint64_t reconnects_reported; /* those that are in some run's result already */

	pthread_mutex_t lock; /* for what follows, which the reactors write */
	unsigned up;
	unsigned closed;
	bool wrong_service;
	int error;
	char cause[768];
};

struct channels_stats {
	const char *transport; /* of the first connection's rail */
	bool sealed;
	uint32_t max_payload;
	uint64_t reconnects;
	struct rail_loads carried;
	/* Of the reactors, since they started. */
	uint64_t doorbells;
	uint64_t signalled;
	struct perf_paths paths;
};

/*
 * Opens every connection, asking the server for `mode`, and waits until all have been up. Returns
 * an exit status, and has explained a failure. channels_close() follows either way.
 */
int channels_open(struct channels *channels, struct client *client, enum gyre_mode mode);
void channels_close(struct channels *channels);

struct channels_stats channels_stats(const struct channels *channels);

#endif
