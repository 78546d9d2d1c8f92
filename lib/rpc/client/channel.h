/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's side of lib/rpc.
 *
 *   channel.c   opening and closing a channel, and telling the application of its state
 *   rails.c     which rail to try, and when
 *   dial.c      one attempt on one rail, up to the end of its handshake
 *   identity.c  which runs of a server the channel may take
 *   gate.c      how many attempts on one address run at a time
 *   session.c   the link in use, its heartbeat, and the session's slots across links
 *   start.c     starting a call
 *   call.c      a call's states; send.c and receive.c have its messages
 */
#pragma once

#include <gyre/channel.h>

#include "rpc/handshake.h"

/* A call ends this long after its deadline, which may come from a clock reading that is so old. */
#define DEADLINE_LEEWAY_NS (50 * GYRE_USEC)

enum call_state {
	CALL_FREE,
	CALL_QUEUED,    /* its request is to be sent */
	CALL_STRANDED,  /* the same, once a link has let go of its memory */
	CALL_SENT,      /* it waits for the server */
	CALL_DEFERRED,  /* the server has no room, and will invite it */
	CALL_UPLOADING, /* its payload is going out as DATA */
	CALL_ENDING,    /* its result is settled, and its memory is not yet back */
	CALL_FENCE,
};

TAILQ_HEAD(call_queue, call);

/* What a short call touches comes first, and fills two cache lines. */
struct call {
	_Alignas(CACHE_LINE) struct call *next_spare;
	struct slot *slot;
	enum call_state state;
	uint16_t method;
	uint16_t args_len;
	_Alignas(8) struct {
		bool fail_fast;
		bool own_reply;  /* the caller gave memory for the reply */
		bool sent;       /* at least once */
		bool unanswered; /* a request is out, so the handler may run at any time */
		bool ran;        /* or may have, before that request */
		bool exposed;    /* on the link in use */
		bool writable;   /* the reply's memory has been exposed, in this session */
		bool garbled; /* what was written there failed its checksum, so DATA must be used */
	} is;
	uint64_t order; /* among the channel's calls */
	uint64_t started;
	uint64_t deadline; /* while it is ending, the end of its grace time */
	union {
		gyre_result_fn on_result;
		gyre_done_fn on_fenced;
	};
	void *arg;
	struct vector payload;
	struct vector reply;
	struct hold hold; /* its `moved` is how much of the reply has come as DATA */

	struct gyre_channel *channel;
	TAILQ_ENTRY(call) entry;
	struct call_queue *queue; /* that it is in, or NULL */
	uint32_t uploaded;
	/* While it is ending. */
	struct gyre_result result;
	struct buffer *reply_buffer;
	_Alignas(8) uint8_t args[GYRE_ARGS_MAX]; /* and then the reply's */
	uint8_t stagger[CACHE_LINE];
};

static_assert(sizeof(struct call) / CACHE_LINE % 2 == 1,
	      "at an even stride the calls' first lines would crowd into a few sets of the cache");

/* A slot stays taken until the server's last word, which may be after its call has completed. */
struct slot {
	struct call *call;
	uint64_t order; /* of the call that took it; 0 while it is free */
	SLIST_ENTRY(slot) entry;
	uint32_t sequence;
	uint16_t index;
	bool cancelled;
	bool owes_cancel;
};

SLIST_HEAD(slot_stack, slot);

enum dial_state {
	DIAL_IDLE,
	DIAL_QUEUED,  /* at the gate */
	DIAL_CLEARED, /* through it, and yet to get a link */
	DIAL_CONNECTING,
	DIAL_GREETING,   /* HELLO is out */
	DIAL_CHALLENGED, /* it may send its PROOF, when it is wanted */
	DIAL_PROVING,
};

/* One of a channel's addresses, and the attempt on it. */
struct rail {
	struct gyre_channel *channel;
	struct address address;
	enum dial_state state;
	bool connected;    /* the latest attempt got that far */
	bool warned;       /* the log has said that its server checks no frames */
	struct gate *gate; /* NULL while it is idle */
	TAILQ_ENTRY(rail) queued;
	struct link *link;
	enum message_type owed; /* or 0 */
	struct timer limit;
	struct timer probe;
	unsigned probes; /* full-size round trips of this attempt */
	struct transcript transcript;
	struct terms terms;
	uint64_t incarnation; /* of the run that has answered this attempt; 0 if it has not said */
	struct endpoints answered; /* where the session's run has answered on this rail */

	unsigned failures;
	int last_error, earlier_error; /* the last two that differed */
	uint64_t backoff;
	uint64_t retry_at;
	uint64_t distrust;   /* how long it must stay unused after failing in use */
	uint64_t trusted_at; /* no going back to it before then */
};

/* What the server remembers of the channel. */
struct client_session {
	bool exists;
	bool draining;  /* the server starts no more requests */
	bool leaving;   /* nor do we: only BYE is left to send */
	bool unsettled; /* handlers of an earlier session may still run */
	int home;       /* its shard, or -1 */
	bool takes_inquiries;
	/* These two outlast the session, until the next begins. */
	struct server_run run;
	uint64_t timeout_ns;
	struct secret token;
	struct method_set idempotent;
	uint8_t greeting[GYRE_GREETING_MAX];
	size_t greeting_len;
};

#define DOUBTS_MAX 8U

/* A run that may still act on calls of a session that was lost. */
struct doubt {
	struct server_run run;
	/* The channel has been with another run since, so this one cannot find that session. */
	bool strayed;
};

struct doubts {
	struct doubt list[DOUBTS_MAX];
	unsigned count;
	uint64_t oldest_call;  /* the order of the oldest such call, while there is a doubt */
	struct timer interval; /* until the next inquiry may be made for a fence */
	uint64_t logged_at;
};

struct blocked_caller;

struct gyre_channel {
	struct gyre_reactor *reactor;
	struct link *link;       /* in use, or NULL */
	struct link *plain_link; /* the same, while new calls may start on it */
	struct terms terms;
	size_t payload_max; /* the server's limit while there is a link, and else any server's */
	enum gyre_channel_state state;
	atomic_bool closing;
	bool winding_down; /* the reactor has begun to act on that */
	bool wants_room;
	bool watchful; /* the chores wait for a call to end or a slot to be freed */

	/* Calls. Only the first `calls_used` have ever been touched. */
	struct call *calls;
	uint32_t calls_used;
	uint32_t in_flight;
	uint32_t fences;
	uint64_t last_order;
	uint64_t shared_now;          /* or 0: see calls_share_clock() */
	struct call *spare;           /* a stack */
	struct call_queue fresh;      /* QUEUED, without a slot */
	struct call_queue again;      /* QUEUED, with one */
	struct call_queue windowless; /* QUEUED, until the link can expose their memory */
	struct call_queue uploads;
	bool uploads_passed_over;
	struct call_queue ended; /* ENDING, with their memory back */
	uint8_t *stash;          /* for each call, room for an eager reply that has to wait */
	struct timer expiry;
	struct task chores;

	/* Slots. */
	struct slot *slots;
	struct slot_stack unacknowledged; /* free, but the server still keeps their replies */
	struct slot_stack vacant;         /* the other free ones */
	uint32_t cancels_owed;
	bool acks_due;
	struct timer ack_timer;

	/* The link in use. */
	bool heard;
	bool silent;
	bool resting; /* it has no calls, and so a slow heartbeat */
	uint32_t quiet_ticks;
	uint32_t words_owed; /* a bit for each message type */
	struct timer pulse;
	struct timer farewell;
	struct rail *rail;
	uint64_t linked_at;
	uint64_t
		missing_since; /* while no link answers: when the session's run was last heard of */
	struct client_session session;
	struct doubts doubts;

	/* Rails. */
	struct rail *rails;
	unsigned rail_count;
	uint64_t next_dial_at;
	uint64_t dials;
	uint64_t epoch;
	struct timer review;
	struct secret id;
	struct secret seed;

	struct gyre_channel_opts opts;
	uint8_t key[GYRE_KEY_BYTES];
	uint8_t greeting[GYRE_GREETING_MAX];
	struct gyre_channel_stats counters;

	TAILQ_HEAD(, blocked_caller) blocked;
	atomic_uint visitors; /* messages on their way here from other threads */

	struct component component;
	struct job start;
	struct job close;
	struct timer close_timer;
	uint64_t close_deadline;
	uint64_t close_limit;
	int close_error;
	gyre_done_fn closed;
	void *closed_arg;
};

/* channel.c */
void channel_report(struct gyre_channel *channel, struct rail *rail, int error, const char *cause);
void channel_report_up(struct gyre_channel *channel, bool new_session);

static inline void channel_schedule(struct gyre_channel *channel)
{
	if (likely(channel->link))
		link_schedule(channel->link);
}

static inline bool channel_owes_acks(const struct gyre_channel *channel)
{
	return !SLIST_EMPTY(&channel->unacknowledged);
}

static inline bool channel_has_free_slot(const struct gyre_channel *channel)
{
	return likely(channel_owes_acks(channel)) || !SLIST_EMPTY(&channel->vacant);
}

static inline void channel_defer_chores(struct gyre_channel *channel)
{
	reactor_defer(channel->reactor, &channel->chores);
}

/* rails.c */
void rails_init(struct gyre_channel *channel);
void rails_review(struct gyre_channel *channel);
void rails_stop(struct gyre_channel *channel);
bool rails_proving(const struct gyre_channel *channel);
void rail_attempt_failed(struct rail *rail, int error, const char *cause);
void rail_failed_in_use(struct rail *rail);

/* dial.c */
void dial_init(struct rail *rail);
void dial_start(struct rail *rail);
void dial_connect(struct rail *rail);
void dial_prove(struct rail *rail);
void dial_abort(struct rail *rail);
bool dial_has_passed_probation(const struct rail *rail);

/* identity.c. `link` is the rail's attempt. */
void identity_note_lookup(struct rail *rail);
void identity_note_answer(struct rail *rail, const struct link *link, uint64_t incarnation);
void identity_forget(struct gyre_channel *channel);
/* Whether the attempt may go on with this run. If not, this fails its link. */
bool identity_admits(struct rail *rail, uint64_t incarnation);

/* gate.c: entering leaves the rail queued or cleared, unless there is no memory. */
bool gate_enter(struct rail *rail);
void gate_leave(struct rail *rail);
void gate_note_answer(const struct rail *rail);
uint64_t gate_answered_at(const struct rail *rail);

/* session.c */
void client_init(struct gyre_channel *channel);
void client_adopt(struct rail *rail, struct link *link, const struct handshake *welcome);
void client_forget_session(struct gyre_channel *channel, const struct method_set *successor);
void client_stop_resting(struct gyre_channel *channel, uint64_t now);
void client_heard_again(struct gyre_channel *channel);
void client_note_draining(struct gyre_channel *channel);
void client_leave_if_drained(struct gyre_channel *channel);
void client_leave(struct gyre_channel *channel, uint64_t limit);

static inline void client_owe(struct gyre_channel *channel, enum message_type type)
{
	channel->words_owed |= 1U << type;
	channel_schedule(channel);
}

/* start.c */
int call_check_start(struct gyre_channel *channel, uint64_t timeout_ns);
struct call *call_new(struct gyre_channel *channel, uint64_t timeout_ns);
void calls_share_clock(struct gyre_channel *channel);
void calls_unshare_clock(struct gyre_channel *channel);

/* send.c, receive.c */
bool call_send_at_once(struct gyre_channel *channel, struct call *call);
void call_send_or_queue(struct gyre_channel *channel, struct call *call);
void client_pump(struct link *link);
void client_receive(struct link *link, const struct frame *frame);
struct vector *client_place(struct link *link, const struct frame *frame, uint32_t *at);

/* call.c */
void calls_init(struct gyre_channel *channel);
struct call *call_first_use(struct gyre_channel *channel);
void call_free(struct gyre_channel *channel, struct call *call);
void call_requeue(struct call *call);
void call_give_up(struct call *call, int error);
void call_fail(struct call *call, int error);
void call_complete_at_once(struct gyre_channel *channel, struct call *call,
			   const struct message *message);
void call_take_reply(struct call *call, const struct message *message);
void call_revoke(struct call *call);
void calls_complete_ended(struct gyre_channel *channel);
void calls_fail_fast(struct gyre_channel *channel);
gyre_call_id call_id(const struct call *call);

static inline void call_dequeue(struct call *call)
{
	if (call->queue)
		TAILQ_REMOVE(call->queue, call, entry);
	call->queue = NULL;
}

static inline void call_enqueue(struct call *call, struct call_queue *queue)
{
	call_dequeue(call);
	TAILQ_INSERT_TAIL(queue, call, entry);
	call->queue = queue;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_call(each, channel)                                                               \
	for (struct call *each = (channel)->calls;                                                 \
	     each < (channel)->calls + (channel)->calls_used; each++)
#define for_each_slot(each, channel)                                                               \
	for (struct slot *each = (channel)->slots;                                                 \
	     each < (channel)->slots + (channel)->terms.slots; each++)
#define for_each_rail(each, channel)                                                               \
	for (struct rail *each = (channel)->rails;                                                 \
	     each < (channel)->rails + (channel)->rail_count; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* fence.c */
void fences_review(struct gyre_channel *channel);
void doubts_init(struct doubts *doubts);
void doubts_note_lost_session(struct gyre_channel *channel); /* before its slots are reset */
void doubts_note_new_session(struct gyre_channel *channel, bool stragglers);
void doubts_note_ended(struct gyre_channel *channel, struct server_run run);

/* blocking.c: starts the calls that wait for room, and ends those that cannot wait any longer. */
void blocked_callers_review(struct gyre_channel *channel);

extern const struct component_type channel_type;
