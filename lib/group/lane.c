/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A member's lanes: opening and closing their channels, and keeping them to one server.
 *
 * Each channel keeps to one server, but two channels whose addresses lead to different servers may
 * each keep to another. So a member has a run of its own, and only lanes that are at that run get
 * calls. The first lane sets it. It then follows any such lane to a new run, since that lane's
 * channel has judged the change to be a restart.
 */
#include "group/group.h"

#include <gyre/stats.h>

#include "env/log.h"

/* Marks the members that are at the run which `member` has just taken. */
static void find_twins(struct gyre_group *group, struct member *member)
{
	member->has_twin = false;
	for (uint32_t i = 0; i < group->member_count; i++) {
		struct member *other = group->members[i];

		if (other == member || other->run != member->run)
			continue;
		member->has_twin = other->has_twin = true;
		log_line(GYRE_LOG_WARNING,
			 "members %" PRIu64 " and %" PRIu64 " of a group are one server, and count "
			 "as one; give a server's rails to gyre_group_add_rails()",
			 other->id, member->id);
	}
}

static void take_run(struct member *member, uint64_t run)
{
	if (member->run == run)
		return;
	member->run = run;
	if (!member->is_removed)
		find_twins(member->group, member);
}

void lanes_take_any_run(struct member *member)
{
	for_each_lane(lane, member) {
		if (lane->is_up) {
			take_run(member, lane->run);
			return;
		}
	}
}

/* A lane that has served is at another run only until it notices that its server has restarted. */
static void warn_of_stranger(struct lane *lane)
{
	const struct member *member = lane->member;

	if (!lane->is_up || lane->has_served || lane->is_warned_of)
		return;
	lane->is_warned_of = true;
	log_line(GYRE_LOG_WARNING,
		 "%s: the rails of member %" PRIu64 " lead to different servers, so this one gets "
		 "no calls; check its address",
		 member->spread->rails[lane->rail].address, member->id);
}

bool lanes_review(struct member *member)
{
	bool any_serves = false;

	for_each_lane(lane, member) {
		if (lane_serves(lane) && !any_serves)
			member->channel = lane->channel;
		any_serves |= lane_serves(lane);
		lane->has_served |= lane_serves(lane);
	}
	for_each_lane(lane, member) {
		if (any_serves)
			warn_of_stranger(lane);
	}
	return any_serves;
}

/* A lane's channel has its own rail first, and then the others in the member's order. */
static uint32_t rail_in_use(const struct lane *lane)
{
	struct gyre_channel_stats stats;

	gyre_channel_stats(lane->channel, &stats, sizeof(stats));
	return stats.rail == 0 ? lane->own_rail : stats.rail - (stats.rail <= lane->own_rail);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct lane *lane = arg;
	struct member *member = lane->member;
	const struct gyre_channel_opts *opts = &member->group->channel_opts;
	bool leads = member->run ? lane->run == member->run : lane == member->lanes;

	lane->is_up = event->state == GYRE_CHANNEL_UP;
	lane->drains = event->error == -ESHUTDOWN;
	if (lane->is_up) {
		lane->run = event->incarnation;
		lane->rail = rail_in_use(lane);
		if (leads)
			take_run(member, lane->run);
	}
	/* A server that has only one session to give may give it to another lane than the first. */
	if (!member->run && (leads || member->health != HEALTH_CONNECTING))
		lanes_take_any_run(member);
	if (lanes_review(member))
		member_note_up(member);
	else if (leads)
		member_note_down(member, event);
	member_move_stranded(member);
	if (opts->on_state)
		opts->on_state(channel, event, opts->arg);
}

static void on_room(struct gyre_channel *channel, void *arg)
{
	struct lane *lane = arg;

	if (unlikely(!LIST_EMPTY(&lane->member->fences)))
		fence_send_waiting(lane->member);
	attempt_send_queued(lane->member);
}

int lane_open(struct member *member, const char *addresses, uint32_t own_rail)
{
	struct gyre_channel_opts opts = member->group->channel_opts;
	struct lane *lane = &member->lanes[member->lane_count];

	*lane = (struct lane){
		.member = member,
		.index = member->lane_count,
		.own_rail = own_rail,
		.rail = own_rail,
	};
	opts.credentials = member->group->credentials;
	opts.on_state = on_state;
	opts.on_room = on_room;
	opts.arg = lane;
	opts.prefetch_names = true; /* a retry or a hedge must know what a member says of a name */

	int error = gyre_channel_open(member->group->reactor, addresses, &opts, &lane->channel);

	if (error)
		return error;
	member->lane_count++;
	member->channel = member->lanes->channel;
	return 0;
}

/* The calls of the lanes that are left still ask `channel` about their methods as they end. */
static void on_closed(int error, void *arg)
{
	struct lane *closed = arg;
	struct member *member = closed->member;

	closed->channel = NULL;
	closed->is_up = false;
	member->channel = NULL;
	for_each_lane(lane, member)
		member->channel = member->channel ?: lane->channel;
	if (!member->channel)
		member_end(member);
}

/* The timer may fire again as the last calls end; closing twice changes nothing. */
void lanes_close(void *arg)
{
	struct member *member = arg;

	for_each_lane(lane, member) {
		if (lane->channel)
			gyre_channel_close(lane->channel, 0, on_closed, lane);
	}
}
