/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Spreading one member's calls over its rails.
 *
 * A call goes to the leg that has the fewest bytes under way. A faster rail is rid of its bytes
 * sooner and so gets more, and nobody needs to know its speed. A leg that has had to leave its own
 * rail adds no bandwidth, so it gets only what the others have no room for.
 */
#include "group/group.h"

#include <stdlib.h>

#include "env/sized.h"
#include "mem/vector.h"

#define CALL_BYTES     256U /* what a call weighs beside its payloads, so that empty ones count */
#define AWAY_BYTES     (UINT64_C(1) << 62)
#define AVERAGED_CALLS 8U

static bool share_transport(const char *one, const char *other)
{
	return strncmp(one, other, strcspn(one, ":") + 1) == 0;
}

static int open_leg_on(struct member *member, uint32_t own)
{
	const struct spread *spread = member->spread;
	char addresses[GYRE_RAILS_MAX * GYRE_ADDRESS_MAX];
	char *end = stpcpy(addresses, spread->rails[own].address);

	for (uint32_t i = 0; i < spread->rail_count; i++) {
		if (i != own)
			end = stpcpy(stpcpy(end, ","), spread->rails[i].address);
	}
	return leg_open(member, addresses, own);
}

int spread_open(struct member *member, const char *addresses)
{
	struct spread *spread = member->spread = calloc(1, sizeof(*spread));
	int error = 0;

	if (!spread)
		return fail_errno("cannot allocate a member's rails");
	do {
		size_t length = strcspn(addresses, ",");

		memcpy(spread->rails[spread->rail_count++].address, addresses, length);
		addresses += length;
	} while (*addresses++);
	for (uint32_t i = 1; i < spread->rail_count && !error; i++) {
		if (share_transport(spread->rails[0].address, spread->rails[i].address))
			error = open_leg_on(member, i);
	}
	return error;
}

/* A reply of unknown size is taken to be like those of late. */
static uint64_t weight_of(const struct spread *spread, const struct gyre_call *call)
{
	uint64_t reply = call->flags & GYRE_CALL_ANY_REPLY
				 ? spread->unsized_bytes
				 : iov_length(call->reply, call->reply_count);

	return CALL_BYTES + iov_length(call->payload, call->payload_count) + reply;
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct attempt *attempt = arg;
	const struct gyre_call *call = &attempt->order->call;
	struct spread *spread = attempt->member->spread;
	struct rail_tally *tally = &spread->rails[attempt->leg->rail];

	attempt->leg->bytes -= attempt->weight;
	if (likely(!result->error)) {
		tally->calls++;
		tally->bytes +=
			iov_length(call->payload, call->payload_count) + result->payload_len;
		if (unlikely(call->flags & GYRE_CALL_ANY_REPLY))
			spread->unsized_bytes += result->payload_len / AVERAGED_CALLS -
						 spread->unsized_bytes / AVERAGED_CALLS;
	}
	attempt_on_result(result, attempt);
}

/* The first of equals wins, so a lone call takes the rail that is preferred. */
static struct leg *lightest_leg(struct member *member, uint32_t passed_over)
{
	struct leg *best = NULL;
	uint64_t least = UINT64_MAX;

	for_each_leg(leg, member) {
		uint64_t bytes = leg->bytes + (leg->rail == leg->own_rail ? 0 : AWAY_BYTES);

		if (bytes < least && leg_serves(leg) && !(passed_over & leg_bit(leg))) {
			least = bytes;
			best = leg;
		}
	}
	return best;
}

/* Until a member has been up, its first leg keeps the calls, as a channel that connects does. */
static struct leg *choose_leg(struct member *member, uint32_t passed_over)
{
	if (member->health == HEALTH_CONNECTING)
		return passed_over & leg_bit(member->legs) ? NULL : member->legs;
	return lightest_leg(member, passed_over);
}

/*
 * The legs on which a fence is to have the next free place. The calls that fill those may wait for
 * one of a higher class, so that gets its spare place once the fences have had their chance.
 */
static uint32_t legs_closed_to(struct member *member, const struct gyre_call *call)
{
	if (likely(!member->fenced_legs) || gyre_channel_class_of(member->channel, call) == 0)
		return member->fenced_legs;
	fence_send_waiting(member);
	return 0;
}

int spread_start(struct attempt *attempt, const struct gyre_call *call)
{
	struct member *member = attempt->member;
	uint32_t passed_over = legs_closed_to(member, call);
	struct leg *leg;

	while ((leg = choose_leg(member, passed_over))) {
		int error = gyre_call_start(leg->channel, call,
					    member->spread ? on_result : attempt_on_result, attempt,
					    &attempt->id);

		if (error == -EAGAIN || error == -ENOTCONN) {
			passed_over |= leg_bit(leg);
			continue;
		}
		attempt->leg = leg;
		if (!error && member->spread) {
			attempt->weight = weight_of(member->spread, call);
			leg->bytes += attempt->weight;
		}
		return error;
	}
	return -EAGAIN;
}

int gyre_group_rail_stats(const struct gyre_group *group, gyre_member_id id, uint32_t rail,
			  struct gyre_rail_stats *stats, size_t size)
{
	if (!gyre_reactor_is_current(group->reactor))
		return group_check(group);

	struct member *member = member_find(group, id);

	if (!member || !member->spread || rail >= member->spread->rail_count)
		return fail(-ENOENT,
			    "the group has no member %" PRIu64 " to which gyre_group_add_rails() "
			    "gave a rail %u",
			    id, rail);

	const struct rail_tally *tally = &member->spread->rails[rail];
	struct gyre_rail_stats now = {
		.address = tally->address,
		.calls = tally->calls,
		.bytes = tally->bytes,
	};

	for_each_leg(leg, member) {
		if (leg->own_rail == rail)
			now.channel = leg->channel;
		now.in_use |= leg->rail == rail && leg_serves(leg);
	}
	sized_export(stats, size, &now, sizeof(now));
	return 0;
}
