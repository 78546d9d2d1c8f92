/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's side: a channel is one reactor's handle to one server, and carries its calls. */
#ifndef GYRE_CHANNEL_H
#define GYRE_CHANNEL_H

#include <gyre/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The server chooses a shard with few sessions, and prefers those near its adapter. */
#define GYRE_SHARD_ANY (-1)

enum gyre_channel_state {
	GYRE_CHANNEL_CONNECTING, /* it has just opened, and its first attempts are under way */
	GYRE_CHANNEL_UP,         /* a full-size frame has passed each way; the peer answers */
	GYRE_CHANNEL_DOWN,       /* no link works; it keeps trying */
	GYRE_CHANNEL_CLOSING,    /* only in the statistics: on_state never reports it */
};

/* The event, and all that it points to, is valid until on_state returns. */
struct gyre_channel_event {
	enum gyre_channel_state state;
	/*
	 * 0 when up. Else the path's error, such as -ECONNREFUSED, -ETIMEDOUT, -EHOSTUNREACH for a
	 * name that is unknown or slow to look up, or -EBADMSG for a damaged frame. A rail whose
	 * source is absent or down has -ENODEV, -EADDRNOTAVAIL or -ENETDOWN.
	 *
	 * Or the server's:
	 *   -EACCES           a key or a certificate is refused or lacking, or `admit` said no
	 *   -EUSERS           it has max_sessions in use
	 *   -EBUSY            it has max_handshakes
	 *   -EMFILE           it is out of descriptors, if the cause says that it refused
	 *   -ENXIO            the shard that the channel names is absent, or draining
	 *   -ESHUTDOWN        it is draining, or has no shard
	 *   -EPROTONOSUPPORT  no wire version is common to both; or one runs Gyre 0.1, and the
	 *                     channel has a key or `checksum`
	 *   any other         its on_open returned that
	 *
	 * Or the channel's own, if it refuses the server:
	 *   -ENOTUNIQ         the addresses lead to different servers; it waits for the first one
	 *   -EINPROGRESS      the server has a successor, but calls still wait on the old link
	 *
	 * The channel keeps trying after each of them.
	 */
	int error;
	const char *cause;   /* a sentence, with the remedy where there is one */
	const char *address; /* of the rail concerned */
	bool new_session;    /* when up: the session is new, and not one that was resumed */
	/* When up: the server's handshake bytes, and a number that differs for each run of it. */
	const void *greeting;
	size_t greeting_len;
	uint64_t incarnation;
	bool connected; /* when down: the peer had accepted the link that failed */
	/*
	 * When up: 0 if the link has the channel's latest credentials. While it has earlier ones,
	 * this is -EINPROGRESS; or the error of an attempt with the latest, which `cause` explains.
	 */
	int renewal;
};

struct gyre_channel_opts {
	size_t size;
	uint32_t depth;      /* calls and fences that may be unfinished; default 64 */
	int shard;           /* the server's reactor to use; default GYRE_SHARD_ANY */
	uint64_t timeout_ns; /* for calls that give none; default 10 s */
	/*
	 * A call that times out or is cancelled completes only when the server can no longer reach
	 * its memory. If that takes longer than this, the link is dropped. Default 1 s.
	 */
	uint64_t grace_ns;
	/*
	 * With calls in flight, a link that has been quiet for this interval is pinged, once for
	 * each silence, and is down after four such intervals. Without calls it is pinged every 50
	 * intervals. Default 100 ms; 0 sends no heartbeats.
	 */
	uint64_t heartbeat_ns;
	/*
	 * Of one attempt, handshake included; default 3 s. A name's lookup has as long again before
	 * the rail counts as failed, and a later answer is still used.
	 */
	uint64_t connect_timeout_ns;
	uint64_t backoff_max_ns; /* the longest pause between attempts; default 500 ms */
	/*
	 * Checks all traffic with CRC32C on RDMA and shared memory too, as is done on TCP anyway. A
	 * mismatch ends the link, and the calls resume on the next.
	 */
	bool checksum;
	const void *key;      /* GYRE_KEY_BYTES: short for credentials with that key */
	const void *greeting; /* shown to the server's on_open */
	size_t greeting_len;
	/* The state, the rail or `renewal` has changed, or the cause of being down has. */
	void (*on_state)(struct gyre_channel *channel, const struct gyre_channel_event *event,
			 void *arg);
	/* A call that was refused with -EAGAIN may now be accepted. */
	void (*on_room)(struct gyre_channel *channel, void *arg);
	void *arg;
	struct gyre_link_opts link;
	/* Turns CRC32C off on TCP, for a path that protects data itself. Not with `checksum`. */
	bool unchecked_tcp;
	/* Asks for the methods' names as it connects, and not only when a call needs them. */
	bool prefetch_names;
	/* The key or the certificate that it proves, and that it wants proved. Not with `key`. */
	struct gyre_credentials *credentials;
};

void gyre_channel_opts_init(struct gyre_channel_opts *opts, size_t size);

/*
 * Opens a channel on `reactor`. `addresses` names one server, by one or more rails in order of
 * preference, with commas between: "rdma://192.0.2.1:7000,tcp://[2001:db8::1]:7000", "shm://name".
 * It connects in the background, and calls may be made at once. Any thread. The channel lasts until
 * it is closed, or its reactor drained.
 *
 * The addresses of a host's name are tried in turn. The host "*" is only for servers.
 *
 * A rail may end in a source, the only port of this host that its links then leave through: an IP
 * address, an interface or an RDMA device, as in "@192.0.2.2", "@eth1", "@mlx5_1" or "@mlx4_0/2".
 *
 * -EINVAL: a bad address or option. -ENOMEM. -ESHUTDOWN: the reactor is being drained, and its
 * shards have finished.
 */
int gyre_channel_open(struct gyre_reactor *reactor, const char *addresses,
		      const struct gyre_channel_opts *opts, struct gyre_channel **channel);

/*
 * Refuses new calls, gives those in flight `drain_ns`, ends the rest with -ESHUTDOWN, and frees
 * the channel. `done`, which may be NULL, runs on the reactor after every call has completed; its
 * error is -ETIMEDOUT if calls were cut short. Any thread, once. -EALREADY: it is closing.
 */
int gyre_channel_close(struct gyre_channel *channel, uint64_t drain_ns, gyre_done_fn done,
		       void *arg);

/* Any thread. */
struct gyre_reactor *gyre_channel_reactor(const struct gyre_channel *channel);

/*
 * Returns a value that stands for the method of that name, wherever a channel or a group takes a
 * method's number. It holds for every server and for the life of the process: a channel looks the
 * name up in each new session, which costs the first such call one round trip. Any thread. Only a
 * name's first use allocates.
 *
 * If the name is empty or over GYRE_NAME_MAX, or the process has used 16,384 others, the value is
 * GYRE_METHOD_INVALID, with which a call fails with -EINVAL.
 */
uint32_t gyre_method_named(const char *name);

#define GYRE_METHOD_INVALID UINT32_MAX

/* The struct never grows, since it comes in an array. */
struct gyre_method_info {
	const char *name;
	uint32_t number;
	uint32_t flags; /* GYRE_METHOD_IDEMPOTENT, GYRE_METHOD_CHAINED and GYRE_METHOD_STREAM */
};

/* The array is sorted by name, and valid until this returns. On an error, see gyre_last_error(). */
typedef void (*gyre_methods_fn)(int error, const struct gyre_method_info *methods, size_t count,
				void *arg);

/*
 * Lists those of the server's methods that have a name. It counts as a call, and has a call's
 * errors and timeout. Reactor only.
 */
int gyre_channel_methods(struct gyre_channel *channel, uint64_t timeout_ns, gyre_methods_fn fn,
			 void *arg);

enum gyre_outcome {
	GYRE_RAN,          /* the handler has replied */
	GYRE_NOT_RUN,      /* it never ran, and never will */
	GYRE_MAY_HAVE_RUN, /* it may have run, or may yet: see gyre_channel_fence() */
};

struct gyre_result {
	/*
	 * Gyre's own verdict: 0 if the handler's reply arrived, else one of
	 *   -ETIMEDOUT   the deadline passed, or the link was too full to meet it
	 *   -ECANCELED   gyre_call_cancel(), or its parent was cancelled
	 *   -ENOTCONN    the channel is down, and the call was to fail fast
	 *   -ECONNRESET  the session is gone: the server restarted, or evicted it
	 *   -ESHUTDOWN   the channel was closed
	 *   -ENOSYS      the server has no such method
	 *   -EACCES      the server keeps the method to other identities
	 *   -ENOTUNIQ    the server has several methods of that name
	 *   -EPROTOTYPE  the method is a stream and this is no reader, or the other way round
	 *   -ENOTSUP     see GYRE_CALL_REPEATS
	 *   -ELOOP       it would make a chain of servers longer than GYRE_CLASSES
	 *   -ENOMEM      there was no memory for a reply of unknown size
	 *   -EMSGSIZE    the payload or the `reply` memory is over the server's limit, or the
	 *                reply over the call's
	 *   -ENODATA     the handler replied with a payload that it had not supplied
	 *   -ENOBUFS     the handler replied, but this client was stalled while others needed the
	 *                reply's room. The outcome is GYRE_RAN.
	 *   -EPROTONOSUPPORT  it has a name or is a stream, and the server runs Gyre 0.1
	 * While a channel that has never been up is refused, its calls fail at once with that
	 * error: -EACCES, -EPROTONOSUPPORT, or any of on_open's but -EAGAIN, -EBUSY, -EUSERS and
	 * -ESHUTDOWN.
	 */
	int error;
	enum gyre_outcome outcome;
	int32_t status; /* gyre_reply.status, as the handler gave it */
	/* The reply. Both pointers are valid until the callback returns. */
	const void *args;
	size_t args_len;
	const void *payload; /* NULL if it went into the call's `reply` memory */
	size_t payload_len;
	/*
	 * NULL without an error. Else a sentence on its cause, with what the call was waiting for,
	 * or the sizes that did not fit. It is valid until the callback returns.
	 */
	const char *cause;
	/* The text of gyre_reply_error(), or NULL. It is valid until the callback returns. */
	const char *text;
	/*
	 * The payload of a stream's message, or of a GYRE_CALL_ANY_REPLY call without `memory_for`,
	 * whatever its size; `payload` is then set only up to GYRE_BUFFER_MAX bytes. Else NULL, as
	 * with an error. It is valid until the callback returns, but see gyre_buffers_keep().
	 */
	const struct gyre_buffers *buffers;
};

typedef void (*gyre_result_fn)(const struct gyre_result *result, void *arg);

/* Fail with -ENOTCONN rather than wait, if the channel is down before the call has been sent. */
#define GYRE_CALL_FAIL_FAST (1U << 0)
/*
 * The reply may have any size up to the server's max_payload, and the call has no `reply` memory.
 * The server sets no more aside for it than for a short reply. A bulk reply takes one more round
 * trip, in which the channel finds the memory: see `memory_for`, and `buffers` in the result.
 */
#define GYRE_CALL_ANY_REPLY (1U << 1)
/*
 * The call may have run at another server. It fails with -ENOTSUP, and is not run, unless this one
 * has its method as idempotent.
 */
#define GYRE_CALL_REPEATS (1U << 8)
/* The flags that gyre_call_set_parent() and gyre_call_set_trace() use. Leave them as they are. */
#define GYRE_CALL_CONTEXT 0x3cU

/*
 * Gives the memory for a reply of `length` bytes, which is not 0: returns an array and sets
 * `count`. Both are lent until the call completes. NULL, or too little, fails the call with
 * -ENOMEM. It runs on the reactor, and must not start or cancel anything. If an idempotent handler
 * runs again, this may too, and the memory that it gave before is then the caller's again.
 */
typedef const struct iovec *(*gyre_memory_fn)(size_t length, size_t *count, void *arg);

/*
 * Describes a call; leave what you do not need at zero. The struct and the arguments are copied.
 * The iovec arrays and the memory that they name are lent to Gyre until the call completes. The
 * payload is only read, so it may be lent to several calls at once. The call's own reply may go
 * over it; once that has begun, even an idempotent call does not run again.
 *
 * A later Gyre may add members at the end, and reads them only if a new flag says so.
 */
struct gyre_call {
	uint32_t method; /* a number, or a value of gyre_method_named() */
	uint32_t flags;
	uint64_t timeout_ns; /* up to GYRE_TIMEOUT_MAX; 0: the channel's */
	const void *args;
	size_t args_len;
	const struct iovec *payload;
	size_t payload_count;
	/*
	 * Where the reply's payload goes. Without it, a reply may carry up to the eager size. Its
	 * whole size counts against the server's max_payload, and the server sets that much room
	 * aside, however short the reply turns out.
	 */
	const struct iovec *reply;
	size_t reply_count;
	/* Only with GYRE_CALL_ANY_REPLY. It gets the call's `arg`. NULL: use the pool. */
	gyre_memory_fn memory_for;
	/* Only the two functions below may set these. */
	const struct gyre_request *parent;
	uint64_t trace_id;
};

/*
 * Makes a call the child of a request that the calling thread holds. Do this last, just before you
 * start the call; the request may be answered from then on.
 *
 * The child gets the parent's trace id, unless it has one, and no more time than the parent has
 * left. It is cancelled if the parent is before its reply: at once on the parent's reactor, and
 * within 5 ms on another, or while it waits for a place in a channel. A GYRE_METHOD_CHAINED method
 * runs it in a class above the parent's.
 *
 * The child of a request that has been answered or cancelled already does not start.
 */
void gyre_call_set_parent(struct gyre_call *call, const struct gyre_request *parent);

/*
 * For a child that waits in a queue of your own: whether it would be refused with -ECANCELED, since
 * its parent was cancelled, or answered too early. Any thread.
 */
bool gyre_call_is_orphan(const struct gyre_call *call);

/* Has an id travel with the call, and show in the log, the probes and gyre-top. 0 is none. */
void gyre_call_set_trace(struct gyre_call *call, uint64_t trace_id);

/*
 * What the channel's latest server says of a method, and the class in which it would run a call; or
 * else false and 0, as for a name that has not been looked up yet. A child that would get -ELOOP
 * is of class GYRE_CLASSES, so that it waits for no other call. Reactor only.
 */
bool gyre_channel_is_idempotent(const struct gyre_channel *channel, uint32_t method);
uint32_t gyre_channel_class_of(const struct gyre_channel *channel, const struct gyre_call *call);

/* Names a call for cancelling. It is never 0, and never names another call later. */
typedef uint64_t gyre_call_id;

/*
 * Starts a call. If that returns 0, `fn` runs exactly once, and from then on nothing touches the
 * call's memory. `id` may be NULL. Reactor only.
 *
 * A call times out 50 us after its time is up. Replies that arrive together have their callbacks
 * run as a batch. For a call that such a callback starts on the same channel, the timeout may count
 * from the end of the batch, while gyre_request_time_left() counts from its beginning.
 *
 * Beyond `depth`, a channel accepts a call if its method's class_id is above 0, and no other call
 * of that class is unfinished. So calls that wait for a higher class cannot keep that one out.
 *
 * -EAGAIN: `depth` calls are unfinished; on_room follows. -EMSGSIZE: the arguments or a payload
 * are over the limit. -ENOTCONN: see GYRE_CALL_FAIL_FAST. -ESHUTDOWN: closing. -ECANCELED: its
 * parent has been cancelled. -ENOTSUP: see GYRE_CALL_REPEATS. -EINVAL.
 */
int gyre_call_start(struct gyre_channel *channel, const struct gyre_call *call, gyre_result_fn fn,
		    void *arg, gyre_call_id *id);

/*
 * Has a call complete with -ECANCELED, as soon as nothing can touch its memory, and tells the
 * server. The request may have been sent even in the turn that started it, so check the outcome.
 * Reactor only. -ENOENT: it has completed, or its result is already settled.
 */
int gyre_call_cancel(struct gyre_channel *channel, gyre_call_id id);

/*
 * A cheaper gyre_now(), for timing calls. The callbacks of short replies that arrived together on
 * this channel all get the time at which the first of them began. Anywhere else it reads the clock.
 * Reactor only, which goes unchecked.
 */
uint64_t gyre_channel_now(const struct gyre_channel *channel);

/*
 * Makes a call from a thread that is not a reactor, and blocks until it completes. If `depth` calls
 * are unfinished, it first waits for one to end. The reply's arguments go to `reply_args`, which
 * has GYRE_ARGS_MAX bytes or is NULL. `result_size` is sizeof(*result), since that struct may grow.
 *
 * The result's `cause` is gyre_last_error(). Its `text`, and the `payload` of a short reply to a
 * call without `reply` memory, last until the thread's next blocking call. Its `buffers` have been
 * kept, so free them. A `memory_for` runs on the reactor, with `call` as its `arg`.
 *
 * Returns `result->error`, which may also be an error of gyre_call_start(), or -EDEADLK on a thread
 * of the runtime or on the channel's reactor.
 */
int gyre_call_blocking(struct gyre_channel *channel, const struct gyre_call *call,
		       struct gyre_result *result, size_t result_size, void *reply_args);

/*
 * Runs `done` with 0 once no call started earlier on this channel can take effect any more, or
 * with -ETIMEDOUT or -ESHUTDOWN if that is not known in time. Later calls do not wait for it.
 * A `timeout_ns` of 0 is the channel's. Reactor only.
 *
 * If the server has restarted with calls in flight, the fence waits until the old run is known to
 * have ended. A successor on the same host and in the same network namespace finds that out by
 * itself; any other must call gyre_server_vouch(). If the fence times out first, its error is
 * -ENOLINK. Later fences fail in the same way, until the old run is known to have ended.
 *
 * -EAGAIN and -ESHUTDOWN as for gyre_call_start(). -EINVAL: no `done`, or too long a timeout.
 */
int gyre_channel_fence(struct gyre_channel *channel, uint64_t timeout_ns, gyre_done_fn done,
		       void *arg);

#ifdef __cplusplus
}
#endif
#endif
