/* SPDX-License-Identifier: BSD-3-Clause */

/* What the monitor needs beyond <gyre/stats.h>: chiefly, walks that can be taken up again. */
#pragma once

#include "rpc/handshake.h"

#define METHOD_NAME_BYTES    GYRE_NAME_MAX
#define SERVER_ADDRESSES_MAX 64U

/*
 * For reading what a stuck reactor owns, from another thread. It may move on at any moment, so the
 * value is only a hint, and must be checked before it is used as a pointer or an index.
 */
#define PEEKS       __attribute__((noinline, no_sanitize("thread")))
#define peek(value) (*(const volatile typeof(value) *)&(value))

struct shard;

struct shard_name {
	struct gyre_server *server;
	uint32_t server_number;
	int number;
	bool draining;
};

struct server_info {
	uint32_t number;
	bool closing;
	unsigned address_count;
	const char *addresses[SERVER_ADDRESSES_MAX];
};

/* What the statistics show of a channel's id. */
static inline uint64_t link_id(const struct secret *channel)
{
	uint64_t id = 0;

	for (unsigned i = 0; i < 6; i++)
		id = id << 8 | channel->bytes[i];
	return id;
}

/* On the reactor. A component is a channel, a shard, or neither. */
struct gyre_channel *component_channel(struct component *component);
struct shard *component_shard(struct component *component);
struct shard_name shard_name(const struct shard *shard);

/* Walks a few of the sessions. Each stays in one part for life. False: there are no more parts. */
bool shard_sessions_part(struct shard *shard, unsigned part,
			 void (*fn)(struct gyre_session *session, void *arg), void *arg);

/* Any thread. NULL: it has no such method. */
const char *server_method_name(const struct gyre_server *server, uint32_t method);

/* On the control thread. The second names the method whose handler is running, or returns NULL. */
void servers_describe(struct gyre *gyre, void (*fn)(const struct server_info *server, void *arg),
		      void *arg);
const char *servers_peek_handler(const struct gyre_reactor *reactor);
