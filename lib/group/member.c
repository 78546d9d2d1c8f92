/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include <stdio.h>
#include <stdlib.h>

/* As long as a channel, by default, waits for its server before it takes another. */
#define MISSING_NS (60 * GYRE_SEC)

struct member *member_find(const struct gyre_group *group, gyre_member_id id)
{
	for (uint32_t i = 0; i < group->member_count; i++) {
		if (group->members[i]->id == id)
			return group->members[i];
	}
	return NULL;
}

int member_get(const struct gyre_group *group, gyre_member_id id, struct member **member)
{
	int error = group_check(group);

	*member = error ? NULL : member_find(group, id);
	return *member ? 0 : error ?: fail(-ENOENT, "the group has no member %" PRIu64, id);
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

/* Whether an attempt is on a leg that will bring its reply, as far as anybody knows. */
static bool is_in_good_hands(const struct attempt *attempt)
{
	return attempt->state == ATTEMPT_SENT && (attempt->leg->is_up || attempt->leg->drains);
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
		if (!is_in_good_hands(attempt) && (all || can_move(attempt)))
			attempt_stop(attempt, -ENOTCONN);
	}
}

static void give_up_on(void *arg)
{
	struct member *member = arg;

	member->health = HEALTH_DEAD;
	stop_attempts(&member->queued, true);
	stop_attempts(&member->sent, true);
}

/* The calls on a leg that is down resume on another rail, unless another member can have them. */
static void move_what_can(struct member *member)
{
	bool all_are_up = true;

	for_each_leg(leg, member)
		all_are_up &= leg->is_up;
	if (member->health != HEALTH_UP)
		stop_attempts(&member->queued, false);
	if (!all_are_up)
		stop_attempts(&member->sent, false);
}

void member_move_stranded(struct member *member)
{
	struct gyre_group *group = member->group;

	if (member->is_removed)
		move_what_can(member);
	for (uint32_t i = 0; i < group->member_count; i++)
		move_what_can(group->members[i]);
}

void member_note_up(struct member *member)
{
	member->health = HEALTH_UP;
	gyre_timer_stop(member->patience);
	gyre_timer_stop(member->missing);
	attempt_send_queued(member);
}

void member_note_down(struct member *member, const struct gyre_channel_event *event)
{
	snprintf(member->cause, sizeof(member->cause), "%s: %s", event->address, event->cause);
	if (member->health < HEALTH_DOWN) {
		member->health = HEALTH_DOWN;
		gyre_timer_start(member->patience, member->group->opts.patience_ns, 0);
		if (member->leg_count > 1)
			gyre_timer_start(member->missing, MISSING_NS, MISSING_NS);
	} else if (member->health == HEALTH_DEAD) {
		give_up_on(member);
	}
}

static void replace_missing_run(void *arg)
{
	struct member *member = arg;

	legs_take_any_run(member);
	if (!legs_review(member))
		return;
	member_note_up(member);
	member_move_stranded(member);
}

static void member_free(struct member *member)
{
	struct gyre_timer *timers[] = { member->patience, member->missing, member->leave,
					member->resort };

	for (size_t i = 0; i < sizeof(timers) / sizeof(*timers) && timers[i]; i++)
		gyre_timer_destroy(timers[i]);
	free(member->spread);
	free(member);
}

void member_end(struct member *member)
{
	struct gyre_group *group = member->group;

	fence_end_all(member);
	member_free(member);
	if (--group->open_count == 0 && group->closing.begun)
		group_review_soon(group);
}

static int create_timers(struct member *member)
{
	struct gyre_reactor *reactor = member->group->reactor;
	int error = gyre_timer_create(reactor, give_up_on, member, &member->patience);

	if (!error)
		error = gyre_timer_create(reactor, replace_missing_run, member, &member->missing);
	if (!error)
		error = gyre_timer_create(reactor, legs_close, member, &member->leave);
	return error ?: gyre_timer_create(reactor, attempt_resort, member, &member->resort);
}

static int add(struct gyre_group *group, gyre_member_id id, const char *addresses, bool spreads)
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
	size_t size = sizeof(struct member) + (spreads ? GYRE_RAILS_MAX : 1) * sizeof(struct leg);
	struct member *member = members ? malloc(size) : NULL;

	group->members = members ?: group->members;
	if (!member)
		return fail_errno("cannot allocate a group's member");
	*member = (struct member){
		.group = group,
		.id = id,
		.health = HEALTH_CONNECTING,
		.is_direct = !spreads,
		.queued = TAILQ_HEAD_INITIALIZER(member->queued),
		.sent = TAILQ_HEAD_INITIALIZER(member->sent),
	};
	error = create_timers(member) ?: leg_open(member, addresses, 0);
	if (error) {
		member_free(member);
		return error;
	}
	group->members[group->member_count++] = member;
	group->open_count++;
	error = spreads ? spread_open(member, addresses) : 0;
	if (error) {
		member_remove(member, 0);
		legs_close(member);
	}
	return error;
}

int gyre_group_add(struct gyre_group *group, gyre_member_id id, const char *addresses)
{
	return add(group, id, addresses, false);
}

int gyre_group_add_rails(struct gyre_group *group, gyre_member_id id, const char *addresses)
{
	return add(group, id, addresses, true);
}

void member_close_soon(struct member *member)
{
	gyre_timer_start(member->leave, 0, 0);
}

/* Its channels stay open while it has calls, so that the group still hears if they go down. */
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
	struct member *member;
	int error = member_get(group, id, &member);

	if (!error)
		member_remove(member, drain_ns);
	return error;
}

struct gyre_channel *gyre_group_channel(const struct gyre_group *group, gyre_member_id id)
{
	struct member *member = member_find(group, id);

	return member && !member->spread ? member->channel : NULL;
}
