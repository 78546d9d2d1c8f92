/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's side: a channel is one reactor's handle to one server, and carries its calls. */
#ifndef GYRE_CHANNEL_H
#define GYRE_CHANNEL_H

#include <gyre/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * For gyre_channel_opts.shard: the server chooses a shard that has few sessions, and prefers those
 * on the NUMA node of its adapter.
 */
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
	 * 0 when the channel is up. Otherwise the reason why it is down. The channel keeps trying,
	 * whatever the reason.
	 *
	 * The path has failed: for example -ECONNREFUSED, -ETIMEDOUT, -EHOSTUNREACH for a name that
	 * is unknown or slow to look up, or -EBADMSG for a damaged frame. A rail whose source
	 * (local port) is absent or down has -ENODEV, -EADDRNOTAVAIL or -ENETDOWN.
	 *
	 * The server has refused the channel:
	 *   -EACCES           a key or a certificate is refused or lacking, or `admit` said no
	 *   -EUSERS           the server has reached max_sessions
	 *   -EBUSY            the server has reached max_handshakes
	 *   -EMFILE           the server is out of descriptors, if `cause` says that it refused
	 *   -ENXIO            the shard that the channel names is absent, or draining
	 *   -ESHUTDOWN        the server is draining, or has no shard
	 *   -EPROTONOSUPPORT  the two have no wire version in common; or one runs Gyre 0.1, and
	 *                     the channel has a key or `checksum`
	 *   any other         the server's on_open returned this error
	 *
	 * The channel has refused the server:
	 *   -ENOTUNIQ         the addresses lead to different servers, and the channel waits for
	 *                     the one that it has been using
	 *   -EINPROGRESS      the server has a successor, but calls still wait on the old link
	 */
	int error;
	const char *cause;   /* a sentence, with the remedy where there is one */
	const char *address; /* of the rail concerned */
	bool new_session;    /* when up: the session is new, and not one that was resumed */
	/* When up: the server's greeting, and a number that identifies this run of the server. */
	const void *greeting;
	size_t greeting_len;
	uint64_t incarnation;
	bool connected; /* when down: the peer had accepted the link that failed */
	/*
	 * When up: the progress of gyre_channel_set_credentials(). 0 if the link uses the latest
	 * credentials. While it still uses earlier ones, this is -EINPROGRESS, or the error of an
	 * attempt to connect with the latest, which `cause` explains.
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
	 * With calls in flight, the channel pings a link that has been quiet for this interval,
	 * once for each silence, and goes down after four quiet intervals. Without calls it pings
	 * every 50 intervals. Default 100 ms; 0 sends no heartbeats.
	 */
	uint64_t heartbeat_ns;
	/*
	 * The time for one attempt to connect, handshake included; default 3 s. Looking up a host
	 * name may take as long again before the rail counts as failed, and a later answer is still
	 * used.
	 */
	uint64_t connect_timeout_ns;
	uint64_t backoff_max_ns; /* the longest pause between attempts; default 500 ms */
	/*
	 * Checks all traffic with CRC32C on RDMA and shared memory too, as is done on TCP anyway. A
	 * mismatch ends the link, and the calls resume on a new link.
	 */
	bool checksum;
	const void *key;      /* GYRE_KEY_BYTES: a shorthand for `credentials` with one key */
	const void *greeting; /* shown to the server's on_open */
	size_t greeting_len;
	/* Runs when the state, the rail, `renewal` or the cause of being down has changed. */
	void (*on_state)(struct gyre_channel *channel, const struct gyre_channel_event *event,
			 void *arg);
	/* Runs when a call that was refused with -EAGAIN may be accepted. */
	void (*on_room)(struct gyre_channel *channel, void *arg);
	void *arg;
	struct gyre_link_opts link;
	/* Turns CRC32C off on TCP, for a path that protects data itself. Not with `checksum`. */
	bool unchecked_tcp;
	/* Fetches the server's method names on connecting, and not only when a call needs them. */
	bool prefetch_names;
	/*
	 * The key or the certificate with which the channel and the server authenticate each other.
	 * Set this or `key`, not both.
	 */
	struct gyre_credentials *credentials;
};

void gyre_channel_opts_init(struct gyre_channel_opts *opts, size_t size);

/*
 * Opens a channel on `reactor`. `addresses` names one server, by one or more rails in order of
 * preference, with commas between: "rdma://192.0.2.1:7000,tcp://[2001:db8::1]:7000", "shm://name".
 * The channel connects in the background, and calls may be made at once. Any thread. The channel
 * lasts until it is closed, or its reactor is drained.
 *
 * If a host name has several addresses, the channel tries them in turn. The host "*" is only for
 * servers.
 *
 * A rail may end in a source, which is the only local port that the rail's links then use. A source
 * is an IP address, an interface or an RDMA device: "@192.0.2.2", "@eth1", "@mlx5_1", "@mlx4_0/2".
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
 * Returns a value that stands for the method called `name`. Use it wherever a channel or a group
 * takes a method's number. The value is good for every server and for the life of the process: a
 * channel looks the name up in each new session, which costs the first such call one round trip.
 * Any thread. Only a name's first use allocates.
 *
 * Returns GYRE_METHOD_INVALID if the name is empty or over GYRE_NAME_MAX, or if the process has
 * used 16,384 other names. A call with that value fails with -EINVAL.
 */
uint32_t gyre_method_named(const char *name);

#define GYRE_METHOD_INVALID UINT32_MAX

/* One of a server's named methods. The struct never grows, since it comes in an array. */
struct gyre_method_info {
	const char *name;
	uint32_t number;
	uint32_t flags; /* GYRE_METHOD_IDEMPOTENT, GYRE_METHOD_CHAINED and GYRE_METHOD_STREAM */
};

/*
 * Receives the result of gyre_channel_methods(). The array is sorted by name, and is valid until
 * the callback returns. On an error, see gyre_last_error().
 */
typedef void (*gyre_methods_fn)(int error, const struct gyre_method_info *methods, size_t count,
				void *arg);

/*
 * Lists those of the server's methods that have a name. The listing counts as a call towards
 * `depth`, and has a call's errors and timeout. Reactor only.
 */
int gyre_channel_methods(struct gyre_channel *channel, uint64_t timeout_ns, gyre_methods_fn fn,
			 void *arg);

/* What became of a call's handler, which tells whether a failed call is safe to repeat. */
enum gyre_outcome {
	GYRE_RAN,          /* the handler has replied */
	GYRE_NOT_RUN,      /* the handler never ran, and never will */
	GYRE_MAY_HAVE_RUN, /* the handler may have run, or may yet: see gyre_channel_fence() */
};

struct gyre_result {
	/*
	 * Whether Gyre delivered the handler's reply; the handler's own verdict is in `status`. 0
	 * if the reply arrived, else one of
	 *   -ETIMEDOUT   the deadline passed, or the link was too full to meet it
	 *   -ECANCELED   gyre_call_cancel() was called, or the call's parent was cancelled
	 *   -ENOTCONN    the channel is down, and the call has GYRE_CALL_FAIL_FAST
	 *   -ECONNRESET  the session is gone: the server restarted, or evicted it
	 *   -ESHUTDOWN   the channel was closed
	 *   -ENOSYS      the server has no such method
	 *   -EACCES      the server restricts the method to other identities
	 *   -ENOTUNIQ    the server has several methods of that name
	 *   -EPROTOTYPE  a stream's method got an ordinary call, or another method got a reader
	 *   -ENOTSUP     the call has GYRE_CALL_REPEATS, and the method is not idempotent
	 *   -ELOOP       the call would make a chain of more than GYRE_CLASSES servers
	 *   -ENOMEM      there was no memory for a reply of unknown size
	 *   -EMSGSIZE    the payload or the `reply` memory is over the server's limit, or the
	 *                reply is longer than the call accepts
	 *   -ENODATA     the handler replied with a payload that it had not supplied
	 *   -ENOBUFS     the handler replied, but the server dropped the reply: this client was
	 *                stalled, and others needed the room. The outcome is GYRE_RAN.
	 *   -EPROTONOSUPPORT  the server runs Gyre 0.1, which has no method names or streams
	 *
	 * While the server refuses a channel that has never been up, the channel's calls fail at
	 * once with the server's error: -EACCES, -EPROTONOSUPPORT, or any error of its on_open
	 * except -EAGAIN, -EBUSY, -EUSERS and -ESHUTDOWN.
	 */
	int error;
	enum gyre_outcome outcome;
	int32_t status; /* gyre_reply.status, as the handler gave it */
	/* The reply's arguments and payload, which are valid until the callback returns. */
	const void *args;
	size_t args_len;
	const void *payload; /* NULL if it went into the call's `reply` memory */
	size_t payload_len;
	/*
	 * NULL if `error` is 0. Otherwise a sentence that gives the cause, such as what the call
	 * was waiting for, or the sizes that did not fit. Valid until the callback returns.
	 */
	const char *cause;
	/* The text of gyre_reply_error(), or NULL. It is valid until the callback returns. */
	const char *text;
	/*
	 * The payload of a stream's message, or of the reply to a GYRE_CALL_ANY_REPLY call that has
	 * no `memory_for`. For those, `payload` is set as well only up to GYRE_BUFFER_MAX bytes.
	 * NULL for other calls, and after an error. Valid until the callback returns, unless you
	 * call gyre_buffers_keep().
	 */
	const struct gyre_buffers *buffers;
};

typedef void (*gyre_result_fn)(const struct gyre_result *result, void *arg);

/* Fail with -ENOTCONN rather than wait, if the channel is down before the call has been sent. */
#define GYRE_CALL_FAIL_FAST (1U << 0)
/*
 * The call gives no `reply` memory, and accepts a reply of any size up to the server's max_payload.
 * The server sets aside no more room than for a short reply. A bulk reply takes one more round
 * trip, in which the channel finds the memory: see `memory_for`, and `buffers` in the result.
 */
#define GYRE_CALL_ANY_REPLY (1U << 1)
/*
 * Marks a retry of a call that may already have run at another server. Unless this server declares
 * the method idempotent, the call is not run, and fails with -ENOTSUP.
 */
#define GYRE_CALL_REPEATS (1U << 8)
/* The flags that gyre_call_set_parent() and gyre_call_set_trace() use. Leave them as they are. */
#define GYRE_CALL_CONTEXT 0x3cU

/*
 * Provides the memory for a reply of `length` bytes, which is never 0: returns an iovec array and
 * sets `count`. The array and the memory are lent until the call completes. Returning NULL, or too
 * little, fails the call with -ENOMEM. The callback runs on the reactor, and must not start or
 * cancel anything. If an idempotent handler runs a second time, the callback may be asked again,
 * and Gyre then no longer uses the memory from the first time.
 */
typedef const struct iovec *(*gyre_memory_fn)(size_t length, size_t *count, void *arg);

/*
 * Describes a call; leave what you do not need at zero. The struct and the arguments are copied.
 * The iovec arrays and the memory that they name are lent to Gyre until the call completes. The
 * payload is only read, so it may be lent to several calls at once. The `reply` memory may overlap
 * the call's own payload; once such a reply has begun to arrive, not even an idempotent call is run
 * again.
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
	 * Where the reply's payload goes. Without this memory, a reply may carry up to the eager
	 * size. The memory's whole size counts against the server's max_payload, and the server
	 * sets that much room aside, however short the reply turns out.
	 */
	const struct iovec *reply;
	size_t reply_count;
	/*
	 * With GYRE_CALL_ANY_REPLY: provides the reply's memory, and gets the call's `arg`. NULL
	 * stands for pool buffers.
	 */
	gyre_memory_fn memory_for;
	/* Set these only with gyre_call_set_parent() and gyre_call_set_trace(). */
	const struct gyre_request *parent;
	uint64_t trace_id;
};

/*
 * Makes a call the child of a request that the calling thread holds. Do this last, just before you
 * start the call. From then on you may answer the request, and the child goes on.
 *
 * The child gets the parent's trace id, unless it has one, and no more time than the parent has
 * left. If the parent is cancelled before it is answered, so is the child: at once on the parent's
 * reactor, and within 5 ms on another, or while the child waits for a place in a channel. A child
 * that calls a GYRE_METHOD_CHAINED method runs in a class above the parent's.
 *
 * The child does not start if the request has been answered or cancelled already.
 */
void gyre_call_set_parent(struct gyre_call *call, const struct gyre_request *parent);

/*
 * For a child that waits in a queue of your own: returns whether starting it would fail with
 * -ECANCELED, because its parent has been cancelled, or was answered before gyre_call_set_parent().
 * Any thread.
 */
bool gyre_call_is_orphan(const struct gyre_call *call);

/*
 * Gives the call an id that travels with it, and shows in the log, the USDT probes and gyre-top. 0
 * stands for no id. Set the call's `flags` first.
 */
void gyre_call_set_trace(struct gyre_call *call, uint64_t trace_id);

/*
 * Returns whether the channel's latest server declares the method idempotent. False if that is not
 * known, as for a name that has not been looked up yet. Reactor only.
 */
bool gyre_channel_is_idempotent(const struct gyre_channel *channel, uint32_t method);
/*
 * Returns the class in which the channel's latest server would run the call, or 0 if that is not
 * known. For a child that would fail with -ELOOP it returns GYRE_CLASSES, so that a queue in order
 * of class lets that child wait for no other call. Reactor only.
 */
uint32_t gyre_channel_class_of(const struct gyre_channel *channel, const struct gyre_call *call);

/* Names a call for cancelling. It is never 0, and never names another call later. */
typedef uint64_t gyre_call_id;

/*
 * Starts a call. If this returns 0, `fn` runs exactly once, and from then on nothing touches the
 * call's memory. `id` may be NULL. Reactor only.
 *
 * A call times out 50 us after its time is up. Replies that arrive together have their callbacks
 * run as a batch. If such a callback starts a call on the same channel, that call's timeout may
 * count from the end of the batch, while the server's gyre_request_time_left() counts from its
 * beginning.
 *
 * A channel that has `depth` unfinished calls still accepts one call for each class above 0, unless
 * a call of that class is unfinished. So calls that wait for a higher class cannot keep that class
 * out of the channel.
 *
 * -EAGAIN: `depth` calls are unfinished; on_room follows. -EMSGSIZE: the arguments or a payload are
 * over the limit. -ENOTCONN: see GYRE_CALL_FAIL_FAST. -ESHUTDOWN: the channel is closing.
 * -ECANCELED: the call's parent has been cancelled. -ENOTSUP: see GYRE_CALL_REPEATS. -EINVAL.
 */
int gyre_call_start(struct gyre_channel *channel, const struct gyre_call *call, gyre_result_fn fn,
		    void *arg, gyre_call_id *id);

/*
 * Cancels a call, and tells the server. The call completes with -ECANCELED as soon as nothing can
 * touch its memory. Even a call that was started in this turn may have been sent, so check the
 * outcome. Reactor only. -ENOENT: the call has completed, or its result is already decided.
 */
int gyre_call_cancel(struct gyre_channel *channel, gyre_call_id id);

/*
 * A cheaper gyre_now(), for timing calls. In the callbacks of short replies that arrived together
 * on this channel, it returns the time at which the first of those callbacks began. Anywhere else
 * it reads the clock. Reactor only, which is not checked.
 */
uint64_t gyre_channel_now(const struct gyre_channel *channel);

/*
 * Makes a call from a thread that is not a reactor, and blocks until the call completes. If `depth`
 * calls are unfinished, it first waits for one to end. The reply's arguments go to `reply_args`,
 * which has GYRE_ARGS_MAX bytes or is NULL. `result_size` is sizeof(*result), since that struct may
 * grow.
 *
 * The result's `cause` is gyre_last_error(). The result's `text`, and the `payload` of a short
 * reply to a call without `reply` memory, last until the thread's next blocking call. You must free
 * the result's `buffers` with gyre_buffers_free(). A `memory_for` runs on the reactor, with `call`
 * as its `arg`.
 *
 * Returns `result->error`, which may also be an error of gyre_call_start(), or -EDEADLK on a thread
 * of the runtime or on the channel's reactor.
 */
int gyre_call_blocking(struct gyre_channel *channel, const struct gyre_call *call,
		       struct gyre_result *result, size_t result_size, void *reply_args);

/*
 * Starts a fence: runs `done` with 0 once no call started earlier on this channel can take effect
 * any more, or with -ETIMEDOUT or -ESHUTDOWN if that is not known in time. Later calls do not wait
 * for the fence, so start them from `done`. A `timeout_ns` of 0 stands for the channel's. Reactor
 * only.
 *
 * If the server has restarted with calls in flight, the fence waits until the old run is known to
 * have ended. A successor on the same machine and in the same network namespace finds that out by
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
