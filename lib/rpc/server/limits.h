/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How much room a session may have, although more is free. No limit ever stops the first call of a
 * class, so none can make servers deadlock.
 */
#pragma once

#include "rpc/server/server.h"

/* Whether the session would stay within half of the buffers of a tier, or has none of those. */
static inline bool limits_allow_lane(const struct gyre_session *session, struct need need)
{
	const struct lane *lane = &session->share.lanes[need.class_id][need.tier];

	return lane->buffers == 0 ||
	       lane->buffers + need.count <= session->shard->server->config.lane_limit[need.tier];
}

/* Whether a call is within its session's ration, and within half of the buffers of its tier. */
static inline bool limits_allow_session(const struct gyre_session *session, struct need need)
{
	const struct admission_share *share = &session->share;

	return share->ration.pace != PACE_STALLED &&
	       share->requests[need.class_id] < share->ration.requests &&
	       limits_allow_lane(session, need);
}

/* The pace by which a call for large buffers takes its turn. */
enum pace limits_standing(const struct gyre_session *session, struct need need);

/* Whether a call leaves enough large buffers to quicker sessions, and to other reactors. */
bool limits_allow_large(const struct gyre_session *session, struct need need);

/* The requests of one class that each of a shard's `slow` slow sessions may have. */
uint32_t limits_slow_requests(const struct shard *shard, uint32_t slow);
