/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's side of lib/rpc. From the outside in:
 *
 *   server.c           making a server, listening and closing
 *   methods.c          its methods, with their reserves, workers and names
 *   access.c           its credentials, and who may call which method
 *   succession.h       whether an earlier run has ended, for fences
 *   shard.h            a server on one reactor, and draining it
 *   responder.c        a link, from its connect request to the end of its handshake
 *   session.h          a session across links, and its timers
 *   vacancy.h          keeping to max_sessions
 *   server_slot.h      a session's place for one call
 *   server_receive.c   what the client's messages lead to
 *   lateness.h         how long a request may have been on its way
 *   admission.h        room for calls, and who waits for it; admit.h has its inline steps
 *   limits.h           how much of it a session may have
 *   progress.h         telling quick, slow and stalled clients apart
 *   reclaim.c          taking room back from stalled ones
 *   forecast.c         failing the calls that a link cannot carry in time
 *   allowance.h        keeping overloaded sessions from making each other late
 *   buffers.h          the memory of one request
 *   request.h          a request's states; dispatch.h runs its handler
 *   handler.c          what the application can learn of a request
 *   reply.h            answering it
 *   fetch.c, room.h    memory for its payload or its reply, once the handler knows
 *   keeping.c          holding its buffer beyond the reply
 *   travel.h           using it on other threads, and blocking methods
 *   stream.h           streams; backlog.h has their memory
 *   transfer.h         moving its bulk payloads
 *   server_send.h      writing REPLY, and the link's pump
 *   stats.c            statistics; inspect.c has what only the monitor asks
 */
#pragma once

#include "rpc/server/shard.h"
#include "rpc/server/succession.h"

/* Fixed once the server is made, so any thread may read it. */
struct server_config {
	struct gyre *gyre;
	struct gyre_server_opts opts;
	const struct method *by_number[GYRE_METHODS];
	const struct method *for_anybody[GYRE_METHODS]; /* those not kept to certain identities */
	struct method *methods;
	struct method_set idempotent;
	struct method_classes classes;
	struct method_set chained;
	unsigned used_classes; /* a bit for each in which a request can run */
	bool has_classes;      /* one of those is not the first */
	bool has_chains;
	bool has_streams;
	struct iovec directory;                /* the bytes of NAMES */
	struct workers *workers[GYRE_CLASSES]; /* NULL for a class without blocking methods */
	uint64_t incarnation;
	uint32_t number;            /* among the runtime's servers */
	uint32_t lane_limit[TIERS]; /* the buffers that one session may hold in one class */
	uint8_t greeting[GYRE_GREETING_MAX];
};

/* What the shards and the control thread all write. */
struct server_shared {
	struct reserve reserves[GYRE_CLASSES];
	struct reserve reply_reserves[GYRE_CLASSES]; /* for gyre_request_reserve() */
	struct succession succession;
	struct session_counts sessions;
	atomic_uint handshakes;
	atomic_uint shards;
	atomic_bool retiring; /* it will never listen again */
	_Atomic(struct shard *) by_reactor[REACTORS_MAX];
};

/* For the control thread alone. */
struct server_control {
	struct service service;
	struct shard *shards[REACTORS_MAX]; /* those that links are sent to, by number */
	unsigned shard_limit;               /* all their numbers lie below this */
	unsigned shards_alive;
	unsigned shards_unreported;    /* whose drain has neither ended nor run out of time */
	SLIST_HEAD(, shard) abandoned; /* gone from their reactors, and freed with the runtime */
	LIST_HEAD(, listener) listeners;
	struct gyre_credentials *credentials; /* or NULL */
	uint64_t damage_logged_at; /* limits the log lines about damaged connect requests */
	bool closing;
	struct job report; /* stands in for a shard's, when there is none, or only workers, to wait
			      for */
	int close_error;
	gyre_done_fn on_closed;
	void *closed_arg;
	gyre_fn on_free; /* the application sets it before it closes the server */
	void *free_arg;
};

struct gyre_server {
	struct server_config config;
	struct server_shared shared;
	struct server_control control;
};

extern const struct service_type server_type;

/* On the control thread: a shard reports that its drain is over, has been freed, or both. */
void server_on_shard_news(struct gyre_server *server, int error, bool reports, bool freed);

/* methods.c: takes the methods of `config.opts`. methods_fini() must follow even an error. */
int methods_init(struct gyre_server *server);
void methods_fini(struct gyre_server *server);

/* methods.c: whether workers have work. If so, `when_done` is posted to the control thread later.
 */
bool methods_are_blocking(const struct server_config *config, struct job *when_done);

/* access.c, on the control thread: a shard's hold on the server's credentials. */
void access_init_shard(struct shard *shard);
void access_fini_shard(struct shard *shard);

/* access.c: keeps a method to a list of identities; and notes which such a new session may call. */
int access_restrict(struct method *method, const char *const *identities);
void access_grant(struct gyre_session *session);

/* access.c: the method with a number that is not `for_anybody`. Else it fails the slot's call. */
const struct method *access_find_method(struct server_slot *slot, uint32_t number);

/* server_receive.c: the link's events. */
void server_receive(struct link *link, const struct frame *frame);
void server_receive_progress(struct link *link);
struct vector *server_receive_place(struct link *link, const struct frame *frame, uint32_t *at);
