/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request: one call at the server, from its admission until its reply is acknowledged.
 *
 * Whatever else happens to it, its memory changes hands only while its transfer's hold is empty.
 * The application's struct gyre_request pointer is not a pointer to this, but a handle that is
 * revoked by the reply.
 */
#pragma once

#include <gyre/request.h>
#include <gyre/stats.h>

#include "env/handle.h"
#include "rpc/server/buffers.h"
#include "rpc/server/transfer.h"

enum request_state {
	REQUEST_FREE,      /* The struct is unused. */
	REQUEST_RESERVED,  /* Its buffers are set aside for a call that has not started. */
	REQUEST_RECEIVING, /* Its bulk payload is moving in, ahead of the handler. */
	REQUEST_RUNNING,   /* The application holds it, and owes it a reply. */
	REQUEST_FETCHING,  /* The application holds it, and has asked for its payload. */
	REQUEST_REPLYING,  /* It has been answered, and the reply is yet to be sent. */
	REQUEST_KEPT,      /* The reply has been sent, and is kept until it is acknowledged. */
	REQUEST_ENDING,    /* It is over, and is freed as soon as its hold is empty. */
	REQUEST_STATES,
};

static const uint8_t request_moves[REQUEST_STATES] = {
	[REQUEST_FREE] = STATES(REQUEST_RESERVED),
	[REQUEST_RESERVED] = STATES(REQUEST_RECEIVING, REQUEST_RUNNING, REQUEST_ENDING),
	[REQUEST_RECEIVING] = STATES(REQUEST_RUNNING, REQUEST_ENDING),
	[REQUEST_RUNNING] = STATES(REQUEST_FETCHING, REQUEST_REPLYING, REQUEST_ENDING),
	[REQUEST_FETCHING] = STATES(REQUEST_RUNNING),
	[REQUEST_REPLYING] = STATES(REQUEST_KEPT, REQUEST_ENDING),
	/* The slot's next call takes the request over; or the client asks for the reply again. */
	[REQUEST_KEPT] = STATES(REQUEST_RESERVED, REQUEST_REPLYING, REQUEST_ENDING),
	[REQUEST_ENDING] = STATES(REQUEST_FREE),
};

#define METHOD_NAME_MAX 64U

struct method {
	gyre_handler_fn handler;
	void *arg;
	uint16_t number;
	uint16_t index; /* in the application's table */
	uint8_t class_id;
	bool idempotent;
	bool own_memory;
	bool fills_reply;
	char name[METHOD_NAME_MAX];
};

/* What has happened to a request so far, whatever its state is now. */
struct request_history {
	int16_t error;         /* why it was cancelled or has failed, or 0 */
	uint8_t stalled_ticks; /* of the session's heartbeat, since it last made progress */
	uint8_t lag_ticks;     /* of progress.c, for which it has been waiting for its client */
	bool on_link;          /* the client has sent its REQUEST on the link in use */
	bool bulk;             /* its payload or its reply may be bulk */
	bool rerun;            /* its idempotent handler had run for this call before */
	bool fetched : 1;      /* gyre_request_fetch() has been called */
	bool owes_let_go : 1;  /* the client has cancelled it, and waits for LET_GO */
};

struct reply {
	int32_t status;
	uint32_t args_len;
	struct vector payload;
	gyre_done_fn on_released; /* if the payload is lent */
	void *released_arg;
};

/* What a short call touches comes first. */
struct request {
	enum request_state state;
	uint32_t args_len;
	_Alignas(8) struct request_history history;
	struct handle_entry *handle;
	struct shard *shard;
	struct gyre_session *session;
	struct server_slot *slot; /* NULL once the slot has moved on */
	const struct method *method;
	struct gyre_method_stats *stats; /* of that method, on this shard */
	uint32_t payload_len;
	uint32_t reply_max;
	uint32_t filled;  /* the bytes at the start of its buffer that a reply in place may send */
	uint64_t started; /* when its handler began or, before that, its payload's transfer */
	uint64_t deadline;
	gyre_handler_fn on_cancel;
	struct request *next_free;
	struct reply reply;
	struct buffers buffers;
	struct transfer transfer;
	struct task task; /* runs request_advance() */

	struct vector inbound; /* where a bulk or fetched payload goes */
	uint64_t start_by;     /* while it is receiving: see struct call_times */
	void *cancel_arg;
	gyre_done_fn on_fetched;
	void *fetched_arg;
	_Alignas(CACHE_LINE) uint8_t args[GYRE_ARGS_MAX];
	uint8_t reply_args[GYRE_ARGS_MAX];
	uint8_t bytes[BODY_MIN]; /* its buffer, in the inline tier */
};

static ALWAYS_INLINE void request_move(struct request *request, enum request_state to)
{
	STATE_MOVE(request_state, request, request_moves, to);
}

/* Whether the application holds it. */
static inline bool request_is_held(const struct request *request)
{
	return request->state == REQUEST_RUNNING || request->state == REQUEST_FETCHING;
}

/* Whether its call may start over after its handler has run. */
static inline bool request_may_rerun(const struct request *request)
{
	return request->method->idempotent && !(request->history.bulk && request->transfer.once);
}

/* Bucket n holds the times whose highest bit is this plus n; the first and the last are open. */
#define LATENCY_FIRST_BIT 5U

static inline void request_note_latency(const struct request *request, uint64_t took)
{
	size_t bit = 63U - (size_t)__builtin_clzll(took | 1U << LATENCY_FIRST_BIT);

	bit = MIN(bit, LATENCY_FIRST_BIT + GYRE_LATENCY_BUCKETS - 1);
	request->stats->latency[bit - LATENCY_FIRST_BIT]++;
	request->stats->latency_sum_ns += took;
}

void request_init(struct request *request, struct shard *shard, struct handle_entry *handle);

/* Has the payload of a request in REQUEST_RESERVED moved in, and then its handler run. */
void request_receive(struct request *request, uint64_t start_by);

/* The client has sent the REQUEST again, on a new link. */
void request_resume(struct request *request, const struct message *message);

/* The session's link has gone. */
void request_detach(struct request *request);

/*
 * Once the hold is empty, takes the step that waited for that: freeing the request, LET_GO, ending
 * a cancelled fetch, resuming the transfer, or running the handler.
 */
void request_advance(struct request *request);

/* Has that done at the end of the turn, since no callback may run inside the application's call. */
void request_advance_later(struct request *request);

/* The caller has stopped waiting. An application that holds the request must still answer. */
void request_cancel(struct request *request, int error);

/* Ends a request that the application does not hold. With an error, the client is told. */
void request_end(struct request *request, int error);

/* Ends a request that the application has just answered, and fails its call. */
void request_fail(struct request *request, int error);

/* Ends a request so that its call starts over, if the client sends it again. */
void request_forget(struct request *request);

void request_verify(const struct request *request);
