/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What either end does about a link that is busy: it times PINGs, which wait in the same queues as
 * calls do, and it tells a sender that its bytes are arriving, since that one may hear nothing
 * else.
 */
#pragma once

#include "rpc/wire.h"

#define PULSE_REPORT_NS (50 * GYRE_MSEC)

/* Of one link. All zeros is a new one's. */
struct pulse {
	uint64_t pinged_at;      /* when the PING that is out was sent, or 0 */
	uint64_t round_trips[2]; /* the latest, and the one before; 0 if not measured */
	uint64_t shortest;       /* of them all; 0 if none was measured */
	uint64_t reported_at;
};

/* Returns whether no PING is out yet, and then notes that one is. */
static inline bool pulse_may_ping(struct pulse *pulse, uint64_t now)
{
	if (pulse->pinged_at != 0)
		return false;
	pulse->pinged_at = now;
	return true;
}

/* Returns whether it has measured a round trip. */
static inline bool pulse_take_pong(struct pulse *pulse, const struct wire_header *pong,
				   uint64_t now)
{
	if (pulse->pinged_at == 0 || (pong->flags & WIRE_UNASKED))
		return false;

	uint64_t took = time_between(pulse->pinged_at, now) + 1;

	pulse->round_trips[1] = pulse->round_trips[0];
	pulse->round_trips[0] = took;
	pulse->shortest = MIN(pulse->shortest ?: took, took);
	pulse->pinged_at = 0;
	return true;
}

/* The shorter of the last two, so that one stall of a reactor does not count. */
static inline uint64_t pulse_round_trip(const struct pulse *pulse)
{
	return MIN(pulse->round_trips[0], pulse->round_trips[1]);
}

/* Part of a long transfer has arrived. Returns whether it is time to tell its sender. */
static inline bool pulse_report_is_due(struct pulse *pulse, uint64_t now)
{
	bool first = pulse->reported_at == 0;

	if (!first && now < pulse->reported_at + PULSE_REPORT_NS)
		return false;
	pulse->reported_at = now;
	return !first;
}
