/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a transport offers: links, each a reliable, ordered stream of frames in both directions.
 *
 * A frame has a head, which holds messages, and may have a body, which holds one message's
 * payload. Credits, keys and layout are the transport's own business. The owner of a link calls
 * link_schedule(), and sends when its pump() is called, at the end of the turn. One flush follows,
 * and so one doorbell. Only if that flush leaves a frame open may the owner add to it at any time.
 */
#pragma once

#include "mem/vector.h"
#include "reactor/reactor.h"
#include "transport/address.h"

#define HEAD_MAX 2048U /* of a frame with a body; no one message is longer */
#define PACK_MAX 4096U /* of a frame without */

/* A connect request, which the transport carries without looking. verdict.h has the answer. */
#define CONNECT_BYTES 48U

struct link;
struct listener;

/*
 * Counts the operations that may still touch some memory, so that its owner knows when that is
 * over. All of them are on one link. A link that ends lets go of everything.
 */
struct hold {
	uint32_t count;
	uint32_t moved; /* move() adds the bytes that have arrived */
	void (*released)(struct hold *hold);
	void *windows; /* the transport's: what expose() has bound */
};

static inline void hold_drop(struct hold *hold)
{
	if (--hold->count == 0)
		hold->released(hold);
}

/*
 * Good until the callback returns. The head is aligned to 8 bytes, and the peer cannot change it.
 */
struct frame {
	const uint8_t *head;
	const void *body; /* NULL if there is none, or if it was offered to place() */
	uint32_t head_len;
	uint32_t body_len;
	uint32_t placed; /* the bytes of such a body that went where place() said */
};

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
	void (*opened)(struct link *link);
	void (*receive)(struct link *link, const struct frame *frame);
	/*
	 * Where a body of more than EAGER_MAX bytes belongs: a vector with room for it from `*at`
	 * on, or NULL to drop it. It is asked anew for each part that arrives. On a checked link
	 * the head has been verified by then, but the body only by receive(). May be NULL.
	 */
	struct vector *(*place)(struct link *link, const struct frame *frame, uint32_t *at);
	void (*pump)(struct link *link);
	/* It failed, or never opened, and now frees itself. */
	void (*lost)(struct link *link, int error, const char *cause);
};

/* Reading and writing the peer's memory. */
struct remote_ops {
	/*
	 * How many segments a vector makes, or 0 if the device cannot reach it or they exceed
	 * `max`.
	 */
	unsigned (*segments)(struct link *link, struct vector *vector, unsigned max);
	/*
	 * Whether `count` segments can be exposed now: 0, -EAGAIN (the link is pumped when that may
	 * have changed), or -ENOTSUP.
	 */
	int (*prepare)(struct link *link, unsigned count);
	/* After those two: opens a vector to the peer, ahead of the open frame. */
	void (*expose)(struct link *link, struct vector *vector, enum direction direction,
		       struct remote_segment *segments, struct hold *hold);
	/* Closes all that was exposed under `hold`. It may be called outside pump(). */
	void (*revoke)(struct link *link, struct hold *hold);
	/*
	 * Starts to move bytes between a vector and `remote`, ahead of the open frame. Returns how
	 * many, or 0 if the link is full, in which case it is pumped later.
	 */
	uint32_t (*move)(struct link *link, enum direction direction, struct vector *vector,
			 uint32_t at, struct remote_segment remote, struct hold *hold);
};

struct transport {
	const char *scheme;
	bool has_ports;
	bool checked_by_default; /* what it runs on protects data too weakly */
	size_t link_size;        /* of its struct, which starts with a struct link */

	/* On the control thread. connect() ends in link_ready() or link_break(). */
	int (*listen)(struct listener *listener);
	void (*unlisten)(struct listener *listener);
	void (*connect)(struct link *link);

	/* On the reactor: after link_ready(). */
	int (*start)(struct link *link);
	/*
	 * Ends the open frame, and opens one with room for a head of `head_len` bytes, between `tx`
	 * and `tx_end`, and for a body. False if the link is full, in which case it is pumped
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
	 * Optional, inside link_deliver(): sends a frame of the `head_len` bytes written at `tx`,
	 * and an eager body, which it holds. False if it cannot, and has done nothing.
	 */
	bool (*send_at_once)(struct link *link, uint32_t head_len, struct iovec body,
			     struct hold *hold);
	/*
	 * Optional, inside receive(): takes a small buffer, and gives in return the one that holds
	 * the frame, whose body starts it.
	 */
	struct buffer *(*exchange)(struct link *link, struct buffer *buffer);

	/*
	 * Optional, on the reactor, for a closed link that lingers: helps what has been flushed on
	 * its way. It is called again and again, until it says that the peer's host has all of it.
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

struct listener {
	struct gyre *gyre;
	struct address address; /* listen() rewrites the text and the port as they are bound */
	struct gyre_link_opts opts;
	/* For connections that have not yet sent their request. */
	uint32_t pending_max;
	uint64_t pending_ns;
	/*
	 * Judges a connect request. It sets the link's reactor, events and owner, or fails with the
	 * cause for the peer. Either way it says whether the link is checked.
	 */
	int (*admit)(struct listener *listener, struct link *link);
	void *state; /* the transport's */
	LIST_ENTRY(listener) entry;
};

enum link_state {
	LINK_CONNECTING,
	LINK_OPEN,
	LINK_FAILED,  /* the owner has yet to hear of it */
	LINK_CLOSING, /* it has no owner any more */
	LINK_STOPPED,
};

struct link {
	uint8_t *tx; /* the free part of the open frame's head; NULL if there is none */
	uint8_t *tx_end;
	const struct transport *transport;
	const struct remote_ops *remote; /* NULL unless this link can do that */
	const struct link_events *events;
	void *owner;
	struct gyre_reactor *reactor;
	enum link_state state;
	bool flush_follows; /* inside link_deliver() */
	bool started;
	bool checked; /* its frames carry a check.h; a client learns that from the verdict */
	_Atomic bool reached; /* the peer's kernel has accepted it, whatever the server will say */
	uint32_t eager_bytes; /* the owner raises it once the peer has agreed */
	uint32_t credits;     /* for the statistics, where the transport has any */
	uint32_t frames_sent, frames_received; /* counted only if it is checked */
	/* Where the frame after the one being delivered lies, if another core writes it; else 0. */
	uintptr_t next_frame;
	struct task task;
	uint32_t linger_ticks; /* once it is closed, how many more times finish() may be asked */
	struct timer linger;

	/* The way between the reactor and the control thread. */
	struct job connect, ready, broken, again, destroy, reclaim, release;
	int error;
	int control_error;
	char cause[CAUSE_MAX];
	char control_cause[CAUSE_MAX];

	struct address address; /* to connect to; on a server only the text, which names the peer */
	struct gyre_link_opts opts;
	struct lookup lookup;
	uint8_t request[CONNECT_BYTES];
};

/* For a link's owner, on its reactor. */

/* Allocates a link, which does nothing yet. Any thread. */
struct link *link_new(const struct transport *transport);

/* Connects a new link whose reactor, events, owner, address, opts and request are set. */
void link_connect(struct link *link);

/*
 * Gives a link up, and with it the frames that are under way, unless link_pump_early() has seen to
 * them. Its holds are dropped later, once nothing touches their memory.
 */
void link_close(struct link *link);

/* The same, but lost() follows. The transport uses it too. */
void link_fail(struct link *link, int error, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Has pump() called at the end of this turn, or in the next one. */
static inline void link_schedule(struct link *link)
{
	reactor_defer(link->reactor, &link->task);
}

void link_schedule_next_turn(struct link *link);

/*
 * Does at once what was scheduled for the end of the turn, unless the link has ended. All that has
 * been sent then gets about 1 s to reach the peer, even if link_close() follows.
 */
void link_pump_early(struct link *link);

/*
 * For a transport that need not wait for the end of the turn: hands a frame to the owner. True if
 * the link is not scheduled, in which case the transport must flush or schedule it.
 */
static inline bool link_deliver(struct link *link, const struct frame *frame)
{
	link->flush_follows = true;
	link->events->receive(link, frame);
	link->flush_follows = false;
	return likely(!link->task.queued);
}

/*
 * For each message of a pack: fetches as much of the next frame as a short message takes. A core
 * can wait for only about ten lines at once, so a whole frame asked for at one go would stall it.
 */
static inline void link_read_ahead(const struct link *link, size_t offset)
{
	if (link->next_frame == 0)
		return;
	__builtin_prefetch((const void *)(link->next_frame + offset), 0, 2);
	__builtin_prefetch((const void *)(link->next_frame + offset + CACHE_LINE), 0, 2);
}

/* Whether the open frame has room for a message of `length` bytes, a multiple of 8, at `tx`. */
static inline bool link_has_room(const struct link *link, size_t length)
{
	/* Signed, because a link that fails takes its room away even from under a message. */
	return (intptr_t)link->tx_end - (intptr_t)link->tx >= (intptr_t)length;
}

/* Outside pump(): the owner has written a message at `tx` and advanced that, so a flush is due. */
static inline void link_note_appended(struct link *link)
{
	if (unlikely(!link->flush_follows))
		link_schedule(link);
}

/*
 * Inside pump(): room for a message of `head_len` bytes, a multiple of 8, or NULL. One with a body
 * starts a frame. The caller advances `tx` past what it writes, and then attaches the body.
 */
static inline uint8_t *link_reserve(struct link *link, uint32_t head_len, uint32_t body_len)
{
	if (body_len == 0 && link_has_room(link, head_len))
		return link->tx;
	if (unlikely(link->state != LINK_OPEN) || !link->transport->open(link, head_len, body_len))
		return NULL;
	return link->tx;
}

/* For a transport, on the control thread. */

/*
 * Puts a new link, with its peer and request set, before the listener. If it is let in,
 * link_ready() or link_break() must follow before any other callback of the control thread. If not,
 * the transport frees it.
 */
int link_admit(struct link *link, struct listener *listener);

void link_ready(struct link *link);

/* Fails the link with gyre_last_error() as the cause. Only the first failure counts. */
void link_break(struct link *link, int error);

/* Any thread. */
void link_opts_init(struct gyre_link_opts *opts);
int link_opts_check(const struct gyre_link_opts *opts);
