/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening and closing a group, and what it keeps for all of its orders. */
#include "group/group.h"

#include <stdlib.h>

#include "env/sized.h"
#include "transport/secure/credentials.h"

#define CALLS_MAX    (1U << 20)
#define HEDGES_SAVED 32U

void gyre_group_opts_init(struct gyre_group_opts *opts, size_t size)
{
	static const struct gyre_group_opts defaults = {
		.calls = 1024,
		.budget_percent = 10,
		.patience_ns = 600 * GYRE_MSEC,
	};

	sized_init(opts, size, &defaults, sizeof(defaults));
}

int group_check(const struct gyre_group *group)
{
	if (unlikely(!gyre_reactor_is_current(group->reactor)))
		return fail(-EPERM, "only the group's reactor may use it");
	return unlikely(group->closing.begun) ? fail(-ESHUTDOWN, "the group is being closed") : 0;
}

/* The calls since the last time are paid in only now, which keeps this off a plain call's path. */
bool budget_spend(struct gyre_group *group, struct budget *budget)
{
	uint64_t earned = (group->calls - budget->calls_seen) * group->opts.budget_percent;

	budget->calls_seen = group->calls;
	budget->cents = MIN(budget->cents + earned, budget->most);
	if (budget->cents < 100)
		return false;
	budget->cents -= 100;
	budget->spent++;
	return true;
}

static struct budget full_budget(const struct gyre_group *group, uint64_t attempts)
{
	uint64_t cents = group->opts.budget_percent ? 100 * attempts : 0;

	return (struct budget){ .cents = cents, .most = cents };
}

void group_review_soon(struct gyre_group *group)
{
	gyre_timer_start(group->review, 0, 0);
}

int group_refuse(struct gyre_group *group, const struct refusal *refusal)
{
	if (group->refusal_count == group->refusal_room) {
		size_t room = MAX(2 * group->refusal_room, 64);
		struct refusal *more = realloc(group->refusals, room * sizeof(*more));

		if (!more)
			return fail(-ENOMEM, "the group is full, and memory has run out");
		group->refusals = more;
		group->refusal_room = room;
	}
	group->refusals[group->refusal_count++] = *refusal;
	group->refused++;
	group_review_soon(group);
	return 0;
}

/* Refusals that the callbacks add wait for the next turn. */
static void report_refusals(struct gyre_group *group)
{
	static const struct gyre_result full = {
		.error = -EAGAIN,
		.outcome = GYRE_NOT_RUN,
		.cause = "the group has as many calls unfinished as its option `calls` allows",
	};
	size_t count = group->refusal_count;

	if (count == 0)
		return;
	group->answerer = 0;
	for (size_t i = 0; i < count; i++) {
		struct refusal refusal = group->refusals[i];

		refusal.fn(&full, refusal.arg);
		if (refusal.released)
			refusal.released(-EAGAIN, refusal.arg);
	}
	group->refusal_count -= count;
	memmove(group->refusals, group->refusals + count,
		group->refusal_count * sizeof(*group->refusals));
}

static void group_free(struct gyre_group *group)
{
	for (uint32_t i = 0; group->orders && i <= group->opts.calls && group->orders[i].timer; i++)
		gyre_timer_destroy(group->orders[i].timer);
	if (group->review)
		gyre_timer_destroy(group->review);
	gyre_credentials_release(group->credentials);
	free(group->refusals);
	free(group->orders);
	free(group->members);
	free(group);
}

static void end(struct gyre_group *group)
{
	gyre_done_fn done = group->closing.done;
	void *arg = group->closing.arg;
	int error = group->closing.error;

	component_remove(group->reactor, &group->component, error);
	group_free(group);
	if (done)
		done(error, arg);
}

static void cut_orders_short(struct gyre_group *group)
{
	for (struct order *order = group->orders; order <= group->orders + group->opts.calls;
	     order++) {
		if (order->state == ORDER_FREE)
			continue;
		if (order->state == ORDER_OPEN || order->quorum.need)
			group->closing.error = -ETIMEDOUT;
		order_stop(order, -ESHUTDOWN);
	}
}

static void review(void *arg)
{
	struct gyre_group *group = arg;

	report_refusals(group);
	if (!group->closing.begun)
		return;

	uint64_t now = gyre_now();

	if (group->orders_in_use > 0 && now < group->closing.deadline) {
		gyre_timer_start(group->review,
				 group->refusal_count ? 0 : group->closing.deadline - now, 0);
		return;
	}
	cut_orders_short(group);
	while (group->member_count > 0)
		member_remove(group->members[0], 0);
	if (group->orders_in_use == 0 && group->open_count == 0 && group->refusal_count == 0)
		end(group);
}

static void begin_closing(struct component *component, uint64_t deadline)
{
	struct gyre_group *group = container_of(component, struct gyre_group, component);

	group->closing.deadline =
		group->closing.begun ? MIN(group->closing.deadline, deadline) : deadline;
	group->closing.begun = true;
	group_review_soon(group);
}

int gyre_group_close(struct gyre_group *group, uint64_t drain_ns, gyre_done_fn done, void *arg)
{
	int error = group_check(group);

	if (error)
		return error == -ESHUTDOWN ? fail(-EALREADY, "the group is being closed already")
					   : error;
	group->closing.done = done;
	group->closing.arg = arg;
	begin_closing(&group->component, gyre_now() + MIN(drain_ns, 2 * GYRE_TIMEOUT_MAX));
	return 0;
}

static int check_opts(const struct gyre_group *group)
{
	const struct gyre_group_opts *opts = &group->opts;
	const struct gyre_channel_opts *channel = &group->channel_opts;
	const struct option_range ranges[] = {
		OPTION_RANGE(opts, calls, 1, CALLS_MAX),
		OPTION_RANGE(opts, budget_percent, 0, 100 * (GYRE_GROUP_FANOUT - 1UL)),
		OPTION_RANGE(opts, patience_ns, 0, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(channel, timeout_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(channel, greeting_len, 0, channel->greeting ? GYRE_GREETING_MAX : 0),
	};

	return sized_check_ranges(ranges, sizeof(ranges) / sizeof(*ranges));
}

static int configure(struct gyre_group *group, const struct gyre_group_opts *given)
{
	struct gyre_channel_opts *channel = &group->channel_opts;

	gyre_group_opts_init(&group->opts, sizeof(group->opts));
	gyre_channel_opts_init(channel, sizeof(*channel));

	int error = sized_import(&group->opts, sizeof(group->opts), given, "gyre_group_opts");

	if (!error)
		error = sized_import(channel, sizeof(*channel), group->opts.channel,
				     "gyre_channel_opts")
				?: check_opts(group);
	if (!error)
		error = credentials_from_opts(channel->key, channel->credentials,
					      &group->credentials)
				?: credentials_check_for_channel(group->credentials);
	if (error)
		return error;
	channel->key = NULL;
	if (channel->greeting)
		channel->greeting =
			memcpy(group->greeting, channel->greeting, channel->greeting_len);
	group->order_limit = group->opts.calls;
	group->retries = full_budget(group, group->opts.calls);
	group->hedges = full_budget(group, HEDGES_SAVED);
	return 0;
}

static int make_orders(struct gyre_group *group)
{
	int error = 0;

	group->orders = calloc(group->opts.calls + 1UL, sizeof(*group->orders));
	if (!group->orders)
		return fail_errno("cannot allocate a group's calls");
	for (uint32_t i = 0; i <= group->opts.calls && !error; i++) {
		struct order *order = &group->orders[i];

		order->group = group;
		for (unsigned a = 0; a < GYRE_GROUP_FANOUT; a++)
			order->attempts[a].order = order;
		SLIST_INSERT_HEAD(&group->free_orders, order, entry);
		error = gyre_timer_create(group->reactor, order_on_timer, order, &order->timer);
	}
	return error;
}

int gyre_group_open(struct gyre_reactor *reactor, const struct gyre_group_opts *opts,
		    struct gyre_group **result)
{
	static const struct component_type type = {
		.stage = DRAIN_GROUPS,
		.drain = begin_closing,
		.group_access = &group_access,
	};
	static atomic_uint opened;
	struct gyre_group *group = calloc(1, sizeof(*group));

	if (!group)
		return fail_errno("cannot allocate a group");
	group->reactor = reactor;

	int error = configure(group, opts);

	if (!error)
		error = gyre_timer_create(reactor, review, group, &group->review);
	if (!error)
		error = make_orders(group);
	if (!error)
		error = component_reserve(reactor, &group->component, &type);
	if (error) {
		group_free(group);
		return error;
	}
	group->number = opened++;
	component_add(reactor, &group->component);
	*result = group;
	return 0;
}

struct gyre_reactor *gyre_group_reactor(const struct gyre_group *group)
{
	return group->reactor;
}

int gyre_group_set_credentials(struct gyre_group *group, struct gyre_credentials *credentials)
{
	int error = group_check(group) ?: credentials_check_for_channel(credentials);

	if (error)
		return error;
	gyre_credentials_hold(credentials);
	gyre_credentials_release(group->credentials);
	group->credentials = credentials;
	for (uint32_t i = 0; i < group->member_count; i++) {
		for_each_leg(leg, group->members[i])
			gyre_channel_set_credentials(leg->channel, credentials);
	}
	return 0;
}
