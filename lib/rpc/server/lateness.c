/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How long a request waited for its reactor. The clocks differ, so it is measured against the
 * request that came quickest; and it is never more than the time since we last found no traffic.
 */
#include "rpc/server/server.h"

/* Two clocks are taken to drift apart by no more than one part in 2^6. */
#define DRIFT_SHIFT 6
/* A request that is later by less than this counts as not having waited. */
#define JITTER_TICKS 16U

static inline uint32_t clocks_apart(const struct gyre_session *session, uint32_t sent_at)
{
	return (uint32_t)(session->reactor->now >> WIRE_TICK_SHIFT) - sent_at;
}

static OUT_OF_LINE uint64_t measure_wait(struct gyre_session *session, uint32_t sent_at)
{
	uint64_t now = session->reactor->now;
	uint32_t apart = clocks_apart(session, sent_at);
	int64_t drift = (int64_t)((now - session->clock_at) >> (WIRE_TICK_SHIFT + DRIFT_SHIFT));
	int64_t longest = (int64_t)((now - session->reactor->drained_at) >> WIRE_TICK_SHIFT);
	int64_t late = (int32_t)(apart - session->clock_offset) - drift;

	late = MIN(MAX(late, 0), longest);
	session->clock_offset = apart - (uint32_t)late;
	session->clock_at = now;
	return (uint64_t)late << WIRE_TICK_SHIFT;
}

ALWAYS_INLINE uint64_t request_time_waited(struct gyre_session *session, uint32_t sent_at)
{
	if (unlikely(clocks_apart(session, sent_at) - session->clock_offset >= JITTER_TICKS))
		return measure_wait(session, sent_at);
	session->clock_at = session->reactor->now;
	return 0;
}

/* When a request was sent, by our clock. Those of one frame mostly share their stamp. */
ALWAYS_INLINE uint64_t request_time_sent(struct gyre_session *session, uint32_t sent_at)
{
	if (unlikely(sent_at != session->last_stamp)) {
		session->last_sent = session->reactor->now - request_time_waited(session, sent_at);
		session->last_stamp = sent_at;
	}
	return session->last_sent;
}
