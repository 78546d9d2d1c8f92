/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The limits that sessions share. Each shard's *part* is an equal share of the large buffers that
 * lie outside the reserves.
 *
 *   Slow sessions together hold at most half of the part.
 *   Slow and untried ones together hold at most three quarters.
 *   While another reactor waits for buffers, all sessions together hold at most the whole part.
 *
 * A stalled session counts only towards the last, since it loses its buffers when they are needed.
 */
#include "rpc/server/limits.h"

#define ALL_PACES STATES(PACE_UNTRIED, PACE_QUICK, PACE_SLOW, PACE_STALLED)

static uint32_t large_held(const struct admission_class *set, unsigned paces)
{
	uint32_t held = 0;

	for (unsigned pace = 0; pace < PACES; pace++)
		held += paces >> pace & 1 ? set->large_held[pace] : 0;
	return held;
}

/* Whether the sessions of those paces would stay within so many quarters of the shard's part. */
static bool stays_within(const struct shard *shard, struct need need, unsigned paces,
			 unsigned quarters)
{
	const struct gyre_server *server = shard->server;
	uint64_t all = 2 * (uint64_t)server->config.lane_limit[TIER_LARGE]; /* that is one half */
	uint64_t held = need.count;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		held += large_held(&shard->admission.classes[i], paces);
	return held <= all * quarters / 4 / server->shared.shards;
}

bool limits_allow_large(const struct gyre_session *session, struct need need)
{
	const struct shard *shard = session->shard;
	const struct admission_class *set = &shard->admission.classes[need.class_id];
	enum pace pace = admission_standing(&session->share, need);

	if (pool_is_awaited_elsewhere(&shard->reactor->cache, BUFFER_LARGE) &&
	    large_held(set, ALL_PACES) > 0 && !stays_within(shard, need, ALL_PACES, 4))
		return false;
	if (pace == PACE_QUICK || set->large_held[pace] == 0)
		return true;
	if (pace == PACE_SLOW)
		return stays_within(shard, need, STATES(PACE_SLOW), 2);
	return stays_within(shard, need, STATES(PACE_UNTRIED, PACE_SLOW), 3);
}

uint32_t limits_slow_requests(const struct shard *shard, uint32_t slow)
{
	const struct server_config *config = &shard->server->config;
	uint32_t buffers = config->lane_limit[TIER_SMALL] / shard->server->shared.shards;

	return MAX(MIN(config->opts.max_requests, buffers) / 2 / MAX(slow, 1), 1);
}
