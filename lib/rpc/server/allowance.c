/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping overloaded sessions from making each other late. */
#include "rpc/server/server.h"

/* Rates vary and shares are unequal, so a call is given this many times the time that it needs. */
#define CAUTION 1.5
/* A call that has this many times the time that it needs can share the link with another. */
#define AMPLE 2.0
/* A call is fresh while its time left is this many times its age. */
#define FRESH 7.0
/* How long a lane goes without a turn before a call that seems hopeless is tried. */
#define RETRIAL_NS (4 * GYRE_SEC)
/* A session has under way what its link carries in HOLD_NS and a few round trips. */
#define HOLD_NS          (250 * GYRE_MSEC)
#define HOLD_ROUND_TRIPS 4U

/* For how long a waiting call would fill its session's link, if it had that to itself. */
static double ns_for_waiting(const struct server_slot *slot)
{
	return forecast_ns_alone(&slot->session->progress, slot->bytes[TO_SERVER],
				 forecast_reply(&slot->session->progress, slot->bytes[TO_CLIENT]));
}

/* Whether the slot's request is reserved for a bulk call, whose sizes the slot still has. */
static bool was_invited(const struct server_slot *slot)
{
	return slot->waited == slot->sequence && slot->lane_tier == TIER_LARGE;
}

/* For how long the rest of a started call would fill its link; 0 if a handler holds it for long. */
static double ns_for_started(const struct request *request)
{
	const struct gyre_session *session = request->session;
	const struct progress *progress = &session->progress;
	uint32_t reply_len = forecast_reply(progress, request->reply_max);

	if (request->state == REQUEST_RESERVED)
		return was_invited(request->slot) ? ns_for_waiting(request->slot) : 0;
	if (!request->history.bulk || request->history.error)
		return 0;
	if (request->state == REQUEST_REPLYING)
		return forecast_ns_alone(progress, 0, transfer_bytes_left(request));
	if (state_in(request->state, REQUEST_RECEIVING, REQUEST_FETCHING))
		return forecast_ns_alone(progress, transfer_bytes_left(request), reply_len);
	if (request->state != REQUEST_RUNNING || session->reactor->now > request->started + HOLD_NS)
		return 0;

	bool unfetched = request->method->own_memory && !request->history.fetched;

	return forecast_ns_alone(progress, unfetched ? request->payload_len : 0, reply_len);
}

/* The time for the session's started calls and `more_ns`, if so many flows share the link. */
static double ns_among(const struct gyre_session *session, double more_ns, uint32_t flows)
{
	return (session->progress.started_ns + more_ns) * MAX(flows, 1) +
	       2 * (double)pulse_round_trip(&session->progress.pulse);
}

static double ns_until(const struct gyre_session *session, uint64_t deadline)
{
	return (double)time_between(session->reactor->now, deadline);
}

/* For how long they could be held up, and still be safely in time. */
static double spare_ns(const struct gyre_session *session, double more_ns, uint32_t flows,
		       uint64_t deadline)
{
	return ns_until(session, deadline) / CAUTION - ns_among(session, more_ns, flows);
}

/*
 * Calls keep their order if all of them will be in time. If not, the oldest is the likeliest to
 * fail halfway. So the newest that has ample time goes first, or else the one that comes closest.
 */
static struct server_slot *choose_next(const struct gyre_session *session, const struct lane *lane)
{
	struct server_slot *slot, *best = NULL;
	double queue_ns = 0, best_ratio = 0;
	bool all_in_time = true;

	TAILQ_FOREACH(slot, &lane->waiting, lane_entry) {
		double needed = ns_for_waiting(slot) + 1;
		double left = ns_until(session, slot->deadline);
		double ratio = MIN(left / needed, AMPLE);

		queue_ns += needed;
		all_in_time &= ns_among(session, queue_ns, session->shard->watch.slow) <= left;
		if (!best || ratio > best_ratio ||
		    (ratio == best_ratio && slot->arrived > best->arrived)) {
			best = slot;
			best_ratio = ratio;
		}
	}
	return all_in_time ? TAILQ_FIRST(&lane->waiting) : best;
}

/*
 * A fresh call needs no CAUTION, since no later one would have more time. Now and then one is tried
 * although it seems to lack the time, because only that can correct the session's rate.
 */
static bool is_worth_starting(const struct lane *lane, const struct server_slot *slot)
{
	const struct gyre_session *session = slot->session;
	uint64_t now = session->reactor->now;
	double left = ns_until(session, slot->deadline);
	double needed =
		ns_among(session, ns_for_waiting(slot), session->shard->watch.free_flows + 1);

	if (left < FRESH * (double)(now - slot->arrived))
		return CAUTION * needed <= left;
	return needed <= left || now - lane->invited_at > RETRIAL_NS;
}

/* Puts the call that is to start next first in the lane, and sets `held_back`. */
static void arrange_lane(struct gyre_session *session, unsigned class_id)
{
	const struct progress *progress = &session->progress;
	struct lane *lane = &session->share.lanes[class_id][TIER_LARGE];
	struct server_slot *next = choose_next(session, lane);
	uint64_t hold_ns = HOLD_NS + HOLD_ROUND_TRIPS * progress->pulse.shortest;

	if (next) {
		TAILQ_REMOVE(&lane->waiting, next, lane_entry);
		TAILQ_INSERT_HEAD(&lane->waiting, next, lane_entry);
	}
	lane->held_back =
		(next && !is_worth_starting(lane, next)) ||
		(session->share.requests[class_id] > 0 &&
		 progress->started_ns * MAX(session->shard->watch.busy, 1) > (double)hold_ns);
}

/* Sets `started_ns`, and returns the earliest deadline of the calls in it, or NEVER. */
static uint64_t count_started(struct gyre_session *session)
{
	uint64_t earliest = NEVER;

	for_each_server_slot(slot, session) {
		const struct request *request = slot->request;
		double ns = request ? ns_for_started(request) : 0;

		if (!request || ns == 0)
			continue;
		session->progress.started_ns += ns;
		session->shard->watch.allowance.classes |= 1U << request->buffers.need.class_id;
		earliest = MIN(earliest, request->state == REQUEST_RESERVED ? slot->deadline
									    : request->deadline);
	}
	return earliest;
}

void allowance_review(struct gyre_session *session)
{
	struct progress *progress = &session->progress;
	struct progress_watch *watch = &session->shard->watch;
	struct allowance *allowance = &watch->allowance;
	uint64_t deadline = NEVER;

	progress->started_ns = 0;
	if (session->share.ration.pace == PACE_OVERLOADED && session->link) {
		deadline = count_started(session);
		for (unsigned i = 0; i < GYRE_CLASSES; i++)
			arrange_lane(session, i);
	}
	allowance->flows += MAX(progress_flows(progress), deadline != NEVER);
	if (deadline != NEVER)
		allowance->spare_ns =
			MIN(allowance->spare_ns, spare_ns(session, 0, watch->busy, deadline));
}

bool allowance_covers(const struct server_slot *slot)
{
	const struct allowance *allowance = &slot->session->shard->watch.allowance;
	uint32_t other_flows = allowance->flows - (slot->session->progress.started_ns > 0);
	double ns = ns_for_waiting(slot);

	/* Nothing stops the first call of a class, so that one class cannot starve another. */
	if (!(allowance->classes >> slot->need.class_id & 1))
		return true;
	return ns <= allowance->spare_ns &&
	       spare_ns(slot->session, ns, other_flows + 1, slot->deadline) >= 0;
}

void allowance_spend(const struct server_slot *slot)
{
	struct gyre_session *session = slot->session;
	struct allowance *allowance = &session->shard->watch.allowance;
	double ns = ns_for_waiting(slot);

	allowance->flows += session->progress.started_ns == 0;
	allowance->classes |= 1U << slot->need.class_id;
	session->progress.started_ns += ns;
	allowance->spare_ns = MIN(allowance->spare_ns - ns,
				  spare_ns(session, 0, allowance->flows, slot->deadline));
	arrange_lane(session, slot->need.class_id);
}
