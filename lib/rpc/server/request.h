/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request: one call at the server, from its admission until its reply is acknowledged.
 *
 * Whatever else happens to it, its memory changes hands only while its transfer's hold is empty.
 * The application's struct gyre_request pointer is not a pointer to this, but a handle that is
 * revoked by the reply.
 */
#pragma once

#include <gyre/library.h>
#include <gyre/stats.h>

#include "env/handle.h"
#include "rpc/server/buffers.h"
#include "rpc/server/room.h"
#include "rpc/server/transfer.h"
#include "rpc/server/travel.h"
#include "transport/secure/credentials.h"

enum request_state {
	REQUEST_FREE,          /* The struct is unused. */
	REQUEST_RESERVED,      /* Its buffers are set aside for a call that has not started. */
	REQUEST_RECEIVING,     /* Its bulk payload is moving in, ahead of the handler. */
	REQUEST_RUNNING,       /* The application holds it, and owes it a reply. */
	REQUEST_FETCHING,      /* The application holds it, and has asked for its payload. */
	REQUEST_AWAITING_ROOM, /* The application holds it, and has asked for room for its reply. */
	REQUEST_REPLYING,      /* The application has answered; the reply is yet to be sent. */
	REQUEST_KEPT,          /* The reply has been sent, and is kept until it is acknowledged. */
	REQUEST_ENDING,        /* The request is over, and is freed once its hold is empty. */
	REQUEST_BUFFER_HELD,   /* The request is over; the application still uses its buffer. */
	REQUEST_STATES,
};

#define REQUEST_HELD STATES(REQUEST_RUNNING, REQUEST_FETCHING, REQUEST_AWAITING_ROOM)
/* In these states a request does not wait for its client. */
#define REQUEST_SELF_PACED                                                                         \
	STATES(REQUEST_FREE, REQUEST_RUNNING, REQUEST_AWAITING_ROOM, REQUEST_BUFFER_HELD)

static const uint16_t request_moves[REQUEST_STATES] = {
	[REQUEST_FREE] = STATES(REQUEST_RESERVED),
	[REQUEST_RESERVED] = STATES(REQUEST_RECEIVING, REQUEST_RUNNING, REQUEST_ENDING),
	[REQUEST_RECEIVING] = STATES(REQUEST_RUNNING, REQUEST_ENDING),
	[REQUEST_RUNNING] =
		STATES(REQUEST_FETCHING, REQUEST_AWAITING_ROOM, REQUEST_REPLYING, REQUEST_ENDING),
	[REQUEST_FETCHING] = STATES(REQUEST_RUNNING),
	[REQUEST_AWAITING_ROOM] = STATES(REQUEST_RUNNING),
	[REQUEST_REPLYING] = STATES(REQUEST_KEPT, REQUEST_ENDING),
	/* The slot's next call takes the request over; or the client asks for the reply again. */
	[REQUEST_KEPT] = STATES(REQUEST_RESERVED, REQUEST_REPLYING, REQUEST_ENDING),
	[REQUEST_ENDING] = STATES(REQUEST_FREE, REQUEST_BUFFER_HELD),
	[REQUEST_BUFFER_HELD] = STATES(REQUEST_FREE),
};

struct method {
	gyre_handler_fn handler; /* `body`, or travel_to_handler() */
	void *arg;
	uint16_t number;
	uint16_t index; /* in the application's table */
	uint8_t class_id;
	bool idempotent;
	bool own_memory;
	bool fills_reply;
	bool reserves;
	bool chained;
	bool stream;
	bool blocking;
	bool listed; /* it has a name by which it can be called */
	uint16_t listed_flags;
	struct client_identity
		*allowed; /* the names that it is kept to; NULL if anybody may call */
	size_t allowed_count;
	gyre_handler_fn body; /* the application's handler */
	char name[GYRE_NAME_MAX];
};

/* What has happened to a request so far, whatever its state is now. Only its home uses this. */
struct request_history {
	int16_t error;          /* why it was cancelled or has failed, or 0 */
	uint8_t stalled_ticks;  /* of the session's heartbeat, since it last made progress */
	uint8_t lag_ticks;      /* of progress.c, for which it has been waiting for its client */
	bool on_link;           /* the client has sent its REQUEST on the link in use */
	bool invalidates;       /* its REPLY is to close `transfer.key`, so it goes in the pump */
	bool rerun;             /* its idempotent handler had run for this call before */
	bool bulk : 1;          /* its payload or its reply may be bulk */
	bool fetched : 1;       /* a fetch has begun */
	bool owes_let_go : 1;   /* the client has cancelled it, and waits for LET_GO */
	bool away : 1;          /* it has moved, so on_cancel and on_drain must wait */
	bool told_of_drain : 1; /* on_drain has run */
	bool parked : 1;        /* it waits for gyre_request_wake() */
};

/* What takes a request's reply off the plain path. */
enum request_extra {
	EXTRA_HOOKED = 1 << 0,  /* after_handler is due */
	EXTRA_MOVED = 1 << 1,   /* its callbacks run at `travel.place` */
	EXTRA_BUSY = 1 << 2,    /* it is travelling, which the plain path must see too */
	EXTRA_ROOM = 1 << 3,    /* room has been asked for, and takes the reply */
	EXTRA_HELD = 1 << 4,    /* its buffer has been held, so `keeping` is valid */
	EXTRA_CONTEXT = 1 << 5, /* `user` is valid, and is to be released */
	EXTRA_TEXT = WIRE_TEXT,
	EXTRA_STREAM = WIRE_STREAM,
	EXTRAS_ON_WIRE = EXTRA_TEXT | EXTRA_STREAM,
	EXTRAS_WITH_MEMORY = EXTRA_ROOM | EXTRA_HELD,
	EXTRAS_FOR_PUMP = EXTRAS_ON_WIRE | EXTRAS_WITH_MEMORY,
};

/* While the application holds a request, these belong to the thread that has it. */
struct request_traits {
	uint8_t wire_flags; /* of its REQUEST; fixed, so its home may read them too */
	uint8_t extras;     /* a set of enum request_extra */
	bool contested;   /* its home's: it has given the handle to a callback, so two may answer */
	bool fetched : 1; /* a fetch has been asked for */
	bool has_wanted : 1; /* `user.is_wanted` is valid */
};

/* What FAILURE says. */
struct failure {
	int32_t error;
	uint32_t measure, limit; /* as in struct wire_header */
};

static inline struct failure failure_of_size(size_t size, size_t limit)
{
	return (struct failure){ -EMSGSIZE, (uint32_t)MIN(size, UINT32_MAX), (uint32_t)limit };
}

struct fetch {
	gyre_done_fn done;
	void *arg;
	int error;
};

/* The application's hold on the buffer. */
struct keeping {
	struct handle_entry *handle;
	bool released;
	struct job job; /* brings the release home */
};

/* What a library on top of Gyre keeps in a request. */
struct user_context {
	void *context;
	gyre_fn release;
	gyre_wanted_fn is_wanted;
	void *wanted_arg;
	_Alignas(8) uint8_t parking[GYRE_PARKING_BYTES];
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
	uint32_t reply_max; /* after SIZE, the memory that the client has found */
	struct request_traits traits;
	uint32_t filled;  /* the bytes at the start of its buffer that a reply in place may send */
	uint64_t started; /* when its handler began or, before that, its payload's transfer */
	uint64_t deadline;
	uint64_t start_by; /* see struct call_times */
	gyre_handler_fn on_cancel;
	struct admission_class *set; /* to which it belongs for good */
	struct request *next_free;
	struct reply reply;
	struct buffers buffers;
	struct transfer transfer;
	struct task task; /* runs request_advance() */

	struct vector inbound; /* where a bulk or fetched payload goes */
	uint32_t inbound_at;   /* the offset in the payload at which that begins */
	void *cancel_arg;
	struct wire_context context; /* if its REQUEST had WIRE_CONTEXT */
	struct failure failure;      /* of a reply that has been refused */
	struct fetch fetch;
	struct travel travel;
	struct keeping keeping;
	struct user_context user;
	_Alignas(CACHE_LINE) uint8_t args[GYRE_ARGS_MAX];
	uint8_t reply_args[GYRE_ARGS_MAX];
	uint8_t bytes[BODY_MIN]; /* its buffer, in the inline tier */
	struct room room;
};

static ALWAYS_INLINE void request_move(struct request *request, enum request_state to)
{
	STATE_MOVE(request_state, request, request_moves, to);
}

/* Whether the application holds it. */
static inline bool request_is_held(const struct request *request)
{
	return REQUEST_HELD >> request->state & 1;
}

/* Whether it waits for its client with memory that a library is short of. At home. */
static inline bool request_has_wanted_memory(const struct request *request)
{
	return state_in(request->state, REQUEST_FETCHING, REQUEST_REPLYING, REQUEST_KEPT) &&
	       request->traits.has_wanted && request->user.is_wanted(request->user.wanted_arg);
}

static inline uint64_t request_trace_id(const struct request *request)
{
	return request->traits.wire_flags & WIRE_CONTEXT ? request->context.trace_id : 0;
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

void request_init(struct request *request, struct shard *shard, struct handle_entry *handle,
		  struct handle_entry *hold_handle);

/* Has the payload of a request in REQUEST_RESERVED moved in, and then its handler run. */
void request_receive(struct request *request);

/* The client has sent the REQUEST again, on a new link. */
void request_resume(struct request *request, const struct message *message);

/* The session's link has gone. */
void request_detach(struct request *request);

/*
 * Once the hold is empty, takes the step that waited for that: freeing the request, LET_GO, ending
 * a cancelled fetch or a wait for room, resuming the transfer, or running the handler.
 */
void request_advance(struct request *request);

/* Has that done at the end of the turn, since no callback may run inside the application's call. */
void request_advance_later(struct request *request);

/* The caller has stopped waiting. An application that holds the request must still answer. */
void request_cancel(struct request *request, int error);

/* Runs the on_cancel of a request that is held and cancelled, unless it has moved. */
void request_announce_cancel(struct request *request);

/* Ends a request that the application does not hold. With an error, the client is told. */
void request_end(struct request *request, int error);

/* Ends a request that the application has just answered, and fails its call. */
void request_fail(struct request *request, int error);

/* Ends a request so that its call starts over, if the client sends it again. */
void request_forget(struct request *request);

/* Ends a request as request_forget() does, and asks the client to send it again. */
void request_start_over(struct request *request);

/* Takes a request, and its buffer, away from an application that will not give them back. */
void request_abandon(struct request *request);

/* fetch.c: has the callback of a fetch run. */
void fetch_finish(struct request *request, int error);

void request_verify(const struct request *request);
