/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How many large buffers a shard's overloaded sessions hold together. If they share a link, each
 * transfer slows the others down, until none ends in time. If they do not, all should be at work.
 * The server cannot see which it is. So the limit grows with what they move, and is halved when a
 * transfer that has begun must be given up.
 */
#pragma once

#include <gyre/base.h>

#include "env/util.h"

#define ALLOWANCE_CAUTION 12U /* after a cut, the limit grows so many times more slowly */

/* All zeros while no session is overloaded. */
struct allowance {
	uint64_t bytes;
	uint64_t since; /* a transfer that was admitted earlier says nothing about `bytes` */
	bool cut;
};

/* At each tick, with what the overloaded sessions have moved since the last, and hold now. */
static inline void allowance_note_moved(struct allowance *allowance, uint64_t moved, uint64_t held,
					uint64_t now)
{
	allowance->since = allowance->since ?: now;
	if (allowance->bytes < 2 * held)
		allowance->bytes += allowance->cut ? moved / ALLOWANCE_CAUTION : moved / 2;
}

static inline void allowance_note_waste(struct allowance *allowance, uint64_t admitted,
					uint64_t held, uint64_t now)
{
	if (allowance->since != 0 && admitted > allowance->since)
		*allowance = (struct allowance){ MIN(allowance->bytes, held) / 2, now, true };
}
