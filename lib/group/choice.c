/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include <isa-l/crc64.h>

/* The finaliser of SplitMix64. Data is placed by it, so it must not change. */
static uint64_t mix(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

/* Rendezvous hashing: each member draws a lot for the key, and the highest come first. */
size_t gyre_group_rank(const struct gyre_group *group, const void *key, size_t key_len,
		       gyre_member_id *ids, size_t count)
{
	/* ISA-L's faster CRC64 crashes on a processor without PCLMULQDQ. */
	uint64_t hash = mix(crc64_ecma_refl_base(0, key, key_len) + key_len);
	uint64_t lots[GYRE_GROUP_FANOUT];
	size_t ranked = 0;

	count = MIN(count, GYRE_GROUP_FANOUT);
	for (uint32_t i = 0; i < group->member_count; i++) {
		gyre_member_id id = group->members[i]->id;
		uint64_t lot = mix(hash ^ mix(id));
		size_t place = ranked;

		for (; place > 0 && lots[place - 1] < lot; place--) {
			if (place < count) {
				lots[place] = lots[place - 1];
				ids[place] = ids[place - 1];
			}
		}
		if (place < count) {
			lots[place] = lot;
			ids[place] = id;
			ranked += ranked < count;
		}
	}
	return ranked;
}

/* An attempt that waits in the queue of a member which is down has not been to its server. */
static bool is_stranded_at(const struct order *order, const struct member *member)
{
	for (unsigned i = 0; i < GYRE_GROUP_FANOUT && member->health != HEALTH_UP; i++) {
		if (order->attempts[i].state == ATTEMPT_QUEUED &&
		    order->attempts[i].member == member)
			return true;
	}
	return false;
}

static OUT_OF_LINE bool was_tried_as(const struct order *order, const struct member *member,
				     gyre_member_id tried_id)
{
	const struct member *tried = member_find(order->group, tried_id);

	return tried && members_are_twins(member, tried) && !is_stranded_at(order, tried);
}

static bool was_tried(const struct order *order, const struct member *member)
{
	for (unsigned i = 0; i < order->tried; i++) {
		if (order->tried_ids[i] == member->id ||
		    (member->has_twin && was_tried_as(order, member, order->tried_ids[i])))
			return true;
	}
	return false;
}

static struct member *first_named(const struct order *order)
{
	struct member *best = NULL;

	for (unsigned i = 0; i < order->named && (!best || best->health != HEALTH_UP); i++) {
		struct member *member = member_find(order->group, order->candidates[i]);

		if (member && !was_tried(order, member) && (!best || member->health < best->health))
			best = member;
	}
	return best;
}

/* The search begins at another member each time, so that equals take turns. */
static ALWAYS_INLINE struct member *least_loaded(const struct order *order, bool is_first)
{
	struct gyre_group *group = order->group;
	uint32_t count = group->member_count, index = group->rotation;
	uint64_t least = UINT64_MAX;
	struct member *best = NULL;

	for (uint32_t left = count; left > 0 && least > 0; left--) {
		index = index + 1 < count ? index + 1 : 0;

		struct member *member = group->members[index];
		uint64_t burden = (uint64_t)member->health << 32 | member->load;

		if (burden < least && (is_first || !was_tried(order, member))) {
			least = burden;
			best = member;
			group->rotation = index;
		}
	}
	return best;
}

struct member *choose_member(struct order *order, enum health worst)
{
	struct member *best =
		order->is_restricted ? first_named(order) : least_loaded(order, false);

	return best && best->health <= worst && order->tried < GYRE_GROUP_FANOUT ? best : NULL;
}

struct member *choose_first_member(struct order *order)
{
	if (order->is_restricted)
		return choose_member(order, HEALTH_DOWN);

	struct member *best = least_loaded(order, true);

	return best && best->health <= HEALTH_DOWN ? best : NULL;
}
