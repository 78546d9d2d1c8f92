/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The limits that sessions share. Each shard's *part* is an equal share of the large buffers that
 * lie outside the reserves.
 *
 *   Slow sessions together hold at most half of the part.
 *   Slow and untried ones together hold at most three quarters.
 *   While another reactor waits for buffers, all sessions together hold at most the whole part.
 *
 * Overloaded sessions count as slow.
 * A stalled session counts only towards the last, since it loses its buffers when they are needed.
 */
#include "rpc/server/limits.h"

#define SLOW_PACES     STATES(PACE_SLOW, PACE_OVERLOADED)
#define DOUBTFUL_PACES (SLOW_PACES | STATES(PACE_UNTRIED))
#define ALL_PACES      (DOUBTFUL_PACES | STATES(PACE_QUICK, PACE_STALLED))

static uint32_t large_held(const struct admission_class *set, unsigned paces)
{
	uint32_t held = 0;

	for (unsigned pace = 0; pace < PACES; pace++)
		held += paces >> pace & 1 ? set->large_held[pace] : 0;
	return held;
}

static uint64_t shard_held(const struct shard *shard, unsigned paces)
{
	uint64_t held = 0;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		held += large_held(&shard->admission.classes[i], paces);
	return held;
}

/* Whether the sessions of those paces would stay within so many quarters of the shard's part. */
static bool stays_within(const struct shard *shard, struct need need, unsigned paces,
			 unsigned quarters)
{
	const struct gyre_server *server = shard->server;
	uint64_t all = 2 * (uint64_t)server->config.lane_limit[TIER_LARGE]; /* that is one half */

	return need.count + shard_held(shard, paces) <= all * quarters / 4 / server->shared.shards;
}

/*
 * An untried session that has been served counts as quick for one call at a time: it may call too
 * seldom to show a burst. Else a call for over a quarter of the pool counts as slow, since trying
 * it is too costly.
 */
enum pace limits_standing(const struct gyre_session *session, struct need need)
{
	const struct admission_share *share = &session->share;

	if (share->ration.pace != PACE_UNTRIED)
		return share->ration.pace;
	if (share->served && share->lanes[need.class_id][TIER_LARGE].buffers == 0)
		return PACE_QUICK;
	return need.count > session->shard->server->config.lane_limit[TIER_LARGE] / 2
		       ? PACE_SLOW
		       : PACE_UNTRIED;
}

bool limits_allow_large(const struct gyre_session *session, struct need need)
{
	const struct shard *shard = session->shard;
	const struct admission_class *set = &shard->admission.classes[need.class_id];
	enum pace pace = session->share.ration.pace, standing = limits_standing(session, need);

	if (pool_is_awaited_elsewhere(&shard->reactor->cache, BUFFER_LARGE) &&
	    large_held(set, ALL_PACES) > 0 && !stays_within(shard, need, ALL_PACES, 4))
		return false;
	if (standing == PACE_QUICK)
		return true;
	if (standing == PACE_UNTRIED)
		return set->large_held[PACE_UNTRIED] == 0 ||
		       stays_within(shard, need, DOUBTFUL_PACES, 3);
	if (pace == PACE_UNTRIED)
		return large_held(set, DOUBTFUL_PACES) < need.count ||
		       stays_within(shard, need, DOUBTFUL_PACES, 3);
	return set->large_held[pace] == 0 || stays_within(shard, need, SLOW_PACES, 2);
}

uint32_t limits_slow_requests(const struct shard *shard, uint32_t slow)
{
	const struct server_config *config = &shard->server->config;
	uint32_t buffers = config->lane_limit[TIER_SMALL] / shard->server->shared.shards;

	return MAX(MIN(config->opts.max_requests, buffers) / 2 / MAX(slow, 1), 1);
}
