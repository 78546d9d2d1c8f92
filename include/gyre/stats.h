/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Counters. A reactor keeps its counters in plain memory, so read them on that reactor; from
 * another thread, use gyre_reactor_post_wait(). Pass the size of the struct, which may grow.
 *
 * A function that walks a set calls `fn` for each member, in no particular order, before it
 * returns. `fn` must not open, close, start or answer anything. The reactor does no other work
 * meanwhile.
 */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/channel.h>
#include <gyre/reactor.h>
#include <gyre/security.h>
#include <gyre/server.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The pool's buffers of one size, small or large. This has nothing to do with methods' classes. */
struct gyre_pool_class_stats {
	uint32_t buffer_bytes;
	uint32_t total;
	uint32_t free;        /* including those in reactors' caches or kept for RDMA links */
	uint32_t application; /* taken by gyre_buffer_alloc() or gyre_buffer_wait() */
	uint64_t reserved[4]; /* zero; space for later members, since the size cannot change */
};

#define GYRE_NODE_ANY       (-1) /* no certain NUMA node */
#define GYRE_POOL_NODES_MAX 16

/* The part of the pool that lies on one NUMA node. */
struct gyre_pool_node_stats {
	int node; /* GYRE_NODE_ANY if this is the whole pool, wherever the kernel has put it */
	uint64_t bytes;
	uint64_t borrowed;    /* buffers that it has supplied because a nearer part had none */
	uint64_t reserved[4]; /* zero; space for later members, since the size cannot change */
};

struct gyre_pool_stats {
	bool hugepages; /* false if the host lent the memory */
	struct gyre_pool_class_stats small;
	struct gyre_pool_class_stats large;
	uint64_t page_bytes; /* 4 KiB or the like, 2 MiB or 1 GiB; 0 if the host lent the memory */
	uint32_t node_count; /* the entries of `nodes` that are in use; at least 1 */
	struct gyre_pool_node_stats nodes[GYRE_POOL_NODES_MAX];
};

/*
 * Any thread; it blocks briefly. The figures are exact only while the pool is idle. Buffers in
 * servers' reserves and in RDMA links do not count as free, nor do a few that each open RDMA device
 * keeps back.
 */
void gyre_pool_stats(struct gyre *gyre, struct gyre_pool_stats *stats, size_t size);

/*
 * The CPU quota of the process's cgroup, or the tightest if groups above it have quotas too. A
 * group that has used its quota up is throttled: none of its threads runs until the next period.
 * The counters are the group's, so they include its other processes and its earlier life.
 */
struct gyre_cpu_stats {
	uint32_t cores;    /* on which the process may run */
	uint64_t quota_ns; /* of CPU time in each period. With no quota, this and the rest are 0. */
	uint64_t period_ns;
	uint64_t periods;           /* in which the group has run */
	uint64_t throttled_periods; /* those of `periods` in which it was throttled */
	uint64_t throttled_ns;      /* under any of the quotas, summed over the cores */
};

/*
 * Any thread. It reads files of the kernel's, so a reactor should not call it often. -ENOENT: the
 * process's cgroup is not mounted. An error of open(). After an error only `cores` is not 0.
 */
int gyre_cpu_stats(struct gyre_cpu_stats *stats, size_t size);

/*
 * Walks the runtime's reactors, the host's included. Any thread; it blocks briefly. `fn` runs on
 * the control thread, so the reactor cannot be freed meanwhile. `fn` must not wait for the
 * reactor: use gyre_reactor_post().
 */
void gyre_reactors(struct gyre *gyre, void (*fn)(struct gyre_reactor *reactor, void *arg),
		   void *arg);

#define GYRE_CORE_HOST (-1) /* the host runs the reactor */
#define GYRE_CORE_ANY  (-2) /* the runtime runs it, unpinned: see gyre_opts.cores */

struct gyre_reactor_stats {
	enum gyre_mode mode;
	int core; /* that it is pinned to, or GYRE_CORE_HOST or GYRE_CORE_ANY */
	uint64_t turns;
	uint64_t busy_ns; /* time spent in turns that did work */
	uint64_t age_ns;  /* since the reactor was made */
	uint64_t sleeps;
	uint64_t messages;       /* from gyre_reactor_post() and the like, that it has run */
	uint32_t links;          /* that exist now, including those being set up or closed */
	uint32_t extra_receives; /* the part of `receive_budget` in use */
	/* RDMA: posts to a send queue, and the work requests in them that were signalled. */
	uint64_t doorbells;
	uint64_t signalled;
	/* RDMA: payload bytes moved by READ and WRITE, and those sent through a copy. */
	uint64_t direct_bytes;
	uint64_t copied_bytes;
	/* Frames, handshakes and bulk payloads that failed a sum or a seal. Each ended a link. */
	uint64_t damaged_frames;
	uint64_t key_updates; /* times that a sealed link has replaced its key for a direction */
	/*
	 * RDMA: links that have opened; those on a device that accepted relaxed ordering, which
	 * it may yet ignore; and those whose queue pair was in the reactor's own thread domain.
	 */
	uint64_t rdma_links;
	uint64_t relaxed_links;
	uint64_t thread_domain_links;
	/*
	 * RDMA clients: memory windows that were bound over calls' memory; those that the server's
	 * reply invalidated; and those that the client invalidated itself, which takes a fenced
	 * work request each.
	 */
	uint64_t windows_bound;
	uint64_t remote_invalidations;
	uint64_t local_invalidations;
	uint64_t invalidating_replies; /* RDMA servers: replies that were sent to close a window */
	int node;                      /* the NUMA node on which it ran last, or GYRE_NODE_ANY */
	/*
	 * The bytes of bulk payloads by the path that they took, in both directions together.
	 *
	 * exposed_bytes: memory that a client opened through memory windows, whether the server
	 * used it or not. The server counts what it moves in `direct_bytes`.
	 *
	 * conduit_bytes: moved without a copy or a window, through an RDMA link's second queue
	 * pair.
	 *
	 * framed_bytes: sent as frames, which is the only path on TCP and shared memory. On RDMA
	 * the receiver copies them.
	 */
	uint64_t exposed_bytes;
	uint64_t conduit_bytes;
	uint64_t framed_bytes;
};

/* Reactor only. */
int gyre_reactor_stats(struct gyre_reactor *reactor, struct gyre_reactor_stats *stats, size_t size);

/* Walk a reactor's channels, and the servers of which it runs a shard. Reactor only. */
int gyre_reactor_channels(struct gyre_reactor *reactor,
			  void (*fn)(struct gyre_channel *channel, void *arg), void *arg);
int gyre_reactor_servers(struct gyre_reactor *reactor,
			 void (*fn)(struct gyre_server *server, void *arg), void *arg);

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
	int shard; /* the server's shard that it uses; -1 before the first session */
	int last_error;
	char last_cause[512];
	uint64_t id;         /* 48 random bits; its session at the server has the same */
	const char *address; /* of the rail; valid until the channel is freed */
	uint32_t readers;    /* of streams that have not ended */
	bool sealed;         /* it has a link, and that is encrypted */
	bool checked;        /* it has a link, whose frames carry a CRC32C; not if it is sealed */
	bool draining; /* it is down only for new calls: its server finishes those that it has */
};

/* Reactor only. */
int gyre_channel_stats(struct gyre_channel *channel, struct gyre_channel_stats *stats, size_t size);

/* What an unfinished call is waiting for, on either side. */
enum gyre_wait {
	GYRE_WAIT_LINK,    /* a link that answers, and that takes the call */
	GYRE_WAIT_SLOT,    /* a slot of the session */
	GYRE_WAIT_CREDIT,  /* a credit, or space in the link's send queue */
	GYRE_WAIT_BUFFER,  /* room at the server, or memory for a reply of unknown size */
	GYRE_WAIT_WIRE,    /* its payload to move, or its memory to be released */
	GYRE_WAIT_HANDLER, /* the reply; at a client, only while the server is heard from */
	GYRE_WAIT_NAME,    /* the server's list of methods, to look the call's name up */
};

/* The last word of the constant, in lower case; NULL for any other value. Any thread. */
const char *gyre_wait_name(enum gyre_wait wait);

struct gyre_call_info {
	gyre_call_id id; /* 0 at the server */
	uint32_t method; /* GYRE_METHOD_PING while the client has yet to look its name up */
	enum gyre_wait waiting_for;
	/*
	 * The call's age. The server counts from the latest of these: the request arrived, its
	 * payload began to move, or its handler started.
	 */
	uint64_t age_ns;
	const char *method_name; /* at the client, NULL unless the call names its method */
	uint64_t trace_id;       /* or 0 */
};

/* Walks a channel's unfinished calls. Reactor only. */
int gyre_channel_calls(struct gyre_channel *channel,
		       void (*fn)(const struct gyre_call_info *call, void *arg), void *arg);

/* What keeps a stream's next message, or its end, from reaching the reader. */
enum gyre_stream_wait {
	GYRE_STREAM_WAIT_LINK,    /* a link that answers */
	GYRE_STREAM_WAIT_OPENING, /* the call that opens the stream; only at a client */
	GYRE_STREAM_WAIT_SENDER,  /* the server's application to send */
	GYRE_STREAM_WAIT_BUFFER,  /* some of the server's stream_bytes; only at a server */
	GYRE_STREAM_WAIT_WIRE,    /* a message to cross the link */
	GYRE_STREAM_WAIT_READER,  /* the reader to resume, or to take what has been sent */
};

/* The last word of the constant, in lower case; NULL for any other value. Any thread. */
const char *gyre_stream_wait_name(enum gyre_stream_wait wait);

struct gyre_stream_info {
	uint64_t id;     /* the gyre_reader_id, at both ends */
	uint32_t method; /* GYRE_METHOD_PING at a client that has named the method */
	enum gyre_stream_wait waiting_for;
	const char *method_name; /* at the client, NULL unless the call names its method */
	uint64_t trace_id;       /* of the call that opened the stream, or 0 */
	uint64_t age_ns;         /* since the reader was opened, or the server accepted it */
	uint64_t messages;       /* that the server's application has sent, or the reader has had */
	uint64_t unread_bytes;   /* that the server keeps for the reader; 0 at the client */
};

/* Walks the streams that `readers` counts. Reactor only. */
int gyre_channel_streams(struct gyre_channel *channel,
			 void (*fn)(const struct gyre_stream_info *stream, void *arg), void *arg);

struct gyre_shard_stats {
	uint32_t sessions;
	uint32_t requests;   /* that exist now, from their arrival until they are freed */
	uint32_t held;       /* requests that a handler has not answered */
	uint32_t kept;       /* requests whose reply was sent, and waits to be acknowledged */
	uint32_t waiting;    /* calls that wait for room */
	uint64_t held_bytes; /* of pool buffers, in all requests */
	uint64_t duplicates; /* requests that came again and were not run again */
	uint64_t deferred;   /* requests that were told to wait for room */
	uint64_t expired;    /* requests whose time ran out before their handler started */
	uint64_t slow_handlers;
	uint64_t reclaimed; /* requests that were taken from stalled clients, for others' sake */
	uint64_t shed;      /* calls that were failed early, since their link was too full */
	uint32_t streams;
	uint64_t stream_bytes; /* of memory with messages that readers have yet to take */
};

/* The part of `server` that `reactor` runs. Reactor only. -ENOENT: it runs none. */
int gyre_shard_stats(struct gyre_server *server, struct gyre_reactor *reactor,
		     struct gyre_shard_stats *stats, size_t size);

/*
 * Walks a shard's sessions, including those whose on_open has yet to run. Reactor only. -ENOENT:
 * `reactor` runs no shard of `server`.
 */
int gyre_shard_sessions(struct gyre_server *server, struct gyre_reactor *reactor,
			void (*fn)(struct gyre_session *session, void *arg), void *arg);

enum gyre_session_state {
	GYRE_SESSION_UP,
	GYRE_SESSION_DOWN,  /* it has no link, and waits for the client to come back */
	GYRE_SESSION_ENDED, /* it waits for its last requests */
};

struct gyre_session_stats {
	enum gyre_session_state state;
	uint32_t slots;
	uint64_t id;           /* that of its channel, which the client chooses */
	const char *transport; /* of its latest link, whose peer is gyre_session_peer() */
	uint32_t in_flight;    /* calls whose reply has not been sent */
	uint32_t credits;      /* frames that an RDMA link may send now */
	uint64_t reconnects;   /* links that came up after the first */
	int last_error;        /* why it last lost a link, or 0 */
	char last_cause[512];
	char identity[GYRE_IDENTITY_MAX]; /* empty if gyre_session_identity() is NULL */
	bool sealed;                      /* it has a link, and that is encrypted */
	bool checked;     /* it has a link, whose frames carry a CRC32C; not if it is sealed */
	uint32_t streams; /* that it has accepted, and whose readers have not closed them */
};

/* Reactor only. */
int gyre_session_stats(struct gyre_session *session, struct gyre_session_stats *stats, size_t size);

/* Walks a session's calls whose reply has not been sent. Reactor only. */
int gyre_session_calls(struct gyre_session *session,
		       void (*fn)(const struct gyre_call_info *call, void *arg), void *arg);

/* Walks the streams that `streams` counts. Reactor only. */
int gyre_session_streams(struct gyre_session *session,
			 void (*fn)(const struct gyre_stream_info *stream, void *arg), void *arg);

/* Walks the server's methods. `name` is valid until the server is freed. Any thread. */
void gyre_server_methods(const struct gyre_server *server,
			 void (*fn)(uint32_t method, const char *name, void *arg), void *arg);

#define GYRE_LATENCY_BUCKETS 32

struct gyre_method_stats {
	uint64_t calls;
	uint64_t errors; /* answers with a status other than 0, or that came too late */
	/*
	 * A histogram of the time from the handler's start to its reply. Bucket 0 counts times
	 * below 64 ns, bucket i those from 2^(i + 5) up to 2^(i + 6) ns, and the last all the rest.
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
