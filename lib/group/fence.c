/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A member's fence, which is a fence on each of its legs.
 *
 * Under load no moment may come at which all of the channels have room. So a fence waits for each
 * that is full, and meanwhile that leg gets only calls of the higher classes.
 */
#include "group/group.h"

#include <stdlib.h>

struct fence {
	struct member *member;
	uint32_t unsent;  /* a bit for each leg that has had no room for it yet */
	uint32_t waiting; /* channels that have it */
	uint64_t deadline;
	struct gyre_timer *timer; /* gives up on `unsent`, and ends a fence that no channel has */
	int error;
	gyre_done_fn done;
	void *arg;
	LIST_ENTRY(fence) entry;
};

static void note_fenced_legs(struct member *member)
{
	const struct fence *fence;

	member->fenced_legs = 0;
	LIST_FOREACH(fence, &member->fences, entry)
		member->fenced_legs |= fence->unsent;
	member->is_direct = !member->spread && !member->fenced_legs;
}

static void end(struct fence *fence)
{
	gyre_done_fn done = fence->done;
	void *arg = fence->arg;
	int error = fence->error;

	LIST_REMOVE(fence, entry);
	note_fenced_legs(fence->member);
	gyre_timer_destroy(fence->timer);
	free(fence);
	done(error, arg);
}

/* -ENOLINK tells more than a timeout does, since it says that waiting longer may not help. */
static void note_error(struct fence *fence, int error)
{
	if (!fence->error || error == -ENOLINK)
		fence->error = error;
}

static void on_leg_fenced(int error, void *arg)
{
	struct fence *fence = arg;

	note_error(fence, error);
	if (--fence->waiting == 0 && !fence->unsent)
		end(fence);
}

static void on_timer(void *arg)
{
	struct fence *fence = arg;

	if (fence->unsent)
		note_error(fence, -ETIMEDOUT);
	fence->unsent = 0;
	note_fenced_legs(fence->member);
	attempt_send_queued(fence->member);
	if (fence->waiting == 0)
		end(fence);
}

static void send_to_legs(struct fence *fence)
{
	uint64_t now = gyre_now();
	uint64_t left = fence->deadline > now ? fence->deadline - now : 1;

	for_each_leg(leg, fence->member) {
		if (!(fence->unsent & leg_bit(leg)))
			continue;

		int error = leg->channel
				    ? gyre_channel_fence(leg->channel, left, on_leg_fenced, fence)
				    : -ESHUTDOWN;

		if (error == -EAGAIN)
			continue;
		fence->unsent &= ~leg_bit(leg);
		fence->waiting += !error;
		note_error(fence, error);
	}
	if (fence->unsent || fence->waiting == 0)
		gyre_timer_start(fence->timer, fence->unsent ? left : 0, 0);
}

void fence_send_waiting(struct member *member)
{
	struct fence *fence;

	LIST_FOREACH(fence, &member->fences, entry)
		send_to_legs(fence);
	note_fenced_legs(member);
}

void fence_end_all(struct member *member)
{
	for (struct fence *fence = LIST_FIRST(&member->fences), *next; fence; fence = next) {
		next = LIST_NEXT(fence, entry);
		note_error(fence, -ESHUTDOWN);
		end(fence);
	}
}

int gyre_group_fence(struct gyre_group *group, gyre_member_id id, uint64_t timeout_ns,
		     gyre_done_fn done, void *arg)
{
	struct member *member;
	int error = member_get(group, id, &member);

	if (error)
		return error;
	if (!done || timeout_ns > GYRE_TIMEOUT_MAX)
		return fail(-EINVAL, "a fence needs a callback, and a timeout of at most an hour");

	struct fence *fence = malloc(sizeof(*fence));

	if (!fence)
		return fail_errno("cannot allocate a fence");
	*fence = (struct fence){
		.member = member,
		.unsent = (1U << member->leg_count) - 1,
		.deadline = gyre_now() + (timeout_ns ?: group->channel_opts.timeout_ns),
		.done = done,
		.arg = arg,
	};
	error = gyre_timer_create(group->reactor, on_timer, fence, &fence->timer);
	if (error) {
		free(fence);
		return error;
	}
	LIST_INSERT_HEAD(&member->fences, fence, entry);
	send_to_legs(fence);
	note_fenced_legs(member);
	return 0;
}
