/* SPDX-License-Identifier: BSD-3-Clause */

/* Giving calls their room, and choosing who is next when there is none. */
#include <stdlib.h>

#include "rpc/server/admit.h"

static struct shard *shard_of(const struct admission *admission)
{
	return container_of(admission, struct shard, admission);
}

static struct lane *lane_of(struct admission_share *share, struct need need)
{
	return &share->lanes[need.class_id][need.tier];
}

static struct rotation *rotation_of(struct admission *admission, struct need need)
{
	return &admission->classes[need.class_id].rotations[need.tier];
}

/* A session may always have one call in a lane, however large. */
static bool within_limit(const struct admission *admission, const struct lane *lane,
			 struct need need)
{
	return need.tier == TIER_INLINE || lane->buffers == 0 ||
	       lane->buffers + need.count <=
		       shard_of(admission)->server->config.lane_limit[need.tier];
}

static bool is_eligible(const struct admission *admission, const struct lane *lane)
{
	const struct server_slot *first = TAILQ_FIRST(&lane->waiting);

	return first && within_limit(admission, lane, first->need);
}

OUT_OF_LINE struct request *admission_grow(struct admission *admission, struct admission_class *set)
{
	struct shard *shard = shard_of(admission);

	if (set->used == shard->server->config.opts.max_requests) {
		set->short_of_requests = true;
		return NULL;
	}
	set->free = &set->requests[set->used];
	request_init(set->free, shard, handle_assign(set->handles, set->used, set->free));
	set->used++;
	return set->free;
}

/* The reserve is only for a session that holds nothing in the lane: one that does will get on. */
OUT_OF_LINE bool admission_take_buffers(struct request *request, struct admission_share *share,
					struct need need)
{
	struct lane *lane = lane_of(share, need);
	struct shard *shard = request->shard;
	struct reserve *reserve = &shard->server->shared.reserves[need.class_id];

	if (!buffers_take(&request->buffers, shard->reactor, need,
			  lane->buffers == 0 ? reserve : NULL))
		return false;
	lane->buffers += need.count;
	return true;
}

static OUT_OF_LINE void update_rotation(struct admission *admission, struct lane *lane,
					struct need need)
{
	bool eligible = is_eligible(admission, lane);

	if (eligible && !lane->in_rotation)
		TAILQ_INSERT_TAIL(rotation_of(admission, need), lane, entry);
	if (!eligible && lane->in_rotation)
		TAILQ_REMOVE(rotation_of(admission, need), lane, entry);
	lane->in_rotation = eligible;
	reactor_defer(shard_of(admission)->reactor, &admission->invite);
}

OUT_OF_LINE void admission_defer(struct admission *admission, struct server_slot *slot,
				 struct need need)
{
	struct lane *lane = lane_of(&slot->session->share, need);

	slot->state = SERVER_SLOT_WAITING;
	slot->need = need;
	TAILQ_INSERT_TAIL(&lane->waiting, slot, lane_entry);
	admission->waiting++;
	shard_of(admission)->stats.deferred++;
	update_rotation(admission, lane, need);
	server_slot_send_later(slot, MSG_WAIT);
}

bool admission_has_turn(struct admission *admission, struct server_slot *slot, struct need need)
{
	const struct lane *lane = lane_of(&slot->session->share, need);
	bool others_go_first =
		admission->waiting > 0 &&
		(admission->classes[need.class_id].short_of_requests ||
		 !TAILQ_EMPTY(rotation_of(admission, need)) || !TAILQ_EMPTY(&lane->waiting));

	return !others_go_first && within_limit(admission, lane, need);
}

/* The lane goes to the back of its rotation. */
static void leave_lane(struct admission *admission, struct server_slot *slot)
{
	struct lane *lane = lane_of(&slot->session->share, slot->need);

	TAILQ_REMOVE(&lane->waiting, slot, lane_entry);
	admission->waiting--;
	if (lane->in_rotation)
		TAILQ_REMOVE(rotation_of(admission, slot->need), lane, entry);
	lane->in_rotation = false;
	update_rotation(admission, lane, slot->need);
}

void admission_withdraw(struct admission *admission, struct server_slot *slot)
{
	slot->state = SERVER_SLOT_OPEN;
	leave_lane(admission, slot);
}

OUT_OF_LINE void admission_pass_on(struct admission *admission, struct request *request)
{
	struct need need = request->buffers.need;
	struct lane *lane = lane_of(&request->session->share, need);

	if (need.tier != TIER_INLINE) {
		lane->buffers -= need.count;
		buffers_release(&request->buffers, shard_of(admission)->reactor);
	}
	if (unlikely(admission->waiting > 0))
		update_rotation(admission, lane, need);
}

/* Invites the rotation's next call. If that has no room, neither do those behind it. */
static bool invite_one(struct admission *admission, struct rotation *rotation)
{
	struct lane *lane = TAILQ_FIRST(rotation);
	struct server_slot *slot = lane ? TAILQ_FIRST(&lane->waiting) : NULL;

	if (!slot || !admit_now(admission, slot->session, slot, slot->need))
		return false;
	leave_lane(admission, slot);
	server_slot_send_later(slot, MSG_INVITE);
	return true;
}

/* Returns a bit for each class of buffers that it still lacks. */
static unsigned invite_class(struct admission *admission, struct admission_class *set)
{
	set->short_of_requests = false;
	for (unsigned misses = 0, tier = set->first_tier; misses < TIERS;
	     tier = (tier + 1) % TIERS) {
		if (invite_one(admission, &set->rotations[tier])) {
			set->first_tier = (tier + 1) % TIERS;
			misses = 0;
		} else {
			misses++;
		}
	}
	if (set->short_of_requests)
		return 0;

	struct gyre_reactor *reactor = shard_of(admission)->reactor;
	bool large = !TAILQ_EMPTY(&set->rotations[TIER_LARGE]);
	bool small =
		!TAILQ_EMPTY(&set->rotations[TIER_SMALL]) ||
		(large && pool_available(&reactor->gyre->pool, &reactor->cache, BUFFER_SMALL) == 0);

	return (unsigned)small << BUFFER_SMALL | (unsigned)large << BUFFER_LARGE;
}

static void invite_all(struct admission *admission)
{
	struct gyre_reactor *reactor = shard_of(admission)->reactor;
	unsigned lacking = 0;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		lacking |= invite_class(admission, &admission->classes[i]);
	reactor_undefer(reactor, &admission->invite);
	if (lacking)
		buffer_wait_start(reactor, &admission->await_buffers, lacking);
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
	for (unsigned i = 0; i < GYRE_CLASSES * TIERS; i++)
		TAILQ_INIT(&admission->classes[i / TIERS].rotations[i % TIERS]);
	for (size_t i = 0; i < config->opts.method_count; i++) {
		struct admission_class *set = &admission->classes[config->methods[i].class_id];

		if (set->requests)
			continue;
		set->requests = aligned_alloc(CACHE_LINE, count * sizeof(*set->requests));
		if (!set->requests || handles_claim(&set->handles, count) != 0)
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
	for (unsigned i = 0; i < GYRE_CLASSES * TIERS; i++)
		TAILQ_INIT(&share->lanes[i / TIERS][i % TIERS].waiting);
}

uint32_t admission_verify_share(const struct admission *admission,
				const struct gyre_session *session)
{
	uint32_t buffers[GYRE_CLASSES][TIERS] = { 0 };
	uint32_t requests = 0, waiting = 0;

	for_each_request(request, admission) {
		struct need need = request->buffers.need;

		if (request->state != REQUEST_FREE && request->session == session) {
			requests++;
			buffers[need.class_id][need.tier] += need.count;
		}
	}
	assert(requests == session->share.requests);
	for (unsigned i = 0; i < GYRE_CLASSES * TIERS; i++) {
		const struct lane *lane = &session->share.lanes[i / TIERS][i % TIERS];
		const struct server_slot *slot;

		assert(lane->buffers == buffers[i / TIERS][i % TIERS]);
		assert(lane->in_rotation == is_eligible(admission, lane));
		TAILQ_FOREACH(slot, &lane->waiting, lane_entry) {
			assert(slot->state == SERVER_SLOT_WAITING);
			waiting++;
		}
	}
	return waiting;
}

void admission_verify(const struct admission *admission)
{
	uint32_t unused = 0;

	for_each_request(request, admission) {
		if (request->state == REQUEST_FREE)
			unused++;
		else
			request_verify(request);
	}
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		for (const struct request *each = admission->classes[i].free; each;
		     each = each->next_free)
			unused--;
	}
	assert(unused == 0);
}
