/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How much a TCP link writes at a time. The quota bounds a frame's body, and what the kernel holds
 * unsent. It starts low, grows while the socket takes bytes quickly, and shrinks if a write waits.
 */
#pragma once

#include <gyre/base.h>

#include "env/util.h"

#define BODY_MAX (1U << 20) /* the longest body of a frame */

#define QUOTA_MIN   (8U << 10)
#define QUOTA_FIRST (32U << 10)
#define QUOTA_MAX   BODY_MAX
/* A quota's bytes should take from a quarter of this to twice as long. */
#define QUOTA_NS (50 * GYRE_MSEC)

struct quota {
	uint32_t bytes;
	uint32_t written; /* since `counted_from` */
	uint64_t counted_from;
	uint64_t blocked_at; /* when the socket began to refuse what is queued now, or 0 */
};

/* Notes a write, which has left bytes queued or not. Returns whether the quota has changed. */
static inline bool quota_note_write(struct quota *quota, uint32_t written, bool blocked,
				    uint64_t now)
{
	uint64_t waited = quota->blocked_at && !blocked ? time_between(quota->blocked_at, now) : 0;
	uint32_t before = quota->bytes;

	quota->blocked_at = blocked ? quota->blocked_at ?: now : 0;
	quota->written += written;
	if (waited > 2 * QUOTA_NS)
		quota->bytes = MAX((uint32_t)(before * QUOTA_NS / waited) & -QUOTA_MIN, QUOTA_MIN);
	else if (now - quota->counted_from <= QUOTA_NS && quota->written < 4 * before)
		return false;
	else if (now - quota->counted_from <= QUOTA_NS)
		quota->bytes = MIN(2 * before, QUOTA_MAX);
	quota->written = 0;
	quota->counted_from = now;
	return quota->bytes != before;
}
