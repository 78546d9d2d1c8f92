/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A call, and the table that holds a channel's calls.
 *
 * A call's result can be settled at any time, but it completes only when its hold is empty, so that
 * no link touches the caller's memory any more.
 */
#pragma once

#include <gyre/channel.h>
#include <gyre/stats.h>
#include <gyre/stream.h>

#include "env/clock.h"
#include "rpc/children.h"
#include "rpc/client/slots.h"
#include "rpc/client/unsized.h"

/* A call times out this long after its deadline, since its start time may be that stale. */
#define DEADLINE_LEEWAY_NS (50 * GYRE_USEC)

/*
 * A child that would make its chain too long is of a class of its own. In the highest one it would
 * wait for the place of a call such as its parent, and in a circle of servers those wait for it.
 */
#define CLASS_TOO_DEEP GYRE_CLASSES
/* The calls that may go beyond a channel's depth: one of each class above 0, that one included. */
#define SPARE_CALLS CLASS_TOO_DEEP

enum call_state {
	CALL_FREE,           /* The struct is unused. */
	CALL_NEEDS_NAME,     /* The call waits to learn the number of its named method. */
	CALL_NEEDS_SLOT,     /* It waits for a link that takes new calls, and for a free slot. */
	CALL_NEEDS_WINDOWS,  /* It has a slot, and waits until the link can expose its memory. */
	CALL_NEEDS_RESEND,   /* It has a slot, and its REQUEST is to be sent, as a rule again. */
	CALL_NEEDS_MEMORY,   /* The call waits for the memory that a SIZE frame asked for. */
	CALL_AWAITS_RELEASE, /* It is sent again once the last link lets go of its memory. */
	CALL_SENT,           /* Its REQUEST is out, and it waits for the server. */
	CALL_DEFERRED,       /* The server has not started it, and will invite it. */
	CALL_UPLOADING,      /* Its payload is going out as DATA. */
	CALL_RELEASING,      /* Its result is settled, and a link still holds its memory. */
	CALL_COMPLETING, /* Its result is settled, and its callback runs at the end of the turn. */
	CALL_FENCE,      /* It is no call but a fence, which takes a call's place in the table. */
	CALL_STATES,
};

#define CALL_SETTLED  STATES(CALL_RELEASING, CALL_COMPLETING)
#define CALL_SLOTLESS STATES(CALL_NEEDS_NAME, CALL_NEEDS_SLOT)
#define CALL_UNSENT   (CALL_SLOTLESS | STATES(CALL_NEEDS_WINDOWS, CALL_NEEDS_RESEND))
#define CALL_REPEAT   STATES(CALL_NEEDS_RESEND, CALL_AWAITS_RELEASE)
/* A call in one of these states is in that state's queue, and any other is in none. */
#define CALL_QUEUED (CALL_UNSENT | STATES(CALL_NEEDS_MEMORY, CALL_UPLOADING, CALL_COMPLETING))

/* Any call that is under way can be settled, and any that loses its session needs a new slot. */
static const uint16_t call_moves[CALL_STATES] = {
	[CALL_FREE] = STATES(CALL_SENT, CALL_FENCE) | CALL_SLOTLESS,
	[CALL_NEEDS_NAME] = STATES(CALL_NEEDS_SLOT) | CALL_SETTLED,
	[CALL_NEEDS_SLOT] =
		STATES(CALL_SENT, CALL_NEEDS_NAME, CALL_NEEDS_WINDOWS, CALL_NEEDS_RESEND) |
		CALL_SETTLED,
	[CALL_NEEDS_WINDOWS] = STATES(CALL_SENT) | CALL_SLOTLESS | CALL_SETTLED,
	[CALL_NEEDS_RESEND] = STATES(CALL_SENT, CALL_NEEDS_WINDOWS) | CALL_SLOTLESS | CALL_SETTLED,
	[CALL_NEEDS_MEMORY] = STATES(CALL_NEEDS_RESEND) | CALL_SLOTLESS | CALL_SETTLED,
	[CALL_AWAITS_RELEASE] =
		STATES(CALL_NEEDS_MEMORY) | CALL_SLOTLESS | CALL_REPEAT | CALL_SETTLED,
	[CALL_SENT] = STATES(CALL_FREE, CALL_DEFERRED, CALL_UPLOADING, CALL_NEEDS_MEMORY) |
		      CALL_REPEAT | CALL_SETTLED,
	[CALL_DEFERRED] = STATES(CALL_DEFERRED) | CALL_REPEAT | CALL_SETTLED,
	[CALL_UPLOADING] = STATES(CALL_SENT) | CALL_REPEAT | CALL_SETTLED,
	[CALL_RELEASING] = STATES(CALL_COMPLETING),
	[CALL_COMPLETING] = STATES(CALL_FREE),
	[CALL_FENCE] = STATES(CALL_FREE),
};

/* What has happened to a call so far, whatever its state is now. */
struct call_history {
	uint32_t received;   /* the bytes at the start of a bulk reply that have been counted */
	bool sent : 1;       /* a REQUEST has gone out */
	bool unanswered : 1; /* a REQUEST is out, and its handler may have started */
	bool ran : 1;        /* the handler has run, or may have, before the latest REQUEST */
	bool exposed : 1;    /* the link in use has windows on its memory */
	bool writable : 1;   /* the reply's memory has been exposed in this session */
	bool garbled : 1;    /* what was written there failed its checksum, so DATA must be used */
	bool in_place : 1;   /* its method is idempotent, and its bulk reply may overlap its payload
			      */
	bool overwritten : 1;  /* some of a reply may be in its memory */
	bool repeats : 1;      /* it has GYRE_CALL_REPEATS */
	bool lacks_memory : 1; /* it has had SIZE, and has yet to find the memory */
	bool sized : 1;        /* it has had SIZE, and has not been sent since */
	bool arriving : 1; /* it has found a bundle, and has since been neither cut nor deferred */
	bool reply_waits : 1; /* its REPLY is in the stash, until its payload has landed */
};

/* In a call's `flags`, beside those of its struct gyre_call. */
#define CALL_NAMED  (1U << 6)
#define CALL_READER (1U << 7) /* it opens a stream */

/* What explains a call's error. */
struct call_failure {
	enum gyre_wait waiting_for;
	bool by_server; /* a FAILURE has brought the error */
	/* As in that FAILURE. If the client has shed the call, `measure` is a round trip in us. */
	uint32_t measure, limit;
};

/* What a short call touches comes first. */
struct call {
	_Alignas(CACHE_LINE) enum call_state state;
	uint16_t method;
	uint8_t flags;
	uint32_t args_len;
	_Alignas(8) struct call_history history;
	struct call *next_free;
	struct slot *slot;
	uint64_t order; /* rises with each call of the channel */
	uint64_t started;
	uint64_t deadline;
	gyre_result_fn on_result;
	void *arg;
	struct vector payload;
	struct vector reply; /* its `iov` is NULL if the caller gave no memory */
	struct hold hold;
	_Alignas(8) uint8_t args[GYRE_ARGS_MAX];

	struct gyre_channel *channel;
	TAILQ_ENTRY(call) entry;
	uint32_t uploaded;     /* the bytes of its payload that have gone out as DATA */
	uint32_t upload_end;   /* where the server wants those to end */
	uint32_t landing;      /* the bytes of its reply that the conduit has yet to bring */
	uint16_t name;         /* with CALL_NAMED; `method` is then its number in the session */
	gyre_reader_id reader; /* with CALL_READER */
	const struct gyre_request *parent; /* these two with CONTEXT_GIVEN */
	uint64_t trace_id;
	struct unsized unsized;
	/* The application's callback, if it is not `on_result`. */
	struct {
		union {
			gyre_result_fn on_result;
			gyre_done_fn on_fenced;
			gyre_methods_fn on_listed;
		};
		void *arg;
	} caller;
	/* Once it is settled. */
	struct gyre_result result;
	struct call_failure failure;
	struct buffer *reply_buffer; /* that holds the result's payload, or NULL */
	uint64_t grace_ends;         /* when a link that still holds its memory is to be dropped */
	uint8_t padding[CACHE_LINE]; /* see below */
};

static_assert(sizeof(struct call) / CACHE_LINE % 2 == 1,
	      "at an even stride the calls' first lines would crowd into a few sets of the cache");

TAILQ_HEAD(call_queue, call);

struct call_table {
	struct gyre_reactor *reactor;
	struct call *free; /* a stack */
	int32_t headroom;  /* `depth` less the unfinished calls; down to -SPARE_CALLS */
	uint64_t last_order;
	/* Reading the clock is costly, so the calls that one frame's callbacks start share this. */
	uint64_t shared_now; /* or 0 */
	struct timer expiry; /* due no later than any deadline or grace time */
	struct call_queue queues[CALL_STATES];
	struct call *all;
	uint32_t depth;
	uint32_t used;  /* only so many have ever been touched */
	uint8_t *stash; /* for each call, space for a reply that has to wait for the hold */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_call(each, table)                                                                 \
	for (struct call *each = (table)->all; each < (table)->all + (table)->used; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool call_is(const struct call *call, unsigned states)
{
	return states >> call->state & 1;
}

/* Whether it is a call, and its result is still open. */
static inline bool call_is_under_way(const struct call *call)
{
	return !call_is(call, CALL_SETTLED | STATES(CALL_FREE, CALL_FENCE));
}

/* Whether a part of its reply may have taken the place of the payload that a rerun would need. */
static inline bool call_has_lost_payload(const struct call *call)
{
	return call->history.in_place && call->history.overwritten;
}

/* The error for a call whose method is not idempotent in a new session; or 0 if it may go on. */
static inline int call_rerun_error(const struct call *call)
{
	return call->history.ran ? -ECONNRESET : call->history.repeats ? -ENOTSUP : 0;
}

static inline uint64_t call_trace_id(const struct call *call)
{
	return call->flags & CONTEXT_GIVEN ? call->trace_id : 0;
}

/* Changes a call's state, and puts it at the back of the new state's queue if that has one. */
static ALWAYS_INLINE void call_move(struct call_table *table, struct call *call, enum call_state to)
{
	if (call_is(call, CALL_QUEUED))
		TAILQ_REMOVE(&table->queues[call->state], call, entry);
	STATE_MOVE(call_state, call, call_moves, to);
	if (call_is(call, CALL_QUEUED))
		TAILQ_INSERT_TAIL(&table->queues[to], call, entry);
}

static inline uint32_t call_table_in_flight(const struct call_table *table)
{
	return (uint32_t)((int32_t)table->depth - table->headroom);
}

static inline struct call *call_table_first(const struct call_table *table, enum call_state state)
{
	return TAILQ_FIRST(&table->queues[state]);
}

/* `table->all` and `table->stash` are the caller's to free, also after an error. */
int call_table_init(struct call_table *table, struct gyre_reactor *reactor, uint32_t depth);

/* Brings a call that has never been touched into use. */
struct call *call_table_grow(struct call_table *table);

/* Whether a call of that class may start although `depth` are unfinished: it is its class's first.
 */
bool call_table_has_spare(const struct call_table *table, unsigned class_id);

/* Takes a call, still in CALL_FREE, and starts its time. The caller has lowered `headroom`. */
static ALWAYS_INLINE struct call *call_table_take(struct call_table *table, uint64_t timeout_ns)
{
	struct call *call = likely(table->free) ? table->free : call_table_grow(table);

	assume(call->state == CALL_FREE);
	table->free = call->next_free;
	call->order = ++table->last_order;
	call->started = unlikely(table->shared_now) ? table->shared_now : clock_now();
	call->deadline = call->started + timeout_ns;
	reactor_timer_by(table->reactor, &table->expiry, call->deadline);
	return call;
}

static ALWAYS_INLINE void call_table_put(struct call_table *table, struct call *call)
{
	call_move(table, call, CALL_FREE);
	call->next_free = table->free;
	table->free = call;
	table->headroom++;
}

/* The one end of a call. It is free before its callback runs, which can so start the next. */
static ALWAYS_INLINE void call_complete(struct call_table *table, struct call *call,
					const struct gyre_result *result)
{
	call_table_put(table, call);
	call->on_result(result, call->arg);
}

/* Ends the use of `shared_now`. */
void call_table_unshare_clock(struct call_table *table);

/* Runs the callbacks of the calls in CALL_COMPLETING. */
void call_table_complete(struct call_table *table);

void call_table_verify(const struct call_table *table);

gyre_call_id call_id(const struct call *call);

/* Has the REQUEST sent, but not while an earlier link may still touch the call's memory. */
void call_queue_to_send(struct call *call);

/* Closes the call's windows, because the server has said that it is done with them. */
void call_revoke(struct call *call);

/* Space for a REPLY's header and arguments, which call_keep_reply() leaves alone if it is bulk. */
struct wire_header *call_waiting_reply(const struct call *call);

/* Settles a call with a reply that came before its hold was empty, and copies what that needs. */
void call_keep_reply(struct call *call, const struct gyre_result *result);

/* Settles a call with an error. The second also cancels it at the server, if it has a slot. */
void call_fail(struct call *call, int error);
void call_give_up(struct call *call, int error);

#define NOT_REPEATABLE                                                                             \
	"it may have run elsewhere, and this server does not have its method as idempotent"

/* explain.c */
const char *explain_name(const struct call *call); /* of its method; NULL if it gave a number */
enum gyre_wait explain_wait(const struct call *call);
void explain_failure(const struct call *call, char cause[CAUSE_MAX]);
