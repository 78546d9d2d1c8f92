/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's side of lib/rpc.
 *
 *   server.c    making, listening and closing; the part that the control thread owns
 *   shard.c     a server on one reactor, and draining it
 *   greeter.c   a link, from its connect request to the end of its handshake
 *   session.c   a session across links, and its timers
 *   room.c      requests and buffers for calls, and who waits for them
 *   reserve.c   the buffers that are kept back for each class
 *   lateness.h  how long a request may have been on its way
 *   request.c   a request's states; receive.c and send.c have its messages
 *   handler.c   what a handler can do with it
 *   succession.c  whether an earlier run has ended, for fences
 *   stats.c     statistics; inspect.c has what only the monitor asks
 */
#pragma once

#include <gyre/request.h>
#include <gyre/server.h>

#include "env/handle.h"
#include "rpc/handshake.h"
#include "rpc/server/lateness.h"
#include "rpc/server/succession.h"

#define SESSION_BUCKETS 4096U
#define METHOD_NAME_MAX 64U

struct method {
	gyre_handler_fn handler;
	uint16_t number;
	uint16_t index;
	uint8_t class_id;
	bool idempotent;
	bool own_memory;
	bool fills_reply;
	char name[METHOD_NAME_MAX];
};

/* What a call needs besides a request. Calls wait only behind others of their class and tier. */
enum tier {
	TIER_INLINE,
	TIER_SMALL,
	TIER_LARGE,
	TIERS
};

#define LANES (GYRE_CLASSES * TIERS)

struct need {
	uint32_t bytes; /* of the request's buffer */
	uint16_t buffers;
	uint8_t class_id;
	uint8_t tier;
};

/* Buffers for one largest call of a class, which any shard may claim when the pool is empty. */
struct reserve {
	atomic_bool claimed;
	struct buffer *small;
	struct iovec *large;
	uint32_t large_count;
};

struct keyring {
	unsigned count;
	uint8_t key[KEYS_MAX][GYRE_KEY_BYTES];
};

struct gyre_server {
	/* Fixed once it is made. */
	struct gyre *gyre;
	struct gyre_server_opts opts;
	const struct method *by_number[GYRE_METHODS];
	struct method *methods;
	struct method_set idempotent;
	uint64_t incarnation;
	uint32_t number;       /* among the runtime's servers */
	uint32_t share[TIERS]; /* the buffers that one session may hold in one class */
	uint8_t greeting[GYRE_GREETING_MAX];

	/* Shared by the shards. */
	struct reserve reserves[GYRE_CLASSES];
	struct succession succession;
	atomic_uint sessions;
	atomic_uint handshakes;
	_Atomic(struct shard *) by_reactor[REACTORS_MAX];

	/* The control thread's. */
	struct service service;
	struct shard *shards[REACTORS_MAX]; /* those that links are sent to */
	unsigned shard_limit;               /* none has a higher number */
	unsigned shards_alive;
	unsigned shards_unreported;
	LIST_HEAD(, listener) listeners;
	struct keyring keys;
	uint64_t damage_logged_at; /* limits the log lines about damaged connect requests */
	bool retiring;             /* it will never listen again */
	bool closing;
	struct job report; /* stands in for a shard's, when there is none to wait for */
	int close_error;
	gyre_done_fn closed;
	void *closed_arg;
};

TAILQ_HEAD(request_queue, request);
TAILQ_HEAD(slot_queue, server_slot);

/* A session's calls in one lane. The lane serves its sessions in rotation. */
struct session_lane {
	struct slot_queue waiting;
	TAILQ_ENTRY(session_lane) entry;
	bool in_rotation;
	uint32_t buffers; /* that its requests hold */
};

TAILQ_HEAD(rotation, session_lane);

struct shard_class {
	struct request *requests; /* only the first `used` have ever been touched */
	uint32_t used;
	struct handle_range handles; /* one for each of the requests */
	struct request *spare;       /* a stack */
	bool short_of_requests;
	unsigned first_tier;
	struct rotation lanes[TIERS];
};

enum shard_state {
	SHARD_SERVING,
	SHARD_DRAINING,
	SHARD_UNLISTING, /* it has asked the control thread to send it no more links */
	SHARD_UNLISTED,
	SHARD_REPORTED, /* it lingers only for requests that handlers still hold */
};

struct greeter;

LIST_HEAD(session_list, gyre_session);

struct shard {
	struct gyre_server *server;
	struct gyre_reactor *reactor;
	enum shard_state state;
	struct gyre_shard_stats counters;
	struct gyre_method_stats *method_stats;
	struct shard_class classes[GYRE_CLASSES];
	struct request_queue ready; /* to be advanced at the end of the turn */
	struct task chores;
	struct task invite;
	struct task buffer_wait;
	uint64_t slow_logged_at;
	uint64_t lost_logged_at;

	LIST_HEAD(, greeter) greeters;
	struct session_list sessions; /* those that have ended too, while they have requests */
	struct session_list buckets[SESSION_BUCKETS];

	struct component component;
	struct timer limit;
	bool overdue;
	bool at_work;   /* it counts among its server's workers */
	bool abandoned; /* the runtime stopped while handlers held requests, and they may go on */
	int error;
	struct job join, leave, unlist, unlisted, report, free;

	/* The control thread uses these too. */
	int number;
	atomic_uint load; /* sessions and handshakes */
	atomic_bool draining;
	_Atomic uint64_t deadline;
	gyre_done_fn left;
	void *left_arg;
};

enum slot_state {
	SLOT_DONE,    /* its call is over */
	SLOT_OPEN,    /* its call may start when the request comes again */
	SLOT_WAITING, /* for room */
	SLOT_BUSY,    /* it has a request */
};

struct server_slot {
	struct request *request;
	uint32_t sequence;
	uint16_t index;
	uint8_t owed; /* MSG_WAIT, MSG_INVITE, MSG_LET_GO or MSG_FAILURE; or 0 */
	bool ran;     /* a handler has, for this sequence number */
	uint64_t expires;
	/* The client cannot have sent its next request on this slot before then. */
	uint64_t prompted_at;
	enum slot_state state;
	int32_t error; /* the last word, if that is not a reply */
	struct need need;
	/* For the statistics, and set only for a call whose handler cannot start at once. */
	uint16_t method;
	uint64_t arrived;
	struct gyre_session *session;
	TAILQ_ENTRY(server_slot) owing;
	TAILQ_ENTRY(server_slot) waiting;
};

enum session_state {
	SESSION_ALIVE,
	SESSION_ENDING, /* its requests are yet to be cancelled */
	SESSION_ENDED,  /* it waits for the last of them */
};

struct gyre_session {
	struct shard *shard;
	struct gyre_reactor *reactor;
	struct link *link; /* or NULL */
	struct terms terms;
	enum session_state state;
	bool heard;
	bool owes_welcome;
	/* The bytes that a usual call needs; 0 if it drains or has ended. */
	uint32_t usual_below;
	bool transfers_passed_over;
	uint32_t words_owed; /* a bit for each message type */
	uint32_t requests;
	struct slot_queue owing;
	struct request_queue replies;
	struct request_queue transfers;
	struct timer expiry;
	struct client_clock clock;
	uint64_t mark; /* a random number that names it in the marks of buffers */
	void *user;
	struct session_lane lanes[LANES];

	struct timer pulse;
	uint32_t quiet_ticks;
	bool opened;
	int error;
	struct task ending;
	struct secret channel;
	struct secret token;
	uint64_t epoch;
	uint32_t welcome_flags;
	struct server_run inquired; /* what the client last asked about */
	LIST_ENTRY(gyre_session) entry;
	LIST_ENTRY(gyre_session) bucket;
	const struct transport *transport; /* of its latest link */
	uint64_t reconnects;
	int link_error; /* why it last lost a link */
	char link_cause[CAUSE_MAX];
	char peer[GYRE_ADDRESS_MAX];
	struct server_slot slots[];
};

enum request_state {
	REQUEST_INVITED,   /* its room is set aside, and the client is to send it again */
	REQUEST_RECEIVING, /* its payload is moving, ahead of the handler */
	REQUEST_RUNNING,   /* the handler has it */
	REQUEST_FETCHING,  /* and its payload is moving */
	REQUEST_REPLYING,
	REQUEST_KEPT, /* until the reply is acknowledged */
	REQUEST_ENDING,
};

/* A request's buffers. What a bulk request must remember lives in the small one's last page. */
struct room {
	struct need need;
	struct iovec only;
	struct iovec *iov;
	uint32_t count;
	struct buffer *small;
	struct buffer *table; /* for `iov`, if that is too long for the ledger */
	struct reserve *reserve;
};

struct ledger {
	struct remote_segment segments[SEGMENTS_MAX];
	struct iovec iov[(PAGE_BYTES - SEGMENTS_MAX * sizeof(struct remote_segment)) /
			 sizeof(struct iovec)];
};

/*
 * What a short call touches comes first. The application's struct gyre_request pointer is not a
 * pointer to this, but a handle that is revoked by the reply.
 */
struct request {
	struct handle_entry *handle;
	struct shard *shard;
	struct gyre_session *session;
	struct server_slot *slot; /* NULL once the slot has moved on */
	const struct method *method;
	struct gyre_method_stats *stats; /* that method's, on this shard */
	_Alignas(8) struct {
		bool in_handler;
		bool usual;        /* while in_handler: see request_reply_as_usual() */
		bool known : 1;    /* the client has named it on the link in use */
		bool resuming : 1; /* its transfer is to start, once the hold is empty */
		bool direct : 1;   /* by READ or WRITE */
		bool wanted : 1;   /* WANT has gone out on the link in use, so DATA may come */
		bool unframed : 1; /* some of the payload has moved by READ or WRITE, on any link */
		bool summed : 1;   /* the client has given `checksum` */
		bool garbled : 1; /* what READ brought failed that checksum, so DATA must be used */
		bool extended : 1;
		bool rerun : 1;
		bool fetched : 1;
		bool cancelled : 1;
		bool to_let_go : 1; /* the client waits for LET_GO */
		uint8_t stalled_ticks;
		uint8_t segments[DIRECTIONS];
	} is;
	uint16_t args_len;
	enum request_state state;
	uint32_t payload_len;
	uint32_t reply_max;
	uint32_t filled; /* the bytes at the start of its buffer that a reply in place may send */
	int32_t status;
	uint64_t started;
	uint64_t deadline;
	gyre_handler_fn on_cancel;
	gyre_done_fn done; /* of a fetch, or of a reply that was lent */

	/* The payload that is moving: first the call's, then the reply's. */
	struct vector vector;
	struct hold hold; /* its `moved` is how much is known to have arrived */
	struct room room;

	uint64_t start_by;           /* while it is receiving: see struct call_times */
	uint32_t issued;             /* of that payload */
	uint32_t checksum;           /* of the call's payload */
	int error;                   /* why it was cancelled, or ended */
	struct request_queue *queue; /* that it is in, or NULL */
	TAILQ_ENTRY(request) entry;
	struct request *next_spare;
	void *cancel_arg;
	void *done_arg;
	_Alignas(CACHE_LINE) uint8_t args[GYRE_ARGS_MAX]; /* and then the reply's */
	uint8_t bytes[BODY_MIN];                          /* the buffer, if it is small enough */
};

/* server.c: on the control thread. */
void server_shard_reported(struct gyre_server *server, int error, bool freed);
void server_shard_freed(struct gyre_server *server);

/* shard.c: the first three on the control thread. */
int shard_new(struct gyre_server *server, struct gyre_reactor *reactor, int number);
void shard_ask_to_leave(struct shard *shard, uint64_t deadline);
int shard_choose(struct gyre_server *server, const struct connect_request *request,
		 struct shard **shard);

static inline void shard_defer_chores(struct shard *shard)
{
	reactor_defer(shard->reactor, &shard->chores);
}

/* greeter.c: the first on the control thread. */
int greeter_admit(struct gyre_server *server, struct link *link);
void greeters_dismiss(struct shard *shard);

/* session.c: the first on the control thread. */
struct gyre_session *session_new(uint32_t slots);
void session_begin(struct gyre_session *session, struct shard *shard, const struct terms *terms,
		   const struct secret *channel);
struct gyre_session *session_find(struct shard *shard, const struct transcript *transcript,
				  const struct proof *proof);
void session_attach(struct gyre_session *session, struct link *link, uint64_t epoch, bool resumed);
void session_drain(struct gyre_session *session);
void session_end(struct gyre_session *session, int error);
void session_became_idle(struct gyre_session *session);
void session_owe(struct gyre_session *session, enum message_type type);
void slot_owe(struct server_slot *slot, enum message_type type);
void slot_fail(struct server_slot *slot, int error);
void slot_cancel(struct server_slot *slot, int error);

static inline void session_schedule(struct gyre_session *session)
{
	if (likely(session->link))
		link_schedule(session->link);
}

static inline void slot_owe_nothing(struct server_slot *slot)
{
	if (unlikely(slot->owed))
		TAILQ_REMOVE(&slot->session->owing, slot, owing);
	slot->owed = 0;
}

/* reserve.c: on any thread. */
int reserves_init(struct gyre_server *server);
void reserves_fini(struct gyre_server *server);

/* room.c */
void lanes_init(struct shard *shard);
struct request *room_admit(struct server_slot *slot);
bool room_renew(const struct shard *shard, struct room *room, uint32_t bytes);
void room_stop_waiting(struct server_slot *slot);
void room_release(struct request *request);
void room_clear(const struct request *request);
struct ledger *room_ledger(const struct request *request);

/* request.c */
void request_start(struct request *request, const struct method *method,
		   const struct message *message);
void request_start_again(struct gyre_session *session, struct request *request,
			 const struct message *message);
void request_resume(struct request *request, const struct message *message);
void request_advance(struct request *request);
void request_memory_is_back(struct hold *hold);
void request_begin_transfer(struct request *request);
void request_answered(struct request *request, int error);
bool request_reply_as_usual(struct request *request, int32_t status, size_t length);
void request_reply_sent(struct request *request);
void request_cancel(struct request *request, int error);
void request_end(struct request *request, int error);

static inline bool request_is_held(const struct request *request)
{
	return request->state == REQUEST_RUNNING || request->state == REQUEST_FETCHING;
}

static inline void request_set_method(struct request *request, const struct method *method)
{
	request->method = method;
	request->stats = &request->shard->method_stats[method->index];
}

static inline void request_dequeue(struct request *request)
{
	if (request->queue)
		TAILQ_REMOVE(request->queue, request, entry);
	request->queue = NULL;
}

static inline void request_enqueue(struct request *request, struct request_queue *queue)
{
	request_dequeue(request);
	TAILQ_INSERT_TAIL(queue, request, entry);
	request->queue = queue;
}

/* Advances it at the end of the turn: callbacks must not run inside the application's own call. */
static inline void request_advance_later(struct request *request)
{
	request_enqueue(request, &request->shard->ready);
	shard_defer_chores(request->shard);
}

/* send.c, receive.c */
void reply_append_usual(const struct request *request, struct link *link);
bool reply_send_at_once(struct request *request);
bool reply_send_with_body(struct request *request);
void server_pump(struct link *link);
void server_receive(struct link *link, const struct frame *frame);
struct vector *server_place(struct link *link, const struct frame *frame, uint32_t *at);

extern const struct component_type shard_type;
extern const struct service_type server_type;
