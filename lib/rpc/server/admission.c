/* SPDX-License-Identifier: BSD-3-Clause */

/* Giving calls their room, and choosing who is next when there is none. */
#include <stdlib.h>

#include "rpc/server/admit.h"

static struct shard *shard_of(const struct admission *admission)
{
	return container_of(admission, struct shard, admission);
}

static struct rotation *rotation_of(struct admission *admission, const struct gyre_session *session,
				    struct need need)
{
	unsigned pace = need.tier == TIER_LARGE ? limits_standing(session, need) : 0;

	return &admission->classes[need.class_id].rotations[need.tier + pace];
}

OUT_OF_LINE struct request *admission_grow(struct admission *admission, struct admission_class *set)
{
	struct shard *shard = shard_of(admission);

	if (set->used == shard->server->config.opts.max_requests) {
		set->short_of_requests = true;
		return NULL;
	}
	set->free = &set->requests[set->used];
	request_init(set->free, shard, handle_assign(set->handles, 2 * set->used, set->free),
		     handle_assign(set->handles, 2 * set->used + 1, set->free));
	set->free->set = set;
	set->used++;
	return set->free;
}

void admission_charge(struct admission *admission, struct admission_share *share, struct need need)
{
	lane_of(share, need)->buffers += need.count;
	if (need.tier == TIER_LARGE)
		admission->classes[need.class_id].large_held[share->ration.pace] += need.count;
}

/* The reserve is only for a session that holds nothing in the lane: one that does will get on. */
OUT_OF_LINE bool admission_take_buffers(struct request *request, struct admission_share *share,
					struct need need)
{
	struct lane *lane = lane_of(share, need);
	struct shard *shard = request->shard;
	struct reserve *reserve = &shard->server->shared.reserves[need.class_id];

	if (!buffers_take(&request->buffers, shard->reactor, need, true,
			  lane->buffers == 0 ? reserve : NULL))
		return false;
	admission_charge(&shard->admission, share, need);
	return true;
}

static struct lane *waiting_lane(const struct server_slot *slot)
{
	return &slot->session->share.lanes[slot->need.class_id][slot->lane_tier];
}

/* Whether a call waits for the shard's allowance, as well as for room. */
static bool needs_allowance(const struct server_slot *slot)
{
	return slot->lane_tier == TIER_LARGE && slot->session->share.ration.pace == PACE_OVERLOADED;
}

/* Whether a call is within the limits of its own session. */
static bool may_take_turns(const struct server_slot *slot)
{
	return limits_allow_session(slot->session, slot->need) &&
	       !(needs_allowance(slot) && waiting_lane(slot)->held_back);
}

/* The rotation in which a lane belongs now, or NULL. */
static struct rotation *due_rotation(struct admission *admission, const struct lane *lane)
{
	const struct server_slot *first = TAILQ_FIRST(&lane->waiting);

	if (!first || !may_take_turns(first))
		return NULL;
	if (needs_allowance(first))
		return &admission->classes[first->need.class_id]
				.rotations[TIER_LARGE + PACE_OVERLOADED];
	return rotation_of(admission, first->session, first->need);
}

/*
 * The lane behind which another joins a rotation, or NULL for the front. An overloaded session's
 * lane leaves whenever a call is shed, so it comes back by how long it has gone without a turn.
 */
static struct lane *place_for(const struct lane *lane, struct rotation *rotation)
{
	struct lane *ahead = TAILQ_LAST(rotation, rotation);

	if (needs_allowance(TAILQ_FIRST(&lane->waiting))) {
		while (ahead && ahead->invited_at > lane->invited_at)
			ahead = TAILQ_PREV(ahead, rotation, entry);
	}
	return ahead;
}

static void move_lane(struct lane *lane, struct rotation *to)
{
	if (lane->rotation == to)
		return;
	if (lane->rotation)
		TAILQ_REMOVE(lane->rotation, lane, entry);
	lane->rotation = to;

	struct lane *ahead = to ? place_for(lane, to) : NULL;

	if (ahead)
		TAILQ_INSERT_AFTER(to, ahead, lane, entry);
	else if (to)
		TAILQ_INSERT_HEAD(to, lane, entry);
}

static void review_lane(struct admission *admission, struct lane *lane)
{
	move_lane(lane, due_rotation(admission, lane));
	reactor_defer(shard_of(admission)->reactor, &admission->invite);
}

OUT_OF_LINE void admission_defer(struct admission *admission, struct server_slot *slot,
				 struct need need, enum tier lane_tier)
{
	slot->state = SERVER_SLOT_WAITING;
	slot->need = need;
	slot->lane_tier = (uint8_t)lane_tier;

	struct lane *lane = waiting_lane(slot);

	TAILQ_INSERT_TAIL(&lane->waiting, slot, lane_entry);
	admission->waiting++;
	shard_of(admission)->stats.deferred++;
	review_lane(admission, lane);
	server_slot_send_later(slot, MSG_WAIT);
	progress_watch(slot->session);
}

bool admission_has_turn(struct admission *admission, struct server_slot *slot, struct need need)
{
	const struct admission_class *set = &admission->classes[need.class_id];
	struct admission_share *share = &slot->session->share;
	bool others_go_first = admission->waiting > 0 &&
			       (set->short_of_requests || set->short_of[need.tier] ||
				!TAILQ_EMPTY(rotation_of(admission, slot->session, need)) ||
				!TAILQ_EMPTY(&lane_of(share, need)->waiting));

	return !others_go_first && limits_allow_session(slot->session, need) &&
	       (need.tier != TIER_LARGE || limits_allow_large(slot->session, need));
}

/* The lane joins its rotation anew. */
static void leave_lane(struct admission *admission, struct server_slot *slot)
{
	struct lane *lane = waiting_lane(slot);

	TAILQ_REMOVE(&lane->waiting, slot, lane_entry);
	admission->waiting--;
	move_lane(lane, NULL);
	review_lane(admission, lane);
}

void admission_withdraw(struct admission *admission, struct server_slot *slot)
{
	slot->state = SERVER_SLOT_OPEN;
	leave_lane(admission, slot);
}

OUT_OF_LINE void admission_give_back(struct admission *admission, struct gyre_session *session,
				     struct buffers *buffers)
{
	struct admission_share *share = &session->share;
	struct need need = buffers->need;

	if (need.count > 0 && need.tier == TIER_LARGE) {
		share->served = share->ration.pace == PACE_UNTRIED;
		admission->classes[need.class_id].large_held[share->ration.pace] -= need.count;
	}
	lane_of(share, need)->buffers -= need.count;
	if (need.count > 0)
		buffers_release(buffers, shard_of(admission)->reactor);
	for (unsigned tier = 0; tier < TIERS && unlikely(admission->waiting > 0); tier++)
		review_lane(admission, &share->lanes[need.class_id][tier]);
}

void admission_set_ration(struct admission *admission, struct admission_share *share,
			  struct ration ration)
{
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		admission->classes[i].large_held[share->ration.pace] -=
			share->lanes[i][TIER_LARGE].buffers;
		admission->classes[i].large_held[ration.pace] +=
			share->lanes[i][TIER_LARGE].buffers;
		if (!TAILQ_EMPTY(&admission->classes[i].awaiting_room))
			reactor_defer(shard_of(admission)->reactor, &admission->invite);
	}
	share->ration = ration;
	for_each_lane(lane, share)
	{
		if (!TAILQ_EMPTY(&lane->waiting))
			review_lane(admission, lane);
	}
}

/* Invites the rotation's next call. If that has no room, neither do those behind it. */
static bool invite_one(struct admission *admission, struct rotation *rotation)
{
	struct lane *lane;

	/* A call of another tier may have taken a session to its limit since. */
	while ((lane = TAILQ_FIRST(rotation)) && !due_rotation(admission, lane))
		move_lane(lane, NULL);

	struct server_slot *slot = lane ? TAILQ_FIRST(&lane->waiting) : NULL;

	if (!slot || (needs_allowance(slot) && !allowance_covers(slot)) ||
	    (slot->need.tier == TIER_LARGE && !limits_allow_large(slot->session, slot->need)))
		return false;

	struct admission_class *set = &admission->classes[slot->need.class_id];

	if (!admit_now(admission, slot->session, slot, slot->need, false)) {
		set->short_of[slot->need.tier] |= !set->short_of_requests;
		return false;
	}
	lane->invited_at = slot->session->reactor->now;
	leave_lane(admission, slot);
	if (needs_allowance(slot)) {
		allowance_spend(slot);
		review_lane(admission, lane);
	}
	server_slot_send_later(slot, MSG_INVITE);
	return true;
}

/* Returns a bit for each class of buffers that it still lacks. */
static unsigned invite_class(struct admission *admission, struct admission_class *set)
{
	set->short_of_requests = false;
	memset(set->short_of, 0, sizeof(set->short_of));
	for (unsigned misses = 0, next = set->first; misses < ROTATIONS;
	     next = (next + 1) % ROTATIONS) {
		if (invite_one(admission, &set->rotations[next])) {
			set->first = (next + 1) % ROTATIONS;
			misses = 0;
		} else {
			misses++;
		}
	}
	if (set->short_of_requests)
		return 0;

	struct gyre_reactor *reactor = shard_of(admission)->reactor;

	return (set->short_of[TIER_SMALL] ? buffers_lacking(reactor, TIER_SMALL) : 0) |
	       (set->short_of[TIER_LARGE] ? buffers_lacking(reactor, TIER_LARGE) : 0);
}

static void invite_all(struct admission *admission)
{
	struct gyre_reactor *reactor = shard_of(admission)->reactor;
	unsigned lacking = room_serve_all(admission); /* calls that have started go first */

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		lacking |= invite_class(admission, &admission->classes[i]);
	reactor_undefer(reactor, &admission->invite);
	if (lacking)
		buffer_wait_start(reactor, &admission->await_buffers, lacking);
	else if (admission->await_buffers.queued) /* a retry tells the pool that nobody waits */
		reactor_post(reactor, &reactor->cache.recall);
}

static void run_invite(struct task *task)
{
	invite_all(container_of(task, struct admission, invite));
}

static void on_buffers_returned(struct task *task)
{
	invite_all(container_of(task, struct admission, await_buffers));
}

/* The requests are not cleared, so that their pages stay untouched until they are needed. */
int admission_init(struct admission *admission)
{
	const struct server_config *config = &shard_of(admission)->server->config;
	uint32_t count = config->opts.max_requests;

	admission->invite.run = run_invite;
	admission->await_buffers.run = on_buffers_returned;
	for (unsigned i = 0; i < GYRE_CLASSES * ROTATIONS; i++)
		TAILQ_INIT(&admission->classes[i / ROTATIONS].rotations[i % ROTATIONS]);
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		struct admission_class *set = &admission->classes[i];

		TAILQ_INIT(&set->awaiting_room);
		if (!(config->used_classes >> i & 1))
			continue;
		set->requests = aligned_alloc(CACHE_LINE, count * sizeof(*set->requests));
		if (!set->requests || handles_claim(&set->handles, 2 * count) != 0)
			return fail(-ENOMEM, "cannot allocate %u requests; lower max_requests",
				    count);
	}
	return 0;
}

void admission_stop(struct admission *admission)
{
	reactor_undefer(shard_of(admission)->reactor, &admission->invite);
	buffer_wait_cancel(shard_of(admission)->reactor, &admission->await_buffers);
}

void admission_fini(struct admission *admission)
{
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		handles_release(admission->classes[i].handles);
		free(admission->classes[i].requests);
	}
}

void admission_share_init(struct admission_share *share)
{
	share->ration = RATION_OF(PACE_UNTRIED);
	for_each_lane(lane, share) TAILQ_INIT(&lane->waiting);
}

bool admission_share_waits(const struct admission_share *share)
{
	for_each_lane(lane, share)
	{
		if (!TAILQ_EMPTY(&lane->waiting))
			return true;
	}
	return false;
}

uint32_t admission_verify_share(const struct admission *admission,
				const struct gyre_session *session)
{
	struct admission_share sum = { 0 };
	uint32_t waiting = 0;

	for_each_request(request, admission) {
		struct need need = request->buffers.need;

		if (request->state == REQUEST_FREE || request->session != session)
			continue;
		sum.requests[need.class_id]++;
		lane_of(&sum, need)->buffers += need.count;
		if (request->room.charged)
			lane_of(&sum, request->room.wanted)->buffers += request->room.wanted.count;
	}
	assert(memcmp(sum.requests, session->share.requests, sizeof(sum.requests)) == 0);
	for (unsigned i = 0; i < GYRE_CLASSES * TIERS; i++) {
		const struct lane *lane = &session->share.lanes[i / TIERS][i % TIERS];
		const struct server_slot *slot = TAILQ_FIRST(&lane->waiting);

		assert(lane->buffers == sum.lanes[i / TIERS][i % TIERS].buffers);
		assert(slot ? lane->rotation || !may_take_turns(slot) : !lane->rotation);
		TAILQ_FOREACH(slot, &lane->waiting, lane_entry) {
			assert(slot->state == SERVER_SLOT_WAITING);
			waiting++;
		}
	}
	return waiting;
}

void admission_verify(const struct admission *admission)
{
	uint32_t unused = 0, large[GYRE_CLASSES][PACES] = { 0 };

	for_each_request(request, admission) {
		struct need need = request->buffers.need;

		if (request->state == REQUEST_FREE) {
			unused++;
			continue;
		}
		request_verify(request);
		if (need.tier == TIER_LARGE)
			large[need.class_id][request->session->share.ration.pace] += need.count;
		if (request->room.charged && request->room.wanted.tier == TIER_LARGE)
			large[need.class_id][request->session->share.ration.pace] +=
				request->room.wanted.count;
	}
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		assert(memcmp(large[i], admission->classes[i].large_held, sizeof(large[i])) == 0);
		for (const struct request *each = admission->classes[i].free; each;
		     each = each->next_free)
			unused--;
	}
	assert(unused == 0);
}
