/* SPDX-License-Identifier: BSD-3-Clause */

/* A session: what a server keeps of one channel across its links. */
#pragma once

#include "env/workers.h"
#include "rpc/handshake.h"
#include "rpc/server/admission.h"
#include "rpc/server/lateness.h"
#include "rpc/server/progress.h"
#include "rpc/server/stream.h"
#include "rpc/server/vacancy.h"

enum session_state {
	SESSION_OPENING, /* It has had no link yet, and the application may still turn it down. */
	SESSION_UP,      /* It has a link. */
	SESSION_DOWN,    /* It has lost its link, and waits for the client to come back. */
	SESSION_ENDING,  /* It is over, and its requests are cancelled at the end of the turn. */
	SESSION_ENDED,   /* It is freed as soon as the last of them has gone. */
	SESSION_STATES,
};

/* That something has arrived. Each of two timers clears its own bit. */
enum heard {
	HEARD_BY_HEARTBEAT = 1 << 0,
	HEARD_BY_PROGRESS = 1 << 1,
	HEARD_BY_ALL = HEARD_BY_HEARTBEAT | HEARD_BY_PROGRESS,
};

/* What the statistics show of a session's links. */
struct session_links {
	const struct transport *transport; /* of the latest */
	char peer[GYRE_ADDRESS_MAX];
	uint64_t reconnects;
	int last_error; /* with which it last lost one */
	char last_cause[CAUSE_MAX];
};

/* The control thread allocates it, and from session_begin() on it is its shard's reactor's. */
struct gyre_session {
	enum session_state state;
	uint8_t heard;    /* a set of enum heard */
	uint64_t pending; /* see WIRE_PENDING() */
	struct shard *shard;
	struct gyre_reactor *reactor;
	struct link *link; /* or NULL */
	struct server_slot *slots;
	uint32_t slot_count; /* as many as the terms say, and any spare ones */
	struct terms terms;
	/* A short call with fewer bytes each way is within the terms. 0 once the shard drains. */
	uint32_t short_limit;
	struct client_clock clock;
	struct timer expiry; /* due no later than any slot's `expires` */
	struct server_slot_queue pending_slots;
	struct transfer_queues transfers;
	struct session_streams streams;
	uint64_t mark; /* a random number that names it in the marks of buffers */
	void *user;
	struct admission_share share;
	struct progress progress;

	struct timer heartbeat;
	uint32_t quiet_ticks;
	bool accepted; /* by on_open, so on_close is due */
	int error;     /* for on_close */
	struct task ending;
	struct secret channel; /* the id of its channel */
	struct secret token;
	uint64_t epoch;                  /* of the PROOF that brought its latest link */
	bool takes_ranges;               /* its client has said SESSION_RANGES */
	bool shuns_invalidations;        /* since one may have cost it a link */
	uint64_t conduits_shunned_until; /* since one has failed before it had moved anything */
	uint32_t names_sent;             /* bytes of the directory, since the latest LIST */
	uint32_t welcome_flags;
	uint32_t greeting_len;
	const void *greeting;       /* lent by gyre_session_greet(), or NULL for the server's */
	struct server_run inquired; /* what the client last asked about */
	LIST_ENTRY(gyre_session) entry;
	LIST_ENTRY(gyre_session) bucket_entry;
	struct worker_lane worker_lanes[GYRE_CLASSES]; /* the workers' own */
	struct vacancy vacancy;
	struct session_links links;
	struct client_identity identity; /* as its latest link proved it; the name never changes */
	struct method_set granted;       /* those of the methods that are not for anybody */
};

LIST_HEAD(session_list, gyre_session);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_server_slot(each, session)                                                        \
	for (struct server_slot *each = (session)->slots;                                          \
	     each < (session)->slots + (session)->slot_count; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool session_is_alive(const struct gyre_session *session)
{
	return !state_in(session->state, SESSION_ENDING, SESSION_ENDED);
}

/* It has space for SPARE_SLOTS more. */
struct gyre_session *session_new(uint32_t slots);
void session_begin(struct gyre_session *session, struct shard *shard, const struct terms *terms,
		   const struct secret *channel);

/* Sets `*found` to the living session whose token a PROOF shows, or to NULL. -ENOMEM. */
int session_find(struct shard *shard, const struct transcript *transcript,
		 const struct digest *proof, struct gyre_session **found);

/* For the log: its peer's address, behind its identity if that has a name. */
struct session_label {
	char text[GYRE_IDENTITY_MAX + sizeof(" at ") + GYRE_ADDRESS_MAX];
} session_label(const struct gyre_session *session);

/* Takes a link whose PROOF has held, in place of any other, and has WELCOME sent. */
void session_attach(struct gyre_session *session, struct link *link, uint64_t epoch);

/* For a session that has a link. */
void session_send_later(struct gyre_session *session, enum message_type type);

/* Its shard has begun to drain. */
void session_drain(struct gyre_session *session);

/* It runs no callback itself, so anything may call it. */
void session_end(struct gyre_session *session, int error);

/* Lets a session that has ended, or a shard that drains, go on. */
void session_on_request_freed(struct gyre_session *session);

/* Returns how many of its calls wait for room. */
uint32_t session_verify(const struct gyre_session *session);
