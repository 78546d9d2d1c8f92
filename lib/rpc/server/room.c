/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Room for calls. A call gets all that it will ever need before its handler runs: a request, and a
 * buffer that holds its payload and then its reply. So replying cannot fail, and a call that has
 * started never waits for memory.
 *
 * A call for which there is no room leaves nothing here but its slot, in a lane. When its turn
 * comes, room is set aside and the client is invited to send it again.
 */
#include "rpc/server/server.h"

static_assert(sizeof(struct ledger) <= PAGE_BYTES, "the ledger fits a small buffer's last page");
static_assert(GYRE_PAYLOAD_MAX / GYRE_BUFFER_MAX * sizeof(struct iovec) <= GYRE_BUFFER_MAX,
	      "the longest table fits a large buffer");

struct ledger *room_ledger(const struct request *request)
{
	return (void *)(request->room.small->data +
			request->session->reactor->gyre->opts.eager_bytes);
}

static struct session_lane *lane_of(struct gyre_session *session, struct need need)
{
	return &session->lanes[need.class_id * TIERS + need.tier];
}

/* One call is always allowed, however large. */
static bool within_share(const struct shard *shard, const struct session_lane *lane,
			 struct need need)
{
	return lane->buffers == 0 ||
	       lane->buffers + need.buffers <= shard->server->share[need.tier];
}

static void put_buffers(struct gyre_reactor *reactor, struct room *room, uint32_t large_count)
{
	pool_put_large(&reactor->gyre->pool, &reactor->cache, room->iov, large_count);
	if (room->table)
		reactor_put(reactor, room->table);
	reactor_put(reactor, room->small);
}

static bool take_large(struct request *request)
{
	struct gyre_reactor *reactor = request->session->reactor;
	struct pool *pool = &reactor->gyre->pool;
	struct room *room = &request->room;
	bool long_table = room->need.buffers > RTE_DIM(((struct ledger *)0)->iov);

	/* Looking first keeps a failed try from announcing buffers, and so causing the next one. */
	if (pool_available(pool, &reactor->cache, BUFFER_LARGE) <
	    room->need.buffers + (uint32_t)long_table)
		return false;
	room->small = reactor_get_small(reactor);
	if (!room->small)
		return false;
	room->table = long_table ? pool_get(pool, &reactor->cache, BUFFER_LARGE) : NULL;
	room->iov = room->table ? (struct iovec *)room->table->data : room_ledger(request)->iov;
	if ((room->table || !long_table) &&
	    pool_get_large(pool, &reactor->cache, room->iov, room->need.buffers))
		return true;
	put_buffers(reactor, room, 0);
	return false;
}

/* Only for a session that holds nothing in the lane: one that does will get on without it. */
static bool take_reserve(struct request *request, const struct session_lane *lane)
{
	struct room *room = &request->room;
	struct pool *pool = &request->shard->server->gyre->pool;
	struct reserve *reserve = &request->shard->server->reserves[room->need.class_id];

	if (lane->buffers > 0 || atomic_exchange(&reserve->claimed, true))
		return false;
	room->reserve = reserve;
	room->small = reserve->small;
	room->iov = reserve->large;
	buffer_change_user(reserve->small);
	for (uint32_t i = 0; i < reserve->large_count; i++) {
		reserve->large[i].iov_len = GYRE_BUFFER_MAX;
		buffer_change_user(pool_find(pool, reserve->large[i].iov_base));
	}
	return true;
}

static bool take_buffers(struct request *request, struct session_lane *lane)
{
	struct room *room = &request->room;
	struct need need = room->need;

	room->reserve = NULL;
	room->table = NULL;
	if (need.tier == TIER_SMALL) {
		room->small = reactor_get_small(request->session->reactor);
		if (unlikely(!room->small) && !take_reserve(request, lane))
			return false;
		room->iov = &room->only;
		room->only = (struct iovec){ room->small->data, need.bytes };
	} else {
		if (!take_large(request) && !take_reserve(request, lane))
			return false;
		room->count = need.buffers;
		room->iov[room->count - 1].iov_len = (need.bytes - 1) % GYRE_BUFFER_MAX + 1;
	}
	lane->buffers += need.buffers;
	return true;
}

static uint64_t bytes_held(const struct request *request)
{
	const struct room *room = &request->room;

	return request->session->reactor->gyre->pool.classes[BUFFER_SMALL].bytes +
	       (room->need.tier == TIER_LARGE ? (uint64_t)room->count * GYRE_BUFFER_MAX : 0);
}

/* Gives the slot a request with all that its call needs, or returns NULL. */
static inline struct request *take_room(struct shard *shard, struct server_slot *slot)
{
	struct shard_class *set = &shard->classes[slot->need.class_id];
	struct request *request = set->spare;

	if (unlikely(!request)) {
		if (set->used == shard->server->opts.max_requests) {
			set->short_of_requests = true;
			return NULL;
		}
		request = set->spare = &set->requests[set->used++];
		*request = (struct request){
			.handle = handle_assign(set->handles, set->used - 1, request),
			.shard = shard,
			.hold.released = request_memory_is_back,
		};
	}
	request->session = slot->session;
	request->room.need = slot->need;
	request->room.count = 1;
	if (slot->need.tier == TIER_INLINE) {
		request->room.iov = &request->room.only;
		request->room.only = (struct iovec){ request->bytes, slot->need.bytes };
	} else if (take_buffers(request, lane_of(slot->session, slot->need))) {
		shard->counters.held_bytes += bytes_held(request);
	} else {
		return NULL;
	}
	set->spare = request->next_spare;
	request->state = REQUEST_INVITED;
	request->is = (typeof(request->is)){ 0 };
	request->on_cancel = NULL;
	request->done = NULL;
	request->slot = slot;
	slot->request = request;
	slot->state = SLOT_BUSY;
	slot->session->requests++;
	shard->counters.requests++;
	return request;
}

static struct rotation *rotation_of(struct shard *shard, struct need need)
{
	return &shard->classes[need.class_id].lanes[need.tier];
}

/* A session is in its lane's rotation while it has a call that waits and is within its share. */
static void update_rotation(struct shard *shard, struct session_lane *lane, struct need need)
{
	const struct server_slot *first = TAILQ_FIRST(&lane->waiting);
	bool eligible = first && within_share(shard, lane, first->need);

	if (eligible && !lane->in_rotation)
		TAILQ_INSERT_TAIL(rotation_of(shard, need), lane, entry);
	if (!eligible && lane->in_rotation)
		TAILQ_REMOVE(rotation_of(shard, need), lane, entry);
	lane->in_rotation = eligible;
	reactor_defer(shard->reactor, &shard->invite);
}

static bool may_go_first(struct shard *shard, const struct session_lane *lane, struct need need)
{
	return !shard->classes[need.class_id].short_of_requests &&
	       TAILQ_EMPTY(rotation_of(shard, need)) && TAILQ_EMPTY(&lane->waiting) &&
	       within_share(shard, lane, need);
}

/* Finds room for the call that `slot->need` describes, or has it wait. */
struct request *room_admit(struct server_slot *slot)
{
	struct shard *shard = slot->session->shard;
	struct session_lane *lane = lane_of(slot->session, slot->need);

	if (likely(shard->counters.waiting == 0 ? within_share(shard, lane, slot->need)
						: may_go_first(shard, lane, slot->need))) {
		struct request *request = take_room(shard, slot);

		if (likely(request))
			return request;
	}
	slot->state = SLOT_WAITING;
	TAILQ_INSERT_TAIL(&lane->waiting, slot, waiting);
	shard->counters.waiting++;
	shard->counters.deferred++;
	update_rotation(shard, lane, slot->need);
	slot_owe(slot, MSG_WAIT);
	return NULL;
}

/* Lets an eager call have the room of another of its class, if it would be given just the same. */
ALWAYS_INLINE bool room_renew(const struct shard *shard, struct room *room, uint32_t bytes)
{
	if (unlikely(likely(bytes < BODY_MIN) ? room->need.tier != TIER_INLINE
					      : room->need.tier != TIER_SMALL || room->reserve))
		return false;
	if (unlikely(shard->counters.waiting > 0))
		return false;
	room->need.bytes = bytes;
	room->only.iov_len = bytes;
	return true;
}

/* Clears whatever another session may have left in a request's buffer, behind the payload. */
void room_clear(const struct request *request)
{
	const struct room *room = &request->room;
	struct pool *pool = &request->shard->server->gyre->pool;
	uint32_t own = request->filled;

	if (room->need.tier == TIER_INLINE) {
		memset((uint8_t *)room->only.iov_base + own, 0, room->need.bytes - own);
		return;
	}
	for (const struct iovec *piece = room->iov; piece < room->iov + room->count; piece++) {
		uint32_t length = (uint32_t)piece->iov_len;

		buffer_clear_for(pool_find(pool, piece->iov_base), request->session->mark,
				 MIN(own, length), length);
		own -= MIN(own, length);
	}
}

static void leave_lane(struct server_slot *slot)
{
	struct shard *shard = slot->session->shard;
	struct session_lane *lane = lane_of(slot->session, slot->need);

	TAILQ_REMOVE(&lane->waiting, slot, waiting);
	shard->counters.waiting--;
	if (lane->in_rotation)
		TAILQ_REMOVE(rotation_of(shard, slot->need), lane, entry);
	lane->in_rotation = false;
	update_rotation(shard, lane, slot->need); /* to the back */
}

void room_stop_waiting(struct server_slot *slot)
{
	if (slot->state != SLOT_WAITING)
		return;
	slot->state = SLOT_OPEN;
	leave_lane(slot);
}

/* Invites the lane's next call. If it has no room, neither do those behind it. */
static bool invite_one(struct shard *shard, struct rotation *rotation)
{
	struct session_lane *lane = TAILQ_FIRST(rotation);
	struct server_slot *slot = lane ? TAILQ_FIRST(&lane->waiting) : NULL;

	if (!slot || !take_room(shard, slot))
		return false;
	leave_lane(slot);
	slot_owe(slot, MSG_INVITE);
	return true;
}

/* Returns the classes of buffers that it still lacks. */
static unsigned invite_class(struct shard *shard, struct shard_class *set)
{
	set->short_of_requests = false;
	for (unsigned misses = 0, tier = set->first_tier; misses < TIERS;
	     tier = (tier + 1) % TIERS) {
		if (invite_one(shard, &set->lanes[tier])) {
			set->first_tier = (tier + 1) % TIERS;
			misses = 0;
		} else {
			misses++;
		}
	}
	if (set->short_of_requests)
		return 0;

	struct gyre_reactor *reactor = shard->reactor;
	bool large = !TAILQ_EMPTY(&set->lanes[TIER_LARGE]);
	bool small =
		!TAILQ_EMPTY(&set->lanes[TIER_SMALL]) ||
		(large && pool_available(&reactor->gyre->pool, &reactor->cache, BUFFER_SMALL) == 0);

	return (unsigned)small << BUFFER_SMALL | (unsigned)large << BUFFER_LARGE;
}

static void invite_all(struct shard *shard)
{
	unsigned lacking = 0;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		lacking |= invite_class(shard, &shard->classes[i]);
	reactor_undefer(shard->reactor, &shard->invite);
	if (lacking)
		buffer_wait_start(shard->reactor, &shard->buffer_wait, lacking);
}

static void run_invite(struct task *task)
{
	invite_all(container_of(task, struct shard, invite));
}

static void on_buffers_freed(struct task *task)
{
	invite_all(container_of(task, struct shard, buffer_wait));
}

void lanes_init(struct shard *shard)
{
	shard->invite.run = run_invite;
	shard->buffer_wait.run = on_buffers_freed;
	for (unsigned i = 0; i < LANES; i++)
		TAILQ_INIT(&shard->classes[i / TIERS].lanes[i % TIERS]);
}

static void release_buffers(struct shard *shard, struct request *request)
{
	struct gyre_reactor *reactor = shard->reactor;
	struct room *room = &request->room;

	shard->counters.held_bytes -= bytes_held(request);
	lane_of(request->session, room->need)->buffers -= room->need.buffers;
	if (likely(!room->reserve)) {
		if (room->need.tier == TIER_SMALL)
			reactor_put(reactor, room->small);
		else
			put_buffers(reactor, room, room->count);
		return;
	}
	room->reserve->small = room->small; /* a link may have exchanged it */
	room->reserve->claimed = false;
	for (enum buffer_class kind = 0; kind < BUFFER_CLASSES; kind++)
		pool_announce(&reactor->gyre->pool, &reactor->cache, kind);
}

void room_release(struct request *request)
{
	struct gyre_session *session = request->session;
	struct shard *shard = session->shard;
	struct need need = request->room.need;
	struct shard_class *set = &shard->classes[need.class_id];

	if (need.tier != TIER_INLINE)
		release_buffers(shard, request);
	request->next_spare = set->spare;
	set->spare = request;
	shard->counters.requests--;
	session->requests--;
	if (unlikely(shard->counters.waiting > 0))
		update_rotation(shard, lane_of(session, need), need);
}
