/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An order is one call to a group. Each time that it is given to a member is an attempt, which is
 * one call on that member's channel. A group uses its channels through the public API alone; of the
 * layers below it takes only small helpers, and its place in a reactor's drain.
 *
 *   group.c    opening and closing
 *   member.c   members, and what becomes of their attempts when they go down or away
 *   choice.c   which member gets an attempt
 *   order.c    an order from its start to its result
 *   attempt.c  an attempt from a member's queue to its end
 *   hedge.c    when to hedge, and the memory for it
 */
#pragma once

#include <gyre/group.h>
#include <gyre/memory.h>
#include <gyre/reactor.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "env/error.h"
#include "reactor/component.h"

#define ID_INDEX_BITS  21U /* of an id: its order's index, plus one */
#define HEDGE_SEGMENTS 8U
#define GAUGES         32U /* beyond so many methods with a percentile, some share one */
#define GAUGE_BUCKETS  160U
#define RESORT_NS      (10 * GYRE_MSEC)
#define ORPHAN_POLL_NS (4 * GYRE_MSEC)

enum attempt_state {
	ATTEMPT_FREE,
	ATTEMPT_QUEUED, /* in its member's queue: the channel is full, or down */
	ATTEMPT_SENT,   /* the channel has it */
};

struct attempt {
	struct order *order;
	struct member *member;
	enum attempt_state state;
	bool is_hedge;   /* its reply goes to the order's hedge memory, not the caller's */
	int stop_reason; /* the error that it ends with if the group has cancelled it, or 0 */
	gyre_call_id id;
	TAILQ_ENTRY(attempt) entry;
};

TAILQ_HEAD(attempt_list, attempt);

/* From the best to the worst place for a call. */
enum health {
	HEALTH_UP,
	HEALTH_CONNECTING,
	HEALTH_DOWN, /* for less than patience_ns, so calls that have no other place wait for it */
	HEALTH_DEAD,
};

struct member {
	struct gyre_group *group;
	gyre_member_id id;
	struct gyre_channel *channel;
	enum health health;
	uint32_t load; /* attempts in both lists */
	struct attempt_list queued;
	struct attempt_list sent;
	struct gyre_timer *patience;
	struct gyre_timer *leave;  /* closes the channel, once the member has been removed */
	struct gyre_timer *resort; /* sorts the queue anew, some time after the channel was full */
	bool resort_is_due;
	bool is_removed;
	bool drains;     /* it is down only for new calls, and finishes those that it has started */
	char cause[256]; /* of its being down */
};

enum order_state {
	ORDER_FREE,
	ORDER_OPEN,      /* its result is not known */
	ORDER_DECIDED,   /* its result waits for the caller's memory, or for the next turn */
	ORDER_DELIVERED, /* it waits only for attempts that have lost */
};

struct order {
	struct gyre_group *group;
	enum order_state state;
	uint64_t generation; /* the upper bits of its id */
	struct gyre_call call;
	gyre_result_fn fn;
	gyre_memory_fn memory_for; /* the caller's; `call` has the group's own */
	void *arg;
	uint64_t started;
	uint64_t hedge_at; /* or 0 */
	struct gyre_timer *timer;
	bool timer_runs;
	bool is_plain;  /* it has one attempt at a time, whose reply needs no further thought */
	bool has_paid;  /* for its next retry */
	bool is_gauged; /* its time counts towards its method's percentile */
	bool has_lost_payload;   /* its memory_for has given memory that lies over its payload */
	bool hedge_has_won;      /* so the reply must be copied to the caller's memory */
	uint8_t live;            /* attempts that are not free */
	uint8_t named;           /* candidates; 0 stands for all members, unless `is_restricted` */
	uint8_t tried;           /* members that it must not go to again */
	bool is_restricted;      /* it has `members` or a `key` */
	enum gyre_outcome worst; /* of the attempts that have ended */
	int stop_reason;         /* set when it is cancelled as a whole */

	struct quorum {
		uint8_t need; /* 0 for an order without a quorum */
		uint8_t successes;
		uint8_t failures;
		int first_error;
		gyre_done_fn released;
	} quorum;

	SLIST_ENTRY(order) entry;
	gyre_member_id candidates[GYRE_GROUP_FANOUT];
	gyre_member_id tried_ids[GYRE_GROUP_FANOUT];
	struct attempt attempts[GYRE_GROUP_FANOUT];
	uint8_t args[GYRE_ARGS_MAX];

	/* For a hedge's reply; or, for a call without reply memory, to keep the winner's in. */
	struct iovec spare[HEDGE_SEGMENTS];
	uint8_t spare_count;

	/* While it is decided: the result, and all that this points to. */
	struct gyre_result result;
	gyre_member_id answerer;
	union {
		uint8_t args[GYRE_ARGS_MAX];
		char text[GYRE_TEXT_MAX];
		char cause[GYRE_ARGS_MAX];
	} kept;
};

/* An allowance that each call adds to. */
struct budget {
	uint64_t cents; /* a hundred buy one attempt */
	uint64_t most;
	uint64_t calls_seen;
};

/* How long a method's hedged calls have taken of late. */
struct gauge {
	bool is_taken;
	uint32_t method;
	uint16_t counts[GAUGE_BUCKETS];
	uint32_t total;
	uint32_t since_estimate;
	uint32_t percentile; /* that `estimate` is for, or 0 */
	uint64_t estimate;
};

/* A call that came when the group was full. */
struct refusal {
	gyre_result_fn fn;
	gyre_done_fn released;
	void *arg;
};

struct gyre_group {
	struct gyre_reactor *reactor;
	struct gyre_group_opts opts;
	struct gyre_channel_opts channel_opts; /* as the application gave them */
	struct gyre_credentials *credentials;  /* for its channels, or NULL */
	uint8_t greeting[GYRE_GREETING_MAX];

	struct member **members;
	uint32_t member_count;
	uint32_t channel_count; /* those of removed members too, until they have closed */
	uint32_t rotation;      /* where the search for the least loaded member begins */

	struct order *orders; /* one more than `calls`, for a callback whose own is not free yet */
	uint32_t order_limit; /* `calls`; or that one more, during such a callback */
	SLIST_HEAD(, order) free_orders;
	uint32_t orders_in_use;
	uint64_t calls;
	gyre_member_id answerer;
	struct budget retries;
	struct budget hedges;
	struct gauge gauges[GAUGES];

	struct refusal *refusals;
	size_t refusal_count;
	size_t refusal_room;
	struct gyre_timer *review; /* reports refusals, and moves the closing on */

	struct component component;
	struct {
		bool begun;
		uint64_t deadline;
		int error;
		gyre_done_fn done;
		void *arg;
	} closing;
};

/* group.c */
int group_check(const struct gyre_group *group);
int group_refuse(struct gyre_group *group, const struct refusal *refusal);
void group_review_soon(struct gyre_group *group);
bool budget_spend(struct gyre_group *group, struct budget *budget);

/* member.c */
struct member *member_find(const struct gyre_group *group, gyre_member_id id);
void member_close_soon(struct member *member);
void member_remove(struct member *member, uint64_t drain_ns);

/* choice.c: the best candidate that the order has not tried, if it is at least that healthy. */
struct member *choose_member(struct order *order, enum health worst);

/* attempt.c. None of these runs a callback of the application's. */
void attempt_begin(struct order *order, struct member *member, bool is_hedge);
void attempt_begin_first(struct order *order, struct member *member);
void attempt_send_queued(struct member *member);
void attempt_resort(void *member);
void attempt_stop(struct attempt *attempt, int reason);
void attempt_free(struct attempt *attempt);

/* order.c */
void order_on_timer(void *order);
void order_set_timer(struct order *order);
void order_stop(struct order *order, int reason);
bool order_may_run_twice(const struct order *order, const struct member *first,
			 const struct member *second);

/* Takes an attempt's end. Only if that comes `from_channel` may the caller's callbacks run now. */
void order_take_result(struct attempt *attempt, const struct gyre_result *result,
		       bool from_channel);

/* Whether the caller's own memory takes the reply. */
static inline bool order_has_reply_memory(const struct order *order)
{
	return order->call.reply_count > 0 || order->memory_for;
}

static inline uint64_t order_deadline(const struct order *order)
{
	return order->started + order->call.timeout_ns;
}

/* hedge.c */
uint64_t hedge_delay(struct gyre_group *group, uint32_t method, const struct gyre_policy *policy);
void hedge_note_time(struct order *order);
void hedge_begin(struct order *order);
void hedge_copy_reply(const struct order *order, size_t length);
void hedge_free_memory(struct order *order);
