/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Counters. A reactor keeps its own in plain memory, so read them on it; gyre_reactor_run() gets
 * there from elsewhere. Pass the size of the struct, which may grow.
 */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/channel.h>
#include <gyre/reactor.h>

#ifdef __cplusplus
extern "C" {
#endif

struct gyre_pool_class_stats {
	uint32_t buffer_bytes;
	uint32_t total;
	uint32_t free;        /* those in reactors' caches or kept for RDMA links included */
	uint32_t application; /* taken by gyre_buffer_alloc() or gyre_buffer_wait() */
};

struct gyre_pool_stats {
	bool hugepages; /* false if the host lent the memory */
	struct gyre_pool_class_stats small;
	struct gyre_pool_class_stats large;
};

/*
 * Any thread. The figures are exact only while nothing moves. Servers' reserves, RDMA links, and a
 * few buffers that each open RDMA device keeps back, are not free.
 */
void gyre_pool_stats(struct gyre *gyre, struct gyre_pool_stats *stats, size_t size);

struct gyre_reactor_stats {
	enum gyre_mode mode;
	int core; /* -1 if the host runs it */
	uint64_t turns;
	uint64_t busy_ns; /* in turns that did work */
	uint64_t age_ns;
	uint64_t sleeps;
	uint64_t messages;
	uint32_t links;
	uint32_t extra_receives; /* the part of `receive_budget` in use */
	/* RDMA: posts to a send queue, and the work requests in them that were signalled. */
	uint64_t doorbells;
	uint64_t signalled;
	/* RDMA: payload bytes moved by READ and WRITE, and those sent through a copy. */
	uint64_t direct_bytes;
	uint64_t copied_bytes;
};

/* Reactor only. */
int gyre_reactor_stats(struct gyre_reactor *reactor, struct gyre_reactor_stats *stats, size_t size);

struct gyre_channel_stats {
	enum gyre_channel_state state;
	uint32_t rail;         /* the index of the address in use, or last used */
	const char *transport; /* of that rail: "rdma", "tcp" or "shm" */
	uint32_t in_flight;
	uint32_t credits; /* frames that an RDMA link may send now */
	uint64_t calls;
	uint64_t errors;
	uint64_t resent;     /* requests that were sent again */
	uint64_t reconnects; /* links that came up after the first */
	uint64_t heartbeats;
	/* As agreed with the server; 0 before that. */
	uint32_t slots;
	uint32_t eager_bytes;
	uint32_t max_payload;
	int shard;
	int last_error;
	char last_cause[512];
};

/* Reactor only. */
int gyre_channel_stats(struct gyre_channel *channel, struct gyre_channel_stats *stats, size_t size);

/* What an unfinished call is waiting for. */
enum gyre_wait {
	GYRE_WAIT_LINK,    /* a link that is up */
	GYRE_WAIT_SLOT,    /* a slot of the session */
	GYRE_WAIT_CREDIT,  /* room on the link */
	GYRE_WAIT_BUFFER,  /* room at the server */
	GYRE_WAIT_WIRE,    /* its payload to move, or its memory to come back */
	GYRE_WAIT_HANDLER, /* the reply */
};

struct gyre_call_info {
	gyre_call_id id;
	uint32_t method;
	enum gyre_wait waiting_for;
	uint64_t age_ns;
};

/* Shows each unfinished call to `fn`, before it returns. Reactor only. */
int gyre_channel_calls(struct gyre_channel *channel,
		       void (*fn)(const struct gyre_call_info *call, void *arg), void *arg);

struct gyre_shard_stats {
	uint32_t sessions;
	uint32_t requests;   /* in any state */
	uint32_t held;       /* of those, the ones that a handler has not answered */
	uint32_t kept;       /* and the replies that were sent, and wait to be acknowledged */
	uint32_t waiting;    /* calls that wait for room */
	uint64_t held_bytes; /* of pool buffers, in all requests */
	uint64_t duplicates; /* requests that came again and were not run again */
	uint64_t deferred;   /* requests that were told to wait for room */
	uint64_t expired;    /* requests whose time ran out before their handler */
	uint64_t slow_handlers;
};

/* The part of `server` that `reactor` runs. Reactor only. -ENOENT: it runs none. */
int gyre_shard_stats(struct gyre_server *server, struct gyre_reactor *reactor,
		     struct gyre_shard_stats *stats, size_t size);

#define GYRE_LATENCY_BUCKETS 32

struct gyre_method_stats {
	uint64_t calls;
	uint64_t errors; /* answers with a status other than 0, or that came too late */
	/*
	 * From handler to reply. Bucket i counts times below 2^(i + 6) ns that no lower one does.
	 */
	uint64_t latency[GYRE_LATENCY_BUCKETS];
	uint64_t latency_sum_ns;
};

/* Reactor only. -ENOENT: no such shard or method. */
int gyre_method_stats(struct gyre_server *server, struct gyre_reactor *reactor, uint32_t method,
		      struct gyre_method_stats *stats, size_t size);

#ifdef __cplusplus
}
#endif
#endif
