/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels and calls that take notes of what happens to them. */
#pragma once

#include <gyre/gyre.h>

#include "server.h"

struct client {
	struct gyre_channel *channel; /* NULL once closed */
	struct gyre_reactor *reactor;
	struct done *finished;
	struct call *calls;
	bool submitting;

	_Atomic enum gyre_channel_state state;
	atomic_uint ups;
	atomic_uint downs;
	atomic_uint sessions;
	atomic_uint rooms;

	/* Of the latest event that was up, and of the latest that was down. */
	char rail[GYRE_ADDRESS_MAX];
	char greeting[GYRE_GREETING_MAX];
	size_t greeting_len;
	uint64_t incarnation;
	int renewal;
	int error;
	char cause[KIB]; /* after the address of its rail */
};

/* Patient with a slow machine, and quick to try again. */
struct gyre_channel_opts channel_opts(void);

/* NULL stands for channel_opts(). client_new() takes a new reactor. */
struct client *client_open(struct gyre_reactor *reactor, const char *addresses,
			   const struct gyre_channel_opts *opts);
struct client *client_new(const char *addresses, const struct gyre_channel_opts *opts);

/* Both wait for that state, and return the client. */
struct client *client_up(struct client *client);
struct client *client_down(struct client *client);

/* Starts to close it; `finished` notes the end. */
void client_close(struct client *client, uint64_t drain_ns);

struct gyre_channel_stats client_stats(struct client *client);

/* How many of its calls wait for that. */
unsigned client_waiting(struct client *client, enum gyre_wait reason);

struct done *fence_start(struct client *client, uint64_t timeout_ns);

/* A server, and a client that is up, each on a new reactor. */
struct pair {
	struct server *server;
	struct client *client;
};

struct pair pair_new(const struct gyre_server_opts *server, const struct gyre_channel_opts *client);

/* When the test ends, each call that was accepted must have completed once, without poison. */
struct call {
	struct gyre_call spec;
	struct order order;
	gyre_call_id id;
	struct client *client;
	struct call *next;
	const struct iovec *reply; /* of `spec` at the start, which a test may then overwrite */

	unsigned completions;
	bool premature;            /* it completed inside the function that started it */
	bool poisoned;             /* its reply's payload had bytes of a free buffer */
	struct gyre_result result; /* with copies of the reply */
	uint8_t args[GYRE_ARGS_MAX];
	char cause[512];
	char text[GYRE_TEXT_MAX];

	/* Set `keeps` to have the result's `buffers` kept, and free those. Else they are stale. */
	bool keeps;
};

/* An order that no other call of this process has. */
struct order order_new(size_t write_bytes, size_t read_bytes);

/* Describes a call with a patterned payload, and memory for the reply's. */
struct call *call_new(uint32_t method, size_t write_bytes, size_t read_bytes);

/* The same with GYRE_CALL_ANY_REPLY. Its result's `payload` is a copy of its `buffers`. */
struct call *call_unsized(uint32_t method, size_t write_bytes, size_t read_bytes);

/* Has such a call give new memory, in two uneven pieces, when it is told the size. */
struct call *call_giving_memory(struct call *call);

/* A new call with the method and the memory of another. */
struct call *call_like(const struct call *model);

/* Has a call use other memory, which for the payload it fills. */
void call_set_payload(struct call *call, const struct iovec *iov, size_t count);
void call_set_reply(struct call *call, const struct iovec *iov, size_t count);

/* The gyre_result_fn of such a call, whose `client` and `reply` are set. */
void call_note_result(const struct gyre_result *result, void *call);

int call_try(struct client *client, struct call *call);
struct call *call_start(struct client *client, struct call *call);
void call_cancel(struct call *call);

/* Waits for a call to complete. */
const struct gyre_result *call_await(struct call *call);

/* Waits likewise, and says whether the server was content and its reply is what was ordered. */
bool call_succeeds(struct call *call);

#define CHECK_FAILS(call, expected_error, expected_outcome)                                        \
	do {                                                                                       \
		const struct gyre_result *failed = call_await(call);                               \
		CHECK_EQ(failed->error, expected_error);                                           \
		CHECK_EQ(failed->outcome, expected_outcome);                                       \
	} while (0)

/* Shorthands: a new call that has started, and a WORK call from start to success. */
struct call *ask(struct client *client, uint32_t method, size_t write_bytes, size_t read_bytes);
bool round_trip(struct client *client, size_t write_bytes, size_t read_bytes);

/* Starts many calls with the same sizes. */
struct call **ask_many(struct client *client, unsigned count, uint32_t method, size_t write_bytes,
		       size_t read_bytes);
bool all_succeed(struct call **calls, unsigned count);

/* Starts a call like that HOLD call, with a deadline that is near, yet lets its handler run. */
struct call *start_with_near_deadline(struct pair pair, const struct call *model);
