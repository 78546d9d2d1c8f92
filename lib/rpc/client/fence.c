/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fences. A call can take effect only while it is unfinished or its slot is taken, so a fence needs
 * no message of its own: it watches those two.
 */
#include "rpc/client/channel.h"

int gyre_channel_fence(struct gyre_channel *channel, uint64_t timeout_ns, gyre_done_fn done,
		       void *arg)
{
	int error = call_check_start(channel, timeout_ns);

	if (error)
		return error;
	if (!done)
		return fail(-EINVAL, "a fence needs a callback");

	struct call *fence = call_new(channel, timeout_ns);

	if (!fence)
		return -EAGAIN;
	fence->state = CALL_FENCE;
	fence->on_fenced = done;
	fence->arg = arg;
	fence->result.error = 0;
	channel->fences++;
	channel_defer_chores(channel);
	return 0;
}

/* The order of the oldest call that may still take effect. */
static uint64_t oldest_in_doubt(const struct gyre_channel *channel)
{
	uint64_t oldest = channel->last_order + 1;

	if (channel->session.unsettled)
		return 0;
	for_each_call(call, channel) {
		if (call->state != CALL_FREE && call->state != CALL_FENCE)
			oldest = MIN(oldest, call->order);
	}
	for_each_slot(slot, channel) {
		if (slot->order != 0)
			oldest = MIN(oldest, slot->order);
	}
	return oldest;
}

void fences_review(struct gyre_channel *channel)
{
	uint64_t oldest = oldest_in_doubt(channel);

	for_each_call(fence, channel) {
		if (fence->state != CALL_FENCE || (fence->order >= oldest && !fence->result.error))
			continue;
		channel->fences--;
		call_free(channel, fence);
		fence->on_fenced(fence->order < oldest ? 0 : fence->result.error, fence->arg);
	}
}
