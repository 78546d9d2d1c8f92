/* SPDX-License-Identifier: BSD-3-Clause */

/* Servers, the reactors that serve them (shards), and their sessions. */
#ifndef GYRE_SERVER_H
#define GYRE_SERVER_H

#include <gyre/reactor.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A method's handler. It runs on the session's reactor, unless the method is GYRE_METHOD_BLOCKING,
 * and must answer the request exactly once, before it returns or later.
 */
typedef void (*gyre_handler_fn)(struct gyre_request *request, void *arg);

/*
 * Running the handler twice for one call is harmless. The server then keeps no reply for resending,
 * and the method's calls survive a restart of the server.
 */
#define GYRE_METHOD_IDEMPOTENT (1U << 0)
/*
 * The handler runs before a bulk payload has moved, and provides the memory for it and for a bulk
 * reply: see gyre_request_fetch() and gyre_reply_lend().
 */
#define GYRE_METHOD_OWN_MEMORY (1U << 1)
/*
 * The handler writes every byte that it replies with, also after an error or a short read. Gyre
 * then does not clear gyre_request_buffer(), which may therefore hold another client's data.
 */
#define GYRE_METHOD_FILLS_REPLY (1U << 2)
/*
 * The handler calls gyre_request_reserve(). The server keeps back a second set of buffers in the
 * method's class, so that one such reply can always go ahead.
 */
#define GYRE_METHOD_RESERVES (1U << 3)
/*
 * For chain replication: each server passes the call on to the next, as a child call of the same
 * method. A child runs in the class above its parent's, or in `class_id` if that is higher. So a
 * chain of up to GYRE_CLASSES servers cannot deadlock, and a longer one fails with -ELOOP. The
 * server keeps buffers back for every class from `class_id` up.
 */
#define GYRE_METHOD_CHAINED (1U << 4)
/*
 * The handler answers with gyre_stream_accept(). It never runs twice for one call, even with
 * GYRE_METHOD_IDEMPOTENT.
 */
#define GYRE_METHOD_STREAM (1U << 5)
/*
 * The handler may block. It runs on one of the server's worker threads, as do the callbacks of its
 * gyre_request_fetch() and gyre_request_reserve(). Not with GYRE_METHOD_STREAM.
 */
#define GYRE_METHOD_BLOCKING (1U << 6)

struct gyre_method {
	uint32_t number; /* below GYRE_METHOD_PING */
	uint32_t flags;
	const char *name; /* for gyre_method_named(), the log and the statistics; may be NULL */
	gyre_handler_fn handler;
	/*
	 * The method's class, below GYRE_CLASSES. Give a method that other handlers call a higher
	 * class than theirs. Servers that call each other then cannot deadlock, as long as no call
	 * is queued behind one of a lower class.
	 *
	 * Each class has its own max_requests, and a reserve: buffers that are kept back for one
	 * call of max_payload. On a channel, each class above 0 may have one call beyond `depth`.
	 */
	uint32_t class_id;
	uint32_t reserved[1]; /* zero; space for later members, since the size cannot change */
	/*
	 * If set, only clients that have proved one of these identities may call the method. The
	 * list ends with NULL. Other clients' calls fail with -EACCES, before any hook or handler
	 * runs.
	 */
	const char *const *identities;
	void *arg; /* for the handler; NULL stands for the server's */
};

/* What after_handler is told about an answered request. Valid until after_handler returns. */
struct gyre_answer {
	struct gyre_session *session;
	uint32_t method;
	int32_t status; /* of the reply */
	int error;      /* 0, or why the caller does not get the reply */
	uint64_t trace_id;
	uint64_t took_ns; /* from before_handler to the answer */
};

struct gyre_server_opts {
	size_t size;
	const struct gyre_method *methods;
	size_t method_count;
	void *arg; /* for the handlers and the callbacks below */
	/*
	 * The largest payload, each way, up to GYRE_PAYLOAD_MAX. Default 0: 16 MiB, or less if the
	 * classes' reserves would take more than half of the pool's free large buffers. The log
	 * then warns of that, and names the pool_bytes that 16 MiB would need.
	 */
	size_t max_payload;
	uint32_t depth;        /* calls in flight in one session; default 256 */
	uint32_t max_requests; /* at one time, for each reactor and class; default 1024 */
	/*
	 * Default 16384. At the limit, the server ends the session that has been longest without a
	 * link and without a call, to make way for a new one.
	 */
	uint32_t max_sessions;
	uint32_t max_handshakes; /* unfinished at one time; default 1024 */
	/* How long a peer that is silent or gone keeps its session and memory; default 60 s. */
	uint64_t session_timeout_ns;
	uint64_t handshake_timeout_ns; /* default 5 s */
	uint64_t slow_handler_ns;      /* log handlers that run longer; default 100 ms */
	bool manual_join;              /* start with no shards: see gyre_server_join() */
	const void *key;               /* GYRE_KEY_BYTES: a shorthand for `credentials` */
	const void *greeting;          /* shown to each channel's on_state */
	size_t greeting_len;
	/* Whether to accept a link from the address `peer`. It runs on the control thread. */
	bool (*admit)(const char *peer, void *arg);
	/*
	 * Runs for a new session, before its first request. Return a negative errno to refuse it.
	 */
	int (*on_open)(struct gyre_session *session, const void *greeting, size_t greeting_len,
		       void *arg);
	/*
	 * Runs when a session and all of its requests are over. `error` is 0 if the client closed
	 * the session, else -ETIMEDOUT (silence), -ECONNABORTED (evicted, or ended at
	 * max_sessions), -EKEYREVOKED (its key was removed) or -ESHUTDOWN (drained). It does not
	 * run for a session that on_open refused.
	 */
	void (*on_close)(struct gyre_session *session, int error, void *arg);
	struct gyre_link_opts link;
	/*
	 * Runs once for each unanswered request when its shard has begun to drain, and never inside
	 * a handler. The client cannot move to a successor until the request is answered, so a
	 * handler that holds requests for long should answer now. A request with a fetch or a
	 * reserve under way can be answered only when that has ended. For a request that has moved
	 * to another thread, this runs when the request is back on its session's reactor.
	 */
	gyre_handler_fn on_drain;
	/*
	 * Hooks around every handler, on the session's reactor. before_handler may answer the
	 * request, and the handler then does not run; it must not hand the request on in any other
	 * way. after_handler runs once for each request that got that far, when the request has
	 * been answered: inside gyre_reply(), if that is called on this reactor. It must not answer
	 * or start anything.
	 */
	gyre_handler_fn before_handler;
	void (*after_handler)(const struct gyre_answer *answer, void *arg);
	/* Threads for each class that has GYRE_METHOD_BLOCKING methods; 1 to 1024, default 8. */
	uint32_t workers;
	/*
	 * The most streams on one reactor; default 16384. One session may have two thirds of those
	 * that the other sessions leave free.
	 */
	uint32_t max_streams;
	/*
	 * For each reactor: the memory for streams' messages that readers have yet to take, beyond
	 * 2 KiB for each stream. One message may use half of it. At least 1 MiB; default 16 MiB.
	 */
	size_t stream_bytes;
	/*
	 * The keys and authorities that admit clients, and the server's own certificate. Set this
	 * or `key`, not both.
	 */
	struct gyre_credentials *credentials;
};

void gyre_server_opts_init(struct gyre_server_opts *opts, size_t size);

/*
 * Creates a server. Unless `manual_join` is set, its shard i runs on gyre_reactor_at(gyre, i). The
 * server lasts until it is closed, or the runtime stops. Any thread; it blocks briefly.
 *
 * -EINVAL: a bad option or method. -ENOMEM: also if the pool cannot hold the classes' reserves.
 */
int gyre_server_create(struct gyre *gyre, const struct gyre_server_opts *opts,
		       struct gyre_server **server);

/*
 * Listens on one more address. Port 0 picks a free port. `bound`, unless NULL, has GYRE_ADDRESS_MAX
 * bytes and receives the address as it is bound. Any thread. It blocks, and if the address has a
 * host name it waits for the name server. The server must not be freed meanwhile.
 *
 * The host "*" stands for every IPv4 and IPv6 address of this machine. It stays "*" in `bound`, to
 * which no channel can connect. A host name stands for only the first of its addresses.
 *
 * -EINVAL: a bad address. -EADDRINUSE. -EADDRNOTAVAIL: the address is not this machine's. -ENODEV:
 * no RDMA device has the address. -EHOSTUNREACH: the host name does not resolve. -ENOMEM: the
 * locked-memory limit is too low. -ESHUTDOWN: the server is being closed.
 */
int gyre_server_listen(struct gyre_server *server, const char *address, char *bound);

/*
 * Makes a reactor a shard of the server. The shard gets the lowest free number, which goes to
 * `shard` unless that is NULL. Any thread; it blocks briefly.
 *
 * -EEXIST: the reactor is a shard already. -ENOMEM. -EINVAL: another runtime's reactor. -ESHUTDOWN:
 * the reactor is being drained, or the server closed.
 */
int gyre_server_join(struct gyre_server *server, struct gyre_reactor *reactor, int *shard);

/*
 * Drains the shard that `reactor` runs, as gyre_server_close() does. Its clients move to the other
 * shards, but a channel that asked for this shard stays down until a shard has that number again.
 * `done`, which may be NULL, runs on `reactor`. Any thread; it blocks briefly.
 *
 * -ENOENT: the reactor is no shard of this server. -EALREADY: the shard is leaving already.
 */
int gyre_server_leave(struct gyre_server *server, struct gyre_reactor *reactor, uint64_t drain_ns,
		      gyre_done_fn done, void *arg);

/*
 * Stops listening before it returns, so that a successor can take the addresses. It then tells
 * the clients, finishes the requests that have started, and frees the server. The clients' other
 * calls wait for the successor. Any thread; it blocks briefly, and never for `done`.
 *
 * `done`, which may be NULL, runs on the control thread. Its error is -ETIMEDOUT if `drain_ns`
 * ran out. Requests that handlers still hold are then cancelled, and must still be answered;
 * their sessions' on_close follows that.
 *
 * The handle is invalid once `done` starts, which can be before this call has returned. Without
 * `done` it is invalid at once. -EALREADY: it is being closed, and this call has changed nothing.
 */
int gyre_server_close(struct gyre_server *server, uint64_t drain_ns, gyre_done_fn done, void *arg);

/*
 * A shorthand for gyre_server_set_credentials() with unnamed keys of GYRE_KEY_BYTES. Pass two keys
 * during a rotation, and otherwise NULL as `second`. With both NULL, the server asks for no key.
 */
void gyre_server_set_keys(struct gyre_server *server, const void *first, const void *second);

/*
 * States that no other run of this server can act on a request any more, for example because
 * this run holds a lock on the data. Clients' fences then pass after a restart, even where Gyre
 * cannot see for itself that the old run has ended: see gyre_channel_fence(). Any thread.
 */
void gyre_server_vouch(struct gyre_server *server);

/*
 * A session is valid from on_open until on_close returns, and only on its reactor. Its user pointer
 * starts as NULL, and is the application's to free.
 */
void gyre_session_set_user(struct gyre_session *session, void *user);
void *gyre_session_user(const struct gyre_session *session);
struct gyre_reactor *gyre_session_reactor(const struct gyre_session *session);
int gyre_session_shard(const struct gyre_session *session);

/*
 * Call from on_open to send this session's channel its own greeting, in place of the server's. The
 * bytes are lent until on_close, or until on_open has refused the session.
 *
 * -EINVAL: no `greeting`, or more than GYRE_GREETING_MAX. -EALREADY: on_open has returned.
 */
int gyre_session_greet(struct gyre_session *session, const void *greeting, size_t greeting_len);

/* The client's address on the session's latest link. A new link overwrites the text. */
const char *gyre_session_peer(const struct gyre_session *session);

/*
 * Ends a session, and cancels its requests. Its calls fail with -ECONNRESET, and its channel then
 * asks for a new session, which on_open may refuse. Reactor only.
 */
int gyre_session_evict(struct gyre_session *session);

#ifdef __cplusplus
}
#endif
#endif
