/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a transport offers: links, each a reliable, ordered stream of frames in both directions.
 *
 * A frame has a head, which holds messages, and may have a body, which holds one message's
 * payload. A frame without a body is a *pack*. Credits, keys and layout are private to a transport.
 *
 * The *owner* of a link, a channel or a session, writes messages into the link's *open frame*. To
 * send, it calls link_schedule(). At the end of the reactor's turn the link is *pumped*: the
 * owner's pump() writes all that fits, and one flush follows, and so one doorbell. A flush may
 * leave an empty frame open, and the owner may then append short messages to that at any time. Most
 * transports also let it open a frame at any time. Either way only a flush follows, and no pump.
 *
 * However slow its path, a link is full once it has about a tenth of a second's bytes to send. So a
 * short message never waits long, and little is lost with a link.
 */
#pragma once

#include "env/state.h"
#include "mem/vector.h"
#include "reactor/reactor.h"
#include "transport/conduit.h"
#include "transport/lookup.h"

#define HEAD_MAX 2048U /* bytes in the head of a frame with a body, and in any one message */
#define PACK_MAX 4096U /* bytes in the head of a frame without a body */

/* The size of a connect request, which is opaque to a transport. verdict.h has the answer. */
#define CONNECT_BYTES 48U

struct link;
struct listener;
struct seal;
struct securing;

/*
 * Counts the operations that may still touch some memory, so that the memory's owner knows when it
 * may reuse it. All of them are on one link. A link that ends drops every hold that it has.
 */
struct hold {
	uint32_t count;
	uint32_t moved; /* the bytes that have arrived by move(), or been counted */
	void (*released)(struct hold *hold); /* called when `count` falls to 0 */
	void *windows;                       /* private to the transport: what expose() has bound */
};

static inline void hold_drop(struct hold *hold)
{
	if (--hold->count == 0)
		hold->released(hold);
}

/*
 * A frame that has arrived, valid until the callback that gets it returns. The head is aligned to 8
 * bytes, and the peer cannot change it.
 */
struct frame {
	const uint8_t *head;
	const void *body; /* NULL if there is none, or if it was offered to place() */
	uint32_t head_len;
	uint32_t body_len;
	uint32_t placed; /* of a body offered to place(), the bytes that went there */
	uintptr_t next;  /* the address of the next frame, if that is worth prefetching; or 0 */
};

/*
 * Call this for each message of a pack, with its offset: prefetches a short message's worth of the
 * next frame. A core can wait for only about ten cache lines, so a whole frame would stall it.
 */
static inline void frame_prefetch_next(const struct frame *frame, size_t offset)
{
	if (frame->next == 0)
		return;
	__builtin_prefetch((const void *)(frame->next + offset), 0, 2);
	__builtin_prefetch((const void *)(frame->next + offset + CACHE_LINE), 0, 2);
}

/* A piece of the peer's memory, as it goes on the wire. */
struct remote_segment {
	uint64_t address;
	uint32_t key;
	uint32_t length;
};

#define SEGMENTS_MAX 64U /* of one call, both directions together */

enum direction {
	TO_SERVER,
	TO_CLIENT,
	DIRECTIONS
};

/* A link's callbacks, on its reactor. None comes after link_close() or lost(). */
struct link_events {
	void (*opened)(struct link *link); /* it has become LINK_OPEN */
	void (*receive)(struct link *link, const struct frame *frame);
	/*
	 * Where a body of more than EAGER_MAX bytes belongs: a vector with space for it from `*at`
	 * on, or NULL to drop it. It is called again for each part that arrives. On a checked link
	 * the head has been verified by then, but the body is only before receive(). A sealed link
	 * asks once for every body, and after NULL delivers that in the frame. Optional.
	 */
	struct vector *(*place)(struct link *link, const struct frame *frame, uint32_t *at);
	/* The peer's reactor has sent bytes that make no frame, or none yet. Optional. */
	void (*progress)(struct link *link);
	/*
	 * A piece has come through the conduit, and lies at `at` in the vector that was given with
	 * `hold`. `hold` is NULL if the piece was void. Only an owner that adds chunks needs this.
	 */
	void (*landed)(struct link *link, struct hold *hold, uint32_t at, uint32_t length);
	void (*pump)(struct link *link); /* writes the messages that wait, as far as they fit */
	/* The link has failed, perhaps before it opened. It frees itself. */
	void (*lost)(struct link *link, int error, const char *cause);
};

/* One-sided access to memory. The client exposes it, and the server moves the bytes. */
struct remote_ops {
	/*
	 * How many segments a vector makes, or 0 if the device cannot reach it or they exceed
	 * `max`.
	 */
	unsigned (*segments)(struct link *link, struct vector *vector, enum direction direction,
			     unsigned max);
	/*
	 * Whether `count` segments can be exposed now: 0, or -ENOTSUP if never. Else -EAGAIN, or
	 * -ENOBUFS if other calls must end first; the link is then pumped when that may have
	 * changed.
	 */
	int (*prepare)(struct link *link, unsigned count);
	/* After segments() and prepare(): opens a vector to the peer, ahead of the open frame. */
	void (*expose)(struct link *link, struct vector *vector, enum direction direction,
		       struct remote_segment *segments, struct hold *hold);
	/*
	 * Closes all that was exposed under `hold`, and may release the hold at once. It may be
	 * called outside pump().
	 */
	void (*revoke)(struct link *link, struct hold *hold);
	/*
	 * Starts to move bytes between a vector and `remote`, ahead of the open frame. Returns how
	 * many, or 0 if the link is full, in which case it is pumped later.
	 */
	uint32_t (*move)(struct link *link, enum direction direction, struct vector *vector,
			 uint32_t at, struct remote_segment remote, struct hold *hold);
	/*
	 * If the link has `replies_invalidate`, right after a call's REPLY has been written in
	 * pump(): ends that frame, and has its arrival close the call's segment with this key.
	 */
	void (*invalidate)(struct link *link, uint32_t key);
};

struct transport {
	const char *scheme;
	bool has_ports;
	bool checked_by_default; /* its fabric's own checksums are too weak to rely on */
	bool opens_only_in_pump; /* its links share what they gather for one flush */
	size_t link_size;        /* of its struct, which starts with a struct link */

	/* On the control thread. Unless connect() returns an error, link_connected() follows it. */
	int (*listen)(struct listener *listener);
	void (*unlisten)(struct listener *listener);
	int (*connect)(struct link *link);
	/* Optional: the address of the server's end of an open link, as this end sees it. */
	void (*locate)(struct link *link, bool is_server, struct sockaddr_storage *address);

	/* On the reactor, as are those down to finish(): the link has connected, so poll it. */
	int (*start)(struct link *link);
	/*
	 * Ends the open frame, and opens one with space for a head of `head_len` bytes, between
	 * `tx` and `tx_end`, and for a body. False if the link is full, in which case it is pumped
	 * later.
	 */
	bool (*open)(struct link *link, uint32_t head_len, uint32_t body_len);
	/*
	 * Gives the open frame its body, and ends it. It takes all of a body up to the link's eager
	 * size, and returns how much of a longer one. What it does not copy, it holds; memory
	 * that never changes needs no hold, and passes NULL.
	 */
	uint32_t (*attach)(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
			   struct hold *hold);
	/* Sends what has been written. Unless the link is full, it may open an empty frame. */
	void (*flush)(struct link *link);
	/*
	 * Optional, inside receive(): takes a small buffer, and gives in return the one that holds
	 * the frame, so that the body need not be copied. The body is at the buffer's start.
	 */
	struct buffer *(*exchange)(struct link *link, struct buffer *buffer);
	/*
	 * Optional; without it links stay plain. `link->seal` has been set: seal and verify every
	 * later frame, and allow no one-sided access and no conduit. The open frame, if there is
	 * one, is empty. It may give the link another table of these functions.
	 */
	void (*seal)(struct link *link);
	/* Optional, for statistics: how many frames flow control lets an open link send now. */
	uint32_t (*credits)(const struct link *link);
	/* Optional: whether the path is congested but alive, so that silence may be a loss. */
	bool (*congested)(const struct link *link);
	/* Optional, for link_verify(): asserts the transport's own invariants of an open link. */
	void (*verify)(const struct link *link);
	/*
	 * Optional, in LINK_CLOSING: goes on sending what has been flushed. It is called on each
	 * tick, until it returns true, which says that the peer's host has all of that.
	 */
	bool (*finish)(struct link *link);

	/*
	 * The end of a link, in this order: stop() on the reactor if start() has succeeded,
	 * destroy() on the control thread, reclaim() on the reactor to drop the holds, and
	 * release() on the control thread. The last two are optional.
	 */
	void (*stop)(struct link *link);
	void (*destroy)(struct link *link);
	void (*reclaim)(struct link *link);
	void (*release)(struct link *link);
};

extern const struct transport rdma_transport, shm_transport, tcp_transport;

struct listener {
	struct gyre *gyre;
	struct address address; /* listen() rewrites the text and the port as they are bound */
	struct sockaddr_storage resolved; /* zeros, until lookup_listener() has set it */
	struct gyre_link_opts opts;
	/* How many connections may be waiting to send their connect request, and for how long. */
	uint32_t pending_max;
	uint64_t pending_ns;
	/*
	 * Judges a connect request. It sets the link's reactor, events and owner, or fails with the
	 * cause for the peer. Either way it says whether the link is checked.
	 */
	int (*admit)(struct listener *listener, struct link *link);
	void *owner;
	void *state; /* private to the transport */
	LIST_ENTRY(listener) entry;
};

enum link_state {
	LINK_CONNECTING, /* The control thread is connecting it, or it waits to be started. */
	LINK_OPEN,       /* It carries frames. */
	LINK_FAILED,     /* It has an error, which its task will report to the owner by lost(). */
	LINK_CLOSING,    /* The owner has given it up. It may linger, to send what was flushed. */
	LINK_STOPPED,    /* It has no owner and is not polled. Jobs on both threads free it. */
	LINK_STATES
};

/* Why a link is sure to be flushed soon. */
enum flush_due {
	FLUSH_QUEUED = 1 << 0,         /* its `flush` is in the reactor's list */
	FLUSH_AFTER_DELIVERY = 1 << 1, /* link_deliver() is running, and its caller will flush */
};

/* The members belong to the link's reactor, except where a group says otherwise. */
struct link {
	/* The free part of the open frame's head. Both are NULL if no frame is open. */
	uint8_t *tx, *tx_end;
	enum link_state state;
	uint8_t flush_due; /* a set of enum flush_due */
	bool started;      /* the transport's start() has succeeded */
	bool silent;       /* the owner's heartbeat hears nothing on it, for the transport's log */
	uint32_t eager_bytes; /* the longest body that is always sent whole; the owner sets it */
	const struct link_events *events;
	void *owner;
	struct task task;                      /* pumps the link, or goes on with its end */
	struct flush flush;                    /* sends what was written outside a pump */
	uint32_t sent_serial, received_serial; /* of the next frame_check in each direction */
	uint32_t linger_ticks; /* how many more times finish() may be called in LINK_CLOSING */
	struct timer linger;
	struct securing *securing; /* NULL unless a TLS handshake is under way */
	struct seal *seal;         /* NULL unless its frames are sealed, in place of any check */

	/* Set before link_connected(). Later, a feature may only be turned off. */
	bool checked; /* its frames carry a frame_check; a client learns that from the verdict */
	bool replies_invalidate; /* the client lets a reply close its call's memory */
	const struct transport *transport;
	const struct remote_ops *remote; /* NULL if the link has no one-sided access */
	struct gyre_reactor *reactor;
	struct address address; /* to connect to; on a server only the text, which names the peer */
	struct gyre_link_opts opts;
	struct lookup lookup;
	uint8_t request[CONNECT_BYTES];
	int arrival_node; /* on a server: its adapter's NUMA node, or GYRE_NODE_ANY */

	/* Any thread: the peer's kernel has taken the connection, whatever its server will say. */
	_Atomic bool reached;
	/* Any thread, on a server: the handshake is over. Until then the link may have to make way.
	 */
	_Atomic bool welcomed;

	/* The reactor's: why the link has failed. `error` is 0 until then. */
	int error;
	bool invalidation_failed; /* a reply that was to close a call's memory may be the cause */
	char cause[CAUSE_MAX];

	/* The reactor's. The transport sets its `ops` and `token` before link_connected(). */
	struct conduit conduit;

	/* The steps of link.c that cross between the reactor and the control thread. */
	struct {
		struct job connect, start, fail, pump, destroy, reclaim, release;
	} jobs;

	/* The first failure that the control thread saw. `jobs.fail` hands it to the reactor. */
	struct {
		int error;
		char cause[CAUSE_MAX];
	} on_control;
};

static inline bool link_is_open(const struct link *link)
{
	return likely(link->state == LINK_OPEN);
}

/* Whether it has failed or been closed. */
static inline bool link_has_ended(const struct link *link)
{
	return !state_in(link->state, LINK_CONNECTING, LINK_OPEN);
}

static inline struct control *link_control(const struct link *link)
{
	return link->reactor->gyre->control;
}

/* For a link's owner, on its reactor. */

/* Allocates a link, which does nothing yet. Any thread. */
struct link *link_new(const struct transport *transport);

/* Connects a new link whose reactor, events, owner, address, opts and request are set. */
void link_connect(struct link *link);

/*
 * Gives a link up. Frames that are under way are lost, unless link_pump_early() came before. Its
 * holds are dropped later, once nothing touches their memory.
 */
void link_close(struct link *link);

/* Ends a link with an error, which lost() will report. For the transport too. */
void link_fail(struct link *link, int error, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Between turns: recomputes every derived field and counter of a link, and asserts it. */
void link_verify(const struct link *link);

/* For statistics: the frames that flow control lets it send now. 0 if it has none, or is NULL. */
static inline uint32_t link_credits(const struct link *link)
{
	bool has_credits = link && link->started && link->transport->credits;

	return has_credits ? link->transport->credits(link) : 0;
}

static inline bool link_is_congested(const struct link *link)
{
	return link && link_is_open(link) && link->transport->congested &&
	       link->transport->congested(link);
}

/* Has pump() called at the end of this turn, or in the next one. */
static inline void link_schedule(struct link *link)
{
	reactor_defer(link->reactor, &link->task);
}

/* The same, but never in this turn, so that other links get their share first. */
void link_schedule_next_turn(struct link *link);

/*
 * Does at once what was scheduled for the end of the turn, unless the link has ended. All that has
 * been sent then gets about 1 s to reach the peer, even if link_close() follows.
 */
void link_pump_early(struct link *link);

/*
 * For a transport that can flush before the end of the turn: hands a frame to the owner, who may
 * append its answer without scheduling the link. If this returns true the link is not scheduled,
 * and the transport must flush or schedule it.
 */
static inline bool link_deliver(struct link *link, const struct frame *frame)
{
	link->flush_due |= FLUSH_AFTER_DELIVERY;
	link->events->receive(link, frame);
	link->flush_due &= ~FLUSH_AFTER_DELIVERY;
	return likely(!link->task.queued);
}

static inline void link_note_progress(struct link *link)
{
	if (link_is_open(link) && link->events->progress)
		link->events->progress(link);
}

/* Whether the open frame has space for a message of `length` bytes, a multiple of 8, at `tx`. */
static inline bool link_has_space(const struct link *link, size_t length)
{
	/* Signed, because `tx` passes `tx_end` if the link fails under a half-written message. */
	return (intptr_t)link->tx_end - (intptr_t)link->tx >= (intptr_t)length;
}

/* Outside pump(): the owner has written a message at `tx` and advanced that, so a flush is due. */
static inline void link_note_appended(struct link *link)
{
	if (link->flush_due)
		return;
	link->flush_due = FLUSH_QUEUED;
	reactor_flush_later(link->reactor, &link->flush);
}

/*
 * Inside pump(), or as the transport allows: space for a message of `head_len` bytes, a multiple of
 * 8, or NULL. One with a body starts a frame. The caller advances `tx` past what it writes, and
 * then attaches the body.
 */
static inline uint8_t *link_reserve(struct link *link, uint32_t head_len, uint32_t body_len)
{
	if (body_len == 0 && link_has_space(link, head_len))
		return link->tx;
	if (!link_is_open(link) || !link->transport->open(link, head_len, body_len))
		return NULL;
	return link->tx;
}

/* For a transport, on the control thread. */

/*
 * Has the listener judge a new link, whose `address` and `arrival_node` are set, by its connect
 * request. If it is admitted, link_connected() must follow before any other callback of the control
 * thread. If not, the transport frees it.
 */
int link_admit(struct link *link, struct listener *listener, const void *request);

/* Ends the connecting: has the reactor start the link, or with an error does link_break(). */
void link_connected(struct link *link, int error);

/* Unless `error` is 0, fails the link with gyre_last_error() as the cause. The first one counts. */
void link_break(struct link *link, int error);

/* Any thread. */
void link_opts_init(struct gyre_link_opts *opts);
int link_opts_check(const struct gyre_link_opts *opts);
