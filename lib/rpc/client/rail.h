/* SPDX-License-Identifier: BSD-3-Clause */

/* One of a channel's addresses, and one attempt on it: the client's half of the handshake. */
#pragma once

#include "rpc/handshake.h"

/* Before a channel leaves a working link for another, that makes so many full-size round trips. */
#define PROBATION_PROBES 5U

enum rail_state {
	RAIL_IDLE,       /* It has no attempt. Its link may be the one in use. */
	RAIL_THROTTLED,  /* The attempt waits behind others on the same address. */
	RAIL_CLEARED,    /* The throttle has let it through, and it is yet to get a link. */
	RAIL_CONNECTING, /* The transport is connecting. */
	RAIL_GREETING,   /* HELLO is out. */
	RAIL_SECURING,   /* CHALLENGE has come, and the TLS handshake is under way. */
	RAIL_CHALLENGED, /* The terms are agreed. It probes the path until it is wanted. */
	RAIL_PROVING,    /* PROOF is out. */
	RAIL_REFUSED,    /* REFUSE has come, and the link is about to be lost. */
};

/* Paces a reactor's attempts on one address. It exists while any that has passed it goes on. */
struct throttle {
	LIST_ENTRY(throttle) entry;
	unsigned inside;
	unsigned width; /* narrow for a slow server, so that those inside finish in time */
	unsigned left;  /* attempts that have ended since the width was adjusted */
	uint64_t adjusted_at;
	uint64_t answered_at;              /* when an attempt last got any answer */
	TAILQ_HEAD(, rail) queue, cleared; /* the rails that wait, and those inside; oldest first */
	char address[GYRE_ADDRESS_MAX];
};

struct rail {
	struct gyre_channel *channel;
	struct address address;
	enum rail_state state;
	bool connected; /* the peer accepted the link of the latest attempt */
	bool refused;   /* that attempt was refused, for a cause that waiting will not remove */
	bool warned;    /* the log has said that its server checks no frames */

	/* The attempt. */
	struct link *link;
	enum message_type pending; /* the message that waits for the link's pump, or 0 */
	struct timer limit;
	struct timer probe;
	unsigned probes; /* full-size round trips */
	struct transcript transcript;
	struct terms terms;
	uint64_t incarnation; /* of the run that has answered; 0 if it has not said */

	struct throttle *throttle; /* NULL while it is idle */
	TAILQ_ENTRY(rail) throttled;

	/* For the dialer. */
	unsigned failures;
	unsigned endpoint_count;       /* the IP addresses that its host had last; 0 if unknown */
	int last_error, earlier_error; /* the last two that differed */
	uint64_t backoff;
	uint64_t retry_at;
	uint64_t hold_down;        /* how long it must stay unused after failing in use */
	uint64_t held_down_until;  /* a channel with a working link does not go back to it before */
	struct endpoints answered; /* where the session's run has answered on this rail */
};

void rail_init(struct rail *rail, struct gyre_channel *channel);

/* These start an attempt, and take it on from RAIL_CLEARED and from RAIL_CHALLENGED. */
void rail_dial(struct rail *rail);
void rail_connect(struct rail *rail);
void rail_prove(struct rail *rail);

void rail_abort(struct rail *rail);

/* throttle.c. Entering leaves the rail throttled or cleared; false if there is no memory. */
bool throttle_enter(struct rail *rail);
void throttle_leave(struct rail *rail);
