/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include <stdio.h>
#include <stdlib.h>

struct member *member_find(const struct gyre_group *group, gyre_member_id id)
{
	for (uint32_t i = 0; i < group->member_count; i++) {
		if (group->members[i]->id == id)
			return group->members[i];
	}
	return NULL;
}

/* Whether the attempt's order would be better off elsewhere, and may go there. */
static bool can_move(struct attempt *attempt)
{
	struct order *order = attempt->order;
	struct member *from = attempt->member;
	struct member *to = order->quorum.need ? NULL : choose_member(order, HEALTH_UP);

	if (!to || attempt->stop_reason)
		return false;
	if (attempt->state == ATTEMPT_QUEUED || from->health == HEALTH_CONNECTING)
		return true;
	/* Without a retry to follow, it is better off waiting for the link. */
	order->has_paid = order_may_run_twice(order, from, to) &&
			  (order->has_paid || budget_spend(order->group, &order->group->retries));
	return order->has_paid;
}

/* An attempt that is stopped may come back to the list, so this visits only those there now. */
static void stop_attempts(struct attempt_list *list, bool all)
{
	struct attempt *next = TAILQ_FIRST(list), *attempt;
	size_t count = 0;

	TAILQ_FOREACH(attempt, list, entry)
		count++;
	for (; count > 0 && (attempt = next); count--) {
		next = TAILQ_NEXT(attempt, entry);
		if (all || can_move(attempt))
			attempt_stop(attempt, -ENOTCONN);
	}
}

static void give_up_on(void *arg)
{
	struct member *member = arg;

	member->health = HEALTH_DEAD;
	stop_attempts(&member->queued, true);
	if (!member->drains)
		stop_attempts(&member->sent, true);
}

static void move_what_can(struct member *member)
{
	stop_attempts(&member->queued, false);
	if (!member->drains)
		stop_attempts(&member->sent, false);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct member *member = arg;
	struct gyre_group *group = member->group;

	member->drains = event->error == -ESHUTDOWN;
	if (event->state == GYRE_CHANNEL_UP) {
		member->health = HEALTH_UP;
		gyre_timer_stop(member->patience);
		attempt_send_queued(member);
	} else {
		snprintf(member->cause, sizeof(member->cause), "%s: %s", event->address,
			 event->cause);
		if (member->health < HEALTH_DOWN) {
			member->health = HEALTH_DOWN;
			gyre_timer_start(member->patience, group->opts.patience_ns, 0);
		} else if (member->health == HEALTH_DEAD) {
			give_up_on(member);
		}
		if (member->is_removed)
			move_what_can(member);
	}
	for (uint32_t i = 0; i < group->member_count; i++) {
		if (group->members[i]->health != HEALTH_UP)
			move_what_can(group->members[i]);
	}
	if (group->channel_opts.on_state)
		group->channel_opts.on_state(channel, event, group->channel_opts.arg);
}

static void on_room(struct gyre_channel *channel, void *member)
{
	attempt_send_queued(member);
}

static void member_free(struct member *member)
{
	if (member->patience)
		gyre_timer_destroy(member->patience);
	if (member->leave)
		gyre_timer_destroy(member->leave);
	if (member->resort)
		gyre_timer_destroy(member->resort);
	free(member);
}

static void on_closed(int error, void *arg)
{
	struct member *member = arg;
	struct gyre_group *group = member->group;

	member_free(member);
	if (--group->channel_count == 0 && group->closing.begun)
		group_review_soon(group);
}

/* The timer may fire again as the last calls end; closing twice changes nothing. */
static void close_channel(void *arg)
{
	struct member *member = arg;

	gyre_channel_close(member->channel, 0, on_closed, member);
}

static int open_channel(struct member *member, const char *addresses)
{
	struct gyre_reactor *reactor = member->group->reactor;
	struct gyre_channel_opts opts = member->group->channel_opts;
	int error = gyre_timer_create(reactor, give_up_on, member, &member->patience)
			    ?: gyre_timer_create(reactor, close_channel, member, &member->leave)
 ?: gyre_timer_create(reactor, attempt_resort, member, &member->resort);

	opts.credentials = member->group->credentials;
	opts.on_state = on_state;
	opts.on_room = on_room;
	opts.arg = member;
	opts.prefetch_names = true; /* a retry or a hedge must know what a member says of a name */
	return error ?: gyre_channel_open(reactor, addresses, &opts, &member->channel);
}

int gyre_group_add(struct gyre_group *group, gyre_member_id id, const char *addresses)
{
	int error = group_check(group);

	if (error)
		return error;
	if (id == 0)
		return fail(-EINVAL, "a member's id must not be 0");
	if (member_find(group, id))
		return fail(-EEXIST, "the group has a member %" PRIu64 " already", id);

	struct member **members =
		realloc(group->members, (group->member_count + 1UL) * sizeof(*members));
	struct member *member = members ? malloc(sizeof(*member)) : NULL;

	group->members = members ?: group->members;
	if (!member)
		return fail_errno("cannot allocate a group's member");
	*member = (struct member){
		.group = group,
		.id = id,
		.health = HEALTH_CONNECTING,
		.queued = TAILQ_HEAD_INITIALIZER(member->queued),
		.sent = TAILQ_HEAD_INITIALIZER(member->sent),
	};
	error = open_channel(member, addresses);
	if (error) {
		member_free(member);
		return error;
	}
	group->members[group->member_count++] = member;
	group->channel_count++;
	return 0;
}

void member_close_soon(struct member *member)
{
	gyre_timer_start(member->leave, 0, 0);
}

/* Its channel stays open while it has calls, so that the group still hears if it goes down. */
void member_remove(struct member *member, uint64_t drain_ns)
{
	struct gyre_group *group = member->group;
	struct member **place = group->members;

	while (*place != member)
		place++;
	*place = group->members[--group->member_count];
	member->is_removed = true;
	snprintf(member->cause, sizeof(member->cause), "it has been removed");
	gyre_timer_start(member->leave, member->load ? drain_ns : 0, 0);
	stop_attempts(&member->queued, true);
}

int gyre_group_remove(struct gyre_group *group, gyre_member_id id, uint64_t drain_ns)
{
	int error = group_check(group);
	struct member *member = error ? NULL : member_find(group, id);

	if (!member)
		return error ?: fail(-ENOENT, "the group has no member %" PRIu64, id);
	member_remove(member, drain_ns);
	return 0;
}

struct gyre_channel *gyre_group_channel(const struct gyre_group *group, gyre_member_id id)
{
	struct member *member = member_find(group, id);

	return member ? member->channel : NULL;
}
