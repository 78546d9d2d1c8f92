/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends of one stream, on reactors that step() turns. The reader's arguments lead the handler
 * to this struct. Message n has n as its status, its arguments and the seed of its payload.
 */
#pragma once

#include "fixture.h"

#define ENDLESS    UINT32_MAX
#define END_STATUS 77
#define END_TEXT   "that is all"

struct flow {
	/* The plan. The server sends `total` messages as fast as it may, and then ends the stream.
	 */
	uint32_t total;
	bool stays_open;     /* it does not end it */
	const size_t *sizes; /* of the payloads, round and round */
	size_t size_count;
	uint32_t pause_at, cancel_at; /* the reader does that inside the message with this count */

	/* The server's end. */
	struct gyre_stream *stream;
	int accept_error;
	uint32_t sent;
	unsigned rooms, refusals;
	struct done ended;

	/* The client's end. Of the call, only `spec` and what on_end notes are used. */
	struct call *call;
	gyre_reader_id id;
	uint32_t received;

	const char *flaw;
};

/* The WORK methods accept at once. A test does that itself for the HOLD methods' requests. */
struct gyre_server_opts flow_server_opts(void);
int flow_accept(struct gyre_request *request);
struct pair stream_pair(void);

/* Makes a call to CUSTOM, the one method that is no stream. */
void check_call_passes(struct client *client);

/* These describe a flow for the method WORK. The last has messages of many sizes. */
struct flow *flow_of(uint32_t total, const size_t *sizes, size_t size_count);
struct flow *flow_new(uint32_t total, size_t size);
struct flow *mixed_flow(uint32_t total);

int flow_try(struct client *client, struct flow *flow);
struct flow *flow_open(struct client *client, struct flow *flow);

/* Both open a stream, and wait for one message. Then its server falls silent; or its reader pauses.
 */
struct flow *quiet_flow(struct client *client);
struct flow *stalled_flow(struct client *client, size_t size);

/* Has the server send what is left of `total`, as far as it has room. */
void flow_feed(struct flow *flow);

/* All wait, and check that no message was wrong. The last two wait for both ends. */
void flow_await(struct flow *flow, uint32_t received);
void flow_completes(struct flow *flow);
void flow_fails(struct flow *flow, int at_client, int at_server);

#define FLOW_CONTROL(function, flow) function((flow)->call->client->channel, (flow)->id)
