/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When an overloaded session may start another bulk call. If such sessions share a link, each
 * transfer slows the others down, until none ends in time. If they do not, all should be at work.
 *
 * The server cannot see which it is. So it takes each transfer to be using an equal share of one
 * link, and starts a call only if that one and those under way would then still be in time. If the
 * links are apart after all, their rates do not fall, and the next call passes the same test.
 */
#pragma once

#include <math.h>

#include "rpc/server/server_slot.h"

/* A shard's. Each tick counts it anew, and each call that starts between two ticks adds to it. */
struct allowance {
	uint32_t flows;  /* see progress_flows(); a call that is about to move counts as one */
	uint8_t classes; /* a bit for each class in which an overloaded session uses its link */
	double spare_ns; /* for how long those sessions' calls could all be held up */
};

#define ALLOWANCE_UNUSED ((struct allowance){ .spare_ns = INFINITY })

/* At each tick, for each watched session: counts its calls, and chooses its lanes' next ones. */
void allowance_review(struct gyre_session *session);

/* Whether a waiting bulk call of an overloaded session may start. */
bool allowance_covers(const struct server_slot *slot);

/* Charges the allowance for a waiting bulk call that has got its room, and has left its lane. */
void allowance_spend(const struct server_slot *slot);
