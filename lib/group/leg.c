/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A member's legs: opening and closing their channels, and keeping them to one server.
 *
 * Each channel keeps to one server, but two channels whose addresses lead to different servers may
 * each keep to another. So a member has a run of its own, and only legs that are at that run get
 * calls. The first leg sets it. It then follows any such leg to a new run, since that leg's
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

void legs_take_any_run(struct member *member)
{
	for_each_leg(leg, member) {
		if (leg->is_up) {
			take_run(member, leg->run);
			return;
		}
	}
}

/* A leg that has served is at another run only until it notices that its server has restarted. */
static void warn_of_stranger(struct leg *leg)
{
	const struct member *member = leg->member;

	if (!leg->is_up || leg->has_served || leg->is_warned_of)
		return;
	leg->is_warned_of = true;
	log_line(GYRE_LOG_WARNING,
		 "%s: the rails of member %" PRIu64 " lead to different servers, so this one gets "
		 "no calls; check its address",
		 member->spread->rails[leg->rail].address, member->id);
}

bool legs_review(struct member *member)
{
	bool any_serves = false;

	for_each_leg(leg, member) {
		if (leg_serves(leg) && !any_serves)
			member->channel = leg->channel;
		any_serves |= leg_serves(leg);
		leg->has_served |= leg_serves(leg);
	}
	for_each_leg(leg, member) {
		if (any_serves)
			warn_of_stranger(leg);
	}
	return any_serves;
}

/* A leg's channel has its own rail first, and then the others in the member's order. */
static uint32_t rail_in_use(const struct leg *leg)
{
	struct gyre_channel_stats stats;

	gyre_channel_stats(leg->channel, &stats, sizeof(stats));
	return stats.rail == 0 ? leg->own_rail : stats.rail - (stats.rail <= leg->own_rail);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct leg *leg = arg;
	struct member *member = leg->member;
	const struct gyre_channel_opts *opts = &member->group->channel_opts;
	bool leads = member->run ? leg->run == member->run : leg == member->legs;

	leg->is_up = event->state == GYRE_CHANNEL_UP;
	leg->drains = event->error == -ESHUTDOWN;
	if (leg->is_up) {
		if (leg->run != event->incarnation)
			leg->run_seen_at = gyre_now();
		leg->run = event->incarnation;
		leg->rail = rail_in_use(leg);
		if (leads)
			take_run(member, leg->run);
	}
	/* A server that has only one session to give may give it to another leg than the first. */
	if (!member->run && (leads || member->health != HEALTH_CONNECTING))
		legs_take_any_run(member);
	if (legs_review(member))
		member_note_up(member);
	else if (leads)
		member_note_down(member, event);
	member_move_stranded(member);
	if (opts->on_state)
		opts->on_state(channel, event, opts->arg);
}

static void on_room(struct gyre_channel *channel, void *arg)
{
	struct leg *leg = arg;

	if (unlikely(!LIST_EMPTY(&leg->member->fences)))
		fence_send_waiting(leg->member);
	attempt_send_queued(leg->member);
}

int leg_open(struct member *member, const char *addresses, uint32_t own_rail)
{
	struct gyre_channel_opts opts = member->group->channel_opts;
	struct leg *leg = &member->legs[member->leg_count];

	*leg = (struct leg){
		.member = member,
		.index = member->leg_count,
		.own_rail = own_rail,
		.rail = own_rail,
	};
	opts.credentials = member->group->credentials;
	opts.on_state = on_state;
	opts.on_room = on_room;
	opts.arg = leg;
	opts.prefetch_names = true; /* a retry or a hedge must know what a member says of a name */

	int error = gyre_channel_open(member->group->reactor, addresses, &opts, &leg->channel);

	if (error)
		return error;
	member->leg_count++;
	member->channel = member->legs->channel;
	return 0;
}

/* The calls of the legs that are left still ask `channel` about their methods as they end. */
static void on_closed(int error, void *arg)
{
	struct leg *closed = arg;
	struct member *member = closed->member;

	closed->channel = NULL;
	closed->is_up = false;
	member->channel = NULL;
	for_each_leg(leg, member)
		member->channel = member->channel ?: leg->channel;
	if (!member->channel)
		member_end(member);
}

/* The timer may fire again as the last calls end; closing twice changes nothing. */
void legs_close(void *arg)
{
	struct member *member = arg;

	for_each_leg(leg, member) {
		if (leg->channel)
			gyre_channel_close(leg->channel, 0, on_closed, leg);
	}
}
