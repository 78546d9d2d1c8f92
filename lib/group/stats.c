/* SPDX-License-Identifier: BSD-3-Clause */

/* What a group shows of itself and of its members. */
#include "group/group.h"

#include <gyre/stats.h>

#include "env/sized.h"
#include "reactor/reactor.h"

static struct gyre_group *group_of(const struct component *component)
{
	return container_of(component, struct gyre_group, component);
}

int gyre_reactor_groups(struct gyre_reactor *reactor,
			void (*fn)(struct gyre_group *group, void *arg), void *arg)
{
	int error = reactor_check(reactor);
	struct component *component;

	if (error)
		return error;
	LIST_FOREACH(component, &reactor->components, entry) {
		if (component->type->group_access)
			fn(group_of(component), arg);
	}
	return 0;
}

static struct gyre_group_stats describe_group(const struct component *component)
{
	const struct gyre_group *group = group_of(component);
	struct gyre_group_stats stats = {
		.number = group->number,
		.members = group->member_count,
		.in_flight = group->orders_in_use,
		.calls = group->calls,
		.retries = group->retries.spent,
		.hedges = group->hedges.spent,
		.refused = group->refused,
		.closing = group->closing.begun,
	};

	for (uint32_t i = 0; i < group->member_count; i++)
		stats.members_up += group->members[i]->health == HEALTH_UP;
	return stats;
}

int gyre_group_stats(const struct gyre_group *group, struct gyre_group_stats *stats, size_t size)
{
	if (!gyre_reactor_is_current(group->reactor))
		return group_check(group);

	struct gyre_group_stats now = describe_group(&group->component);

	sized_export(stats, size, &now, sizeof(now));
	return 0;
}

static struct gyre_member_info describe_member(const struct component *component, uint32_t index)
{
	struct member *member = group_of(component)->members[index];
	bool is_down = member->health >= HEALTH_DOWN;
	const struct attempt *attempt;
	struct gyre_member_info info = {
		.id = member->id,
		.state = is_down                       ? GYRE_CHANNEL_DOWN
			 : member->health == HEALTH_UP ? GYRE_CHANNEL_UP
						       : GYRE_CHANNEL_CONNECTING,
		.address = "",
		.cause = is_down ? member->cause : "",
		.channels = member->leg_count,
	};

	/* The channels' depth bounds this list, whereas the queue may be very long. */
	TAILQ_FOREACH(attempt, &member->sent, entry)
		info.in_flight++;
	info.queued = member->load - info.in_flight;
	for_each_leg(leg, member) {
		struct gyre_channel_stats stats;

		if (!leg->channel || gyre_channel_stats(leg->channel, &stats, sizeof(stats)) != 0)
			continue;
		info.channels_up += leg_serves(leg);
		info.calls += stats.calls;
		if (leg->channel == member->channel) {
			info.address = stats.address;
			info.channel_id = stats.id;
		}
	}
	return info;
}

int gyre_group_members(const struct gyre_group *group,
		       void (*fn)(const struct gyre_member_info *member, void *arg), void *arg)
{
	if (!gyre_reactor_is_current(group->reactor))
		return group_check(group);
	for (uint32_t i = 0; i < group->member_count; i++) {
		struct gyre_member_info info = describe_member(&group->component, i);

		fn(&info, arg);
	}
	return 0;
}

const struct group_access group_access = { .stats = describe_group, .member = describe_member };
