/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An order is one call to a group. Each time that it is given to a member is an attempt, which is
 * one call on a leg. A leg is one channel to a member: a member has one, or one for each rail
 * that it spreads its calls over. A group uses its channels through the public API alone; of the
 * layers below it takes only small helpers, and its place in a reactor's drain.
 *
 *   group.c    opening and closing
 *   member.c   members, and what becomes of their attempts when they go down or away
 *   leg.c      a member's channels, and keeping them to one server
 *   choice.c   which member gets an attempt
 *   spread.c   which of a member's legs gets it
 *   order.c    an order from its start to its result
 *   quorum.c   an order that goes to several members, and their votes
 *   attempt.c  an attempt from a member's queue to its end
 *   hedge.c    when to hedge, and the memory for it
 *   fence.c    a fence on all of a member's legs
 *   stats.c    what a group shows of itself, to the application and to the monitor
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
#include "monitor/group_access.h"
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

enum attempt_kind {
	ATTEMPT_CALL,
	ATTEMPT_HEDGE, /* its reply goes to the order's hedge memory, not the caller's */
	ATTEMPT_PROBE, /* a ping in place of the order's call, to learn that a voter still lives */
};

struct attempt {
	struct order *order;
	struct member *member;
	enum attempt_state state;
	enum attempt_kind kind;
	int stop_reason; /* the error that it ends with if the group has cancelled it, or 0 */
	/* While it is sent. */
	struct leg *leg;
	gyre_call_id id;
	uint64_t weight; /* its part of the leg's `bytes` */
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

struct leg {
	struct member *member;
	struct gyre_channel *channel; /* NULL once it has closed */
	uint64_t run;                 /* the incarnation that it was last up with, or 0 */
	uint64_t run_seen_at;         /* when it was first up with that incarnation */
	uint64_t bytes;    /* of its calls and their expected replies, if the member spreads them */
	uint32_t index;    /* in the member's `legs` */
	uint32_t own_rail; /* the index, among the member's rails, of the one that it prefers */
	uint32_t rail;     /* the index of the rail that it was last up on */
	bool is_up;
	bool drains;     /* it is down only for new calls, and finishes those that it has started */
	bool has_served; /* it has been at the member's run */
	bool is_warned_of; /* the log has said that it leads to another server */
};

/* The calls that a rail has brought a reply for, and their payloads' bytes in both directions. */
struct rail_tally {
	uint64_t calls;
	uint64_t bytes;
	char address[GYRE_ADDRESS_MAX];
};

/* What only a member of gyre_group_add_rails() has. */
struct spread {
	uint64_t unsized_bytes; /* a moving average of the replies of unknown size */
	uint32_t rail_count;
	struct rail_tally rails[GYRE_RAILS_MAX];
};

struct member {
	struct gyre_group *group;
	gyre_member_id id;
	struct gyre_channel *channel; /* a leg's, to ask about methods; one that serves, if any */
	enum health health;           /* it is up while any leg serves */
	bool is_direct;               /* it has one leg, and no fence waits for room there */
	uint32_t load;                /* attempts in both lists */
	struct attempt_list queued;
	struct attempt_list sent;
	struct gyre_timer *patience;
	struct gyre_timer *leave;  /* closes the channel, once the member has been removed */
	struct gyre_timer *resort; /* sorts the queue anew, some time after the channel was full */
	bool resort_is_due;
	bool is_removed;
	char cause[CAUSE_MAX - 64]; /* of its being down; the cause of a call has words before it */

	uint64_t run;               /* the incarnation of its server; 0 until it has been up */
	bool has_twin;              /* another member has had the same run */
	struct gyre_timer *missing; /* when it has been down for long, lets it take any leg's run */
	LIST_HEAD(, fence) fences;
	uint32_t fenced_legs;  /* a bit for each leg whose next free place is a fence's */
	struct spread *spread; /* NULL for a member of gyre_group_add() */
	uint32_t leg_count;
	struct leg legs[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_leg(leg, member)                                                                  \
	for (struct leg *leg = (member)->legs; leg < (member)->legs + (member)->leg_count; leg++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint32_t leg_bit(const struct leg *leg)
{
	return 1U << leg->index;
}

/* Whether a leg may be given calls: it is up, and at its member's server. */
static inline bool leg_serves(const struct leg *leg)
{
	return leg->is_up && leg->run == leg->member->run;
}

enum order_state {
	ORDER_FREE,
	ORDER_OPEN,      /* its result is not known */
	ORDER_DECIDED,   /* its result waits for the caller's memory, or for the next turn */
	ORDER_DELIVERED, /* it waits only for attempts that have lost */
};

/* A member's successful reply to an order with a quorum. */
struct vote {
	gyre_member_id voter;
	uint64_t run;         /* the incarnation that replied */
	uint64_t alive_from;  /* the voter's run began no later than this */
	uint64_t alive_until; /* the voter's run ended no sooner than this */
	uint64_t probed_at;   /* when the voter's latest probe began */
	bool is_probed;       /* a probe is under way, or has failed */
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
		struct vote votes[GYRE_GROUP_FANOUT]; /* one for each success */
	} quorum;

	SLIST_ENTRY(order) entry;
	gyre_member_id candidates[GYRE_GROUP_FANOUT];
	gyre_member_id tried_ids[GYRE_GROUP_FANOUT];
	struct attempt attempts[GYRE_GROUP_FANOUT];
	uint8_t args[GYRE_ARGS_MAX];

	/* For a hedge's reply; or, for a call without reply memory, to keep the winner's in. */
	struct iovec spare[HEDGE_SEGMENTS];
	uint8_t spare_count;

	/* Once it is decided, or waits for probes: the result, and all that this points to. */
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
	uint64_t spent; /* the attempts that it has bought */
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
	uint32_t open_count; /* of members, with those removed whose channels have yet to close */
	uint32_t rotation;   /* where the search for the least loaded member begins */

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

	uint32_t number;  /* among the groups that the process has opened */
	uint64_t refused; /* all the refusals that there have been */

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
/* As group_check(), and then finds a member or fails with -ENOENT. */
int member_get(const struct gyre_group *group, gyre_member_id id, struct member **member);
void member_note_up(struct member *member);
void member_note_down(struct member *member, const struct gyre_channel_event *event);
/* After an event of one of its legs: moves the attempts, of any member, that now should. */
void member_move_stranded(struct member *member);
void member_close_soon(struct member *member);
void member_remove(struct member *member, uint64_t drain_ns);
void member_end(struct member *member); /* once its last leg has closed */

/* Whether two members are known to be one server, which the application has added twice. */
static inline bool members_are_twins(const struct member *one, const struct member *other)
{
	return one->has_twin && one->run == other->run;
}

/* leg.c */
int leg_open(struct member *member, const char *addresses, uint32_t own_rail);
void legs_close(void *member);
/* Brings what follows from the legs' states up to date, and returns whether any leg serves. */
bool legs_review(struct member *member);
/* Has the member take the run of its first leg that is up. */
void legs_take_any_run(struct member *member);

/* spread.c: opens the legs after the first, whose channel has found `addresses` well formed. */
int spread_open(struct member *member, const char *addresses);
/* Starts an attempt's call on the best leg that has room. It returns as gyre_call_start() does. */
int spread_start(struct attempt *attempt, const struct gyre_call *call);

/* stats.c */
extern const struct group_access group_access;

/* fence.c */
void fence_send_waiting(struct member *member);
void fence_end_all(struct member *member);

/* choice.c: the best candidate that the order has not tried, if it is at least that healthy. */
struct member *choose_member(struct order *order, enum health worst);
/* As choose_member() with HEALTH_DOWN, for an order that has tried none yet. */
struct member *choose_first_member(struct order *order);

/* attempt.c. None of these runs a callback of the application's. */
void attempt_begin(struct order *order, struct member *member, enum attempt_kind kind);
void attempt_begin_first(struct order *order, struct member *member);
void attempt_send_queued(struct member *member);
void attempt_resort(void *member);
void attempt_stop(struct attempt *attempt, int reason);
void attempt_free(struct attempt *attempt);

/* attempt.c: the callback of an attempt's call. */
void attempt_on_result(const struct gyre_result *result, void *attempt);

/* order.c */
void order_on_timer(void *order);
void order_set_timer(struct order *order);
void order_stop(struct order *order, int reason);
/* Settles the result. Only if `may_deliver` may the caller's callback run now. */
void order_decide(struct order *order, const struct gyre_result *result, gyre_member_id answerer,
		  bool may_deliver);
/* Copies a result, whose pointers last only for its callback, for order_decide_as_kept(). */
void order_keep(struct order *order, const struct gyre_result *result, gyre_member_id answerer);
void order_decide_as_kept(struct order *order);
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

/* quorum.c */
void quorum_begin(struct order *order);
void quorum_take_result(struct attempt *attempt, const struct gyre_result *result,
			bool from_channel);

/* hedge.c */
uint64_t hedge_delay(struct gyre_group *group, uint32_t method, const struct gyre_policy *policy);
void hedge_note_time(struct order *order);
void hedge_begin(struct order *order);
void hedge_copy_reply(const struct order *order, size_t length);
void hedge_free_memory(struct order *order);
