/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How many bytes a link has in flight by READ and WRITE, or in one direction of its conduit. Every
 * frame waits behind them, so the limit follows the delay that they add: one of them at a time is
 * timed against the quickest.
 */
#pragma once

#include <gyre/base.h>

#include "env/util.h"

#define FLIGHT_MIN (16U << 10)
#define FLIGHT_MAX (2U << 20)
/*
 * The limit grows below this delay, and shrinks above twice as much. The delay must stay well under
 * the default ack_timeout, 134 ms, or the device sends again what is only queued.
 */
#define FLIGHT_DELAY_NS (30 * GYRE_MSEC)

struct flight {
	uint32_t limit;
	bool limited;      /* the limit has delayed or split a payload since its last review */
	uint32_t timed;    /* the queue's position behind the one that is being timed */
	uint64_t timed_at; /* when that was posted; 0 if none is timed */
	uint64_t quickest;
};

#define FLIGHT_FIRST ((struct flight){ .limit = FLIGHT_MIN, .quickest = NEVER })

static inline void flight_note_post(struct flight *flight, uint32_t added, uint64_t now)
{
	if (flight->timed_at == 0) {
		flight->timed = added;
		flight->timed_at = now;
	}
}

static inline void flight_note_completion(struct flight *flight, uint32_t retired, uint64_t now)
{
	if (likely(flight->timed_at == 0) || (int32_t)(retired - flight->timed) < 0)
		return;

	uint64_t took = time_between(flight->timed_at, now);

	flight->quickest = MIN(flight->quickest, took);

	uint64_t delay = took - flight->quickest;
	/* A step shows in the delay only after the next, so doubling may make that four times as
	 * long. */
	uint32_t step = delay < FLIGHT_DELAY_NS / 4 ? flight->limit : flight->limit / 8;

	if (delay > 2 * FLIGHT_DELAY_NS)
		flight->limit = MAX(flight->limit / 2, FLIGHT_MIN);
	else if (flight->limited && delay < FLIGHT_DELAY_NS)
		flight->limit = MIN(flight->limit + step, FLIGHT_MAX);
	flight->limited = false;
	flight->timed_at = 0;
}
