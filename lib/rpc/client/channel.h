/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's side of lib/rpc. A channel is made of parts, each with a header of its own.
 *
 *   open.c             opening and closing a channel
 *   channel.c          its states, and the link in use
 *   start.c            starting a call or a fence; blocking.c does so for other threads
 *   call.h             a call's states, and the table of calls
 *   client_send.h      writing REQUEST, and the link's pump
 *   client_receive.c   what the server's messages lead to
 *   explain.c          what a call waits for, and why it has failed
 *   slots.h            the session's slots, with CANCEL and ACK
 *   client_session.h   the rest of the session
 *   directory.h        methods by name
 *   unsized.h          memory for replies of unknown size
 *   placing.h          payloads that move through the link's conduit
 *   reader.h           reading streams
 *   fences.h           when a fence may pass
 *   heartbeat.h        noticing a silent link
 *   dialer.h, rail.h   getting a link
 *   renewal.h          its credentials, and replacing them
 */
#pragma once

#include <gyre/stats.h>

#include "rpc/client/client_session.h"
#include "rpc/client/dialer.h"
#include "rpc/client/directory.h"
#include "rpc/client/fences.h"
#include "rpc/client/heartbeat.h"
#include "rpc/client/reader.h"
#include "rpc/client/renewal.h"

enum channel_state {
	CHANNEL_CONNECTING, /* It has never had a link, and its first round of attempts goes on. */
	CHANNEL_DOWN,       /* It has no link, and the application has been told. */
	CHANNEL_SWITCHING,  /* It has just lost its link, while another is about to take over. */
	CHANNEL_UP,         /* Its link answers. Only in this state do new calls get a slot. */
	CHANNEL_PARTING,    /* The session's calls finish before the channel changes identity. */
	CHANNEL_SILENT,     /* Its link does not answer, and is kept until another one does. */
	CHANNEL_DRAINING, /* The server starts no more requests, and finishes those that it has. */
	CHANNEL_DRAINING_SILENT, /* The server is draining, and its link does not answer. */
	CHANNEL_LEAVING,         /* It has said BYE, and waits for the server to close the link. */
	CHANNEL_STATES,
};

/* Fixed once the channel is open, so any thread may read it. */
struct channel_config {
	struct gyre_reactor *reactor;
	struct gyre_channel_opts opts; /* without its key, its credentials and its greeting */
	struct secret id;
};

/* What other threads write. */
struct channel_shared {
	atomic_bool closing;
	atomic_uint in_transit; /* jobs and messages that are on their way to the channel */
	struct job open;
	/* The first thread to set `closing` fills these in, and then posts the job. */
	struct job close;
	uint64_t close_deadline;
	gyre_done_fn on_closed;
	void *closed_arg;
};

/* Closing runs beside the states above: a channel that closes still reconnects for its calls. */
struct channel_closing {
	bool begun;
	struct timer drain; /* ends the calls that are left */
	uint64_t bye_limit; /* the latest time to wait for the server after BYE */
	int error;
};

TAILQ_HEAD(blocking_queue, blocking_call);

/* All but `config` and `shared` is for the channel's reactor alone. */
struct gyre_channel {
	struct channel_config config;
	enum channel_state state;
	struct link *link;  /* in use, or NULL */
	size_t payload_max; /* the server's limit while there is a link, and else any server's */
	uint8_t wants_room; /* a bit for each class that has had -EAGAIN, and waits for on_room */
	uint8_t queued_classes;   /* a bit for each class that may have a call in CALL_NEEDS_SLOT */
	bool has_waiters;         /* the review must run when a call ends or a slot comes free */
	uint64_t pending;         /* see WIRE_PENDING() */
	bool uploads_passed_over; /* new requests have gone out, and no chunk since */
	struct heartbeat heartbeat;
	struct slots slots;
	struct call_table calls;
	struct timer ack_timer;
	struct timer bye_timer;
	bool leaves_for_name;     /* it has come to CHANNEL_LEAVING from CHANNEL_PARTING */
	bool shuns_invalidations; /* a reply that closed a window may have cost it a link */
	struct task review; /* all that must not run inside the application's call, or a pump */
	struct gyre_channel_stats stats;

	struct client_session session;
	struct directory directory;
	struct readers readers;
	struct children children;
	struct fences fences;
	struct dialer dialer;
	struct renewal renewal;
	uint8_t greeting[GYRE_GREETING_MAX]; /* for the server's on_open */
	size_t greeting_len;
	struct blocking_queue blocking;
	struct channel_closing closing;
	struct component component;
	struct channel_shared shared;
};

/* The channel that a part lies in. The pointer to the part has the name of its member. */
#define channel_of(part) container_of(part, struct gyre_channel, part)

#define ALL_CLASSES ((2U << CLASS_TOO_DEEP) - 1)

/* The class in which the server runs a call of that method's number, with those flags. */
static inline unsigned channel_class_of(const struct gyre_channel *channel, uint32_t method,
					uint32_t flags)
{
	unsigned class_id = method_class(&channel->session.classes, method);

	if (likely(context_class(flags) == 0) || !method_set_has(&channel->session.chained, method))
		return class_id;
	return MAX(class_id, MIN(context_class(flags), CLASS_TOO_DEEP));
}

static inline unsigned call_class(const struct call *call)
{
	return channel_class_of(call->channel, call->method, call->flags);
}

static inline bool channel_is_silent(const struct gyre_channel *channel)
{
	return state_in(channel->state, CHANNEL_SILENT, CHANNEL_DRAINING_SILENT);
}

static inline bool channel_is_draining(const struct gyre_channel *channel)
{
	return state_in(channel->state, CHANNEL_DRAINING, CHANNEL_DRAINING_SILENT);
}

/* Whether it has a link on which a call that has a slot can get on. */
static inline bool channel_link_works(const struct gyre_channel *channel)
{
	return state_in(channel->state, CHANNEL_UP, CHANNEL_PARTING, CHANNEL_DRAINING);
}

/* The state as the application knows it. */
static inline enum gyre_channel_state channel_public_state(const struct gyre_channel *channel)
{
	if (state_in(channel->state, CHANNEL_UP, CHANNEL_SWITCHING, CHANNEL_PARTING) ||
	    channel->leaves_for_name)
		return GYRE_CHANNEL_UP;
	return channel->state == CHANNEL_CONNECTING ? GYRE_CHANNEL_CONNECTING : GYRE_CHANNEL_DOWN;
}

static inline void channel_schedule_pump(struct gyre_channel *channel)
{
	if (likely(channel->link))
		link_schedule(channel->link);
}

static inline void channel_schedule_review(struct gyre_channel *channel)
{
	reactor_defer(channel->config.reactor, &channel->review);
}

/* For a channel that has a link. */
static inline void channel_send_later(struct gyre_channel *channel, enum message_type type)
{
	channel->pending |= WIRE_PENDING(type);
	link_schedule(channel->link);
}

extern const struct component_type channel_type;

void channel_init(struct gyre_channel *channel);
void channel_verify(struct component *component);

/* Takes the link of an attempt that has had its WELCOME, in place of any other. */
void channel_adopt_link(struct gyre_channel *channel, struct rail *rail, struct link *link,
			const struct handshake *welcome);

/* Tells the application that no link works, and why. */
void channel_report_down(struct gyre_channel *channel, const struct rail *rail, int error,
			 const char *cause);

/* Tells the application that the link in use works, but that one with new credentials does not. */
void channel_report_failed_renewal(struct gyre_channel *channel, int error, const char *cause);

void channel_on_silence(struct gyre_channel *channel, uint64_t duration);
void channel_on_end_of_silence(struct gyre_channel *channel);
void channel_on_draining(struct gyre_channel *channel);

/* The first keeps new calls out of the session. The second leaves it, once its calls have ended. */
void channel_begin_parting(struct gyre_channel *channel);
void channel_continue_parting(struct gyre_channel *channel);

/* Says BYE, and waits until `limit` for the server to close the link, so that BYE is not lost. */
void channel_leave(struct gyre_channel *channel, uint64_t limit);

/* open.c: takes a channel that closes one step on, and may free it. */
void channel_continue_closing(struct gyre_channel *channel);

/* blocking.c: starts the calls that wait for room, and ends those that cannot wait any longer. */
void blocking_review(struct blocking_queue *blocking);

/* client_receive.c: the link's events. */
void client_receive(struct link *link, const struct frame *frame);
void client_receive_progress(struct link *link);
void client_receive_landed(struct link *link, struct hold *hold, uint32_t at, uint32_t length);
struct vector *client_receive_place(struct link *link, const struct frame *frame, uint32_t *at);
