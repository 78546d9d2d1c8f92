/* SPDX-License-Identifier: BSD-3-Clause */

/* A shard: a server on one reactor. */
#pragma once

#include "rpc/server/session.h"

#define SESSION_BUCKETS 4096U

enum shard_state {
	SHARD_SERVING,   /* It admits requests. */
	SHARD_DRAINING,  /* It admits none, and waits until its sessions end or its time is up. */
	SHARD_UNLISTING, /* It has asked the control thread to send it no more links. */
	SHARD_UNLISTED,  /* No more links will come, and it goes with its last session. */
	SHARD_LINGERING, /* It has reported that its time is up, and handlers hold requests. */
	SHARD_STATES,
};

/* What the control thread uses too. */
struct shard_shared {
	atomic_uint load; /* sessions and handshakes */
	atomic_bool draining;
	/* The control thread sets these, and then posts `leave`. */
	_Atomic uint64_t deadline;
	gyre_done_fn on_left;
	void *left_arg;
	_Atomic(struct gyre_credentials *) credentials; /* a hold that `rekey` is to take over */
	struct job rekey, join, leave, unlist, unlisted, report, free;
};

struct shard_drain {
	struct task review;
	struct timer limit;
	bool announced; /* on_drain has run for the requests that were held at the start */
	bool overdue;   /* its time has run out */
	bool at_work;   /* it counts among the workers of its server's struct succession */
	bool abandoned; /* the runtime stopped while handlers held requests, and they may go on */
	struct session_list sessions; /* that have ended since; other threads may still read them */
	int error;
};

/* The first three are fixed. All else but `shared` is for the shard's reactor alone. */
struct shard {
	struct gyre_server *server;
	struct gyre_reactor *reactor;
	int number;
	enum shard_state state;
	struct request *in_handler; /* whose handler is running, or NULL */
	struct gyre_method_stats *method_stats;
	struct admission admission;
	struct gyre_shard_stats stats;        /* only the counters that no walk can recompute */
	struct gyre_credentials *credentials; /* or NULL */
	uint64_t slow_logged_at;
	uint64_t link_logged_at;
	uint64_t refusal_logged_at;
	uint64_t refusals; /* of handshakes */
	struct vacancies vacancies;
	struct progress_watch watch;
	struct shard_streams streams;
	struct shard_drain drain;
	struct component component;
	struct shard_shared shared;
	SLIST_ENTRY(shard) abandoned_entry; /* the control thread's */
	LIST_HEAD(, responder) responders;
	struct session_list sessions; /* those that have ended too, while they have requests */
	struct session_list buckets[SESSION_BUCKETS];
};

extern const struct component_type shard_type;

/* These four are for the control thread. */
void shard_free(struct shard *shard);
int shard_new(struct gyre_server *server, struct gyre_reactor *reactor, int number);
void shard_ask_to_leave(struct shard *shard, uint64_t deadline);
int shard_choose(struct gyre_server *server, const struct connect_request *request,
		 int arrival_node, struct shard **shard);

/* Something has ended that a drain may be waiting for. */
static inline void shard_review_drain(struct shard *shard)
{
	if (unlikely(shard->state != SHARD_SERVING))
		reactor_defer(shard->reactor, &shard->drain.review);
}

/* Runs on_drain for a request, if the application holds it and the drain has been announced. */
void shard_announce_drain(const struct shard *shard, struct request *request);

/* How many of its requests are in one of these states. */
uint32_t shard_count_requests(const struct shard *shard, unsigned states);

void shard_report_slow_handler(struct shard *shard, const struct request *request, uint64_t took);

/* responder.c: judges a connect request, on the control thread; and ends all handshakes. */
int responder_admit(struct listener *listener, struct link *link);
void responder_dismiss_all(struct shard *shard);
