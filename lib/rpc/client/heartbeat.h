/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Noticing that the link in use has fallen silent. Silence is counted in ticks of a timer, so a
 * stall of this reactor, however long, is one tick.
 */
#pragma once

#include "rpc/pulse.h"

struct heartbeat {
	bool heard; /* something has arrived since the last tick */
	bool idle;  /* the channel had no calls at the last tick, so the next is far off */
	uint32_t quiet_ticks;   /* in a row, in which nothing has arrived */
	uint32_t excused_ticks; /* more of them, which congestion has explained */
	struct timer tick;
	struct pulse pulse; /* its round trips are forgotten at a tick that finds no call queued */
};

void heartbeat_init(struct heartbeat *heartbeat);
void heartbeat_start(struct heartbeat *heartbeat);
void heartbeat_stop(struct heartbeat *heartbeat);

/* An idle channel has started a call. */
void heartbeat_quicken(struct heartbeat *heartbeat, uint64_t now);
