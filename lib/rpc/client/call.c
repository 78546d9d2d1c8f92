/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A call's states. Its result can be settled at any time, but it completes only when its hold is
 * empty: that is how a caller's memory comes back clean.
 */
#include "env/clock.h"
#include "rpc/client/channel.h"

#define ID_INDEX_BITS 12

static_assert(GYRE_DEPTH_MAX <= 1U << ID_INDEX_BITS, "an id has room for any call's index");

gyre_call_id call_id(const struct call *call)
{
	return call->order << ID_INDEX_BITS | (uint64_t)(call - call->channel->calls);
}

static void memory_is_back(struct hold *hold)
{
	struct call *call = container_of(hold, struct call, hold);

	if (call->state == CALL_STRANDED) {
		call_requeue(call);
	} else if (call->state == CALL_ENDING) {
		call_enqueue(call, &call->channel->ended);
		channel_defer_chores(call->channel);
	}
}

/* A call that has never been touched, or NULL. */
OUT_OF_LINE struct call *call_first_use(struct gyre_channel *channel)
{
	if (channel->calls_used == channel->opts.depth)
		return NULL;

	struct call *call = &channel->calls[channel->calls_used++];

	*call = (struct call){ .channel = channel, .hold.released = memory_is_back };
	return call;
}

ALWAYS_INLINE void call_free(struct gyre_channel *channel, struct call *call)
{
	call->state = CALL_FREE;
	call->next_spare = channel->spare;
	channel->spare = call;
	channel->in_flight--;
	if (unlikely(channel->watchful))
		channel_defer_chores(channel);
}

/* Has the request sent again, but not while an earlier link may still touch the call's memory. */
void call_requeue(struct call *call)
{
	struct gyre_channel *channel = call->channel;

	call_dequeue(call);
	if (call->hold.count > 0) {
		call->state = CALL_STRANDED;
		return;
	}
	call->state = CALL_QUEUED;
	call_enqueue(call, call->slot ? &channel->again : &channel->fresh);
	channel_schedule(channel);
}

/* The server has said that it is done with the call's memory. */
void call_revoke(struct call *call)
{
	struct link *link = call->channel->link;

	if (call->is.exposed)
		link->remote->revoke(link, &call->hold);
	call->is.exposed = false;
}

static void begin_ending(struct call *call)
{
	struct gyre_channel *channel = call->channel;

	call_dequeue(call);
	call->state = CALL_ENDING;
	if (call->hold.count == 0) {
		call->deadline = NEVER;
		memory_is_back(&call->hold);
	} else {
		call->deadline = clock_now() + channel->opts.grace_ns;
		reactor_timer_by(channel->reactor, &channel->expiry, call->deadline);
	}
}

/* Settles a call without a reply. */
void call_fail(struct call *call, int error)
{
	call->result = (struct gyre_result){
		.error = error,
		.outcome = call->is.ran || call->is.unanswered ? GYRE_MAY_HAVE_RUN : GYRE_NOT_RUN,
	};
	begin_ending(call);
}

/* The same, for a call that the server has not had its last word on. */
void call_give_up(struct call *call, int error)
{
	struct gyre_channel *channel = call->channel;

	if (call->state == CALL_FENCE) {
		call->result.error = error;
		call->deadline = NEVER;
		channel_defer_chores(channel);
		return;
	}
	if (call->slot) {
		call->slot->cancelled = call->slot->owes_cancel = true;
		channel->cancels_owed++;
		channel_schedule(channel);
	}
	call_fail(call, error);
}

/* The one end of a call. It is free before its callback runs, which can so start the next. */
static inline void complete(struct gyre_channel *channel, struct call *call,
			    const struct gyre_result *result)
{
	call_free(channel, call);
	call->on_result(result, call->arg);
}

/* Keeps a reply's payload past its frame: in the frame's own buffer if that can be had. */
static const void *keep_payload(struct call *call, const void *payload, size_t length)
{
	struct gyre_channel *channel = call->channel;
	struct link *link = channel->link;
	size_t index = (size_t)(call - channel->calls);

	if (length >= BODY_MIN && link->transport->exchange) {
		struct buffer *spare = reactor_get_small(channel->reactor);

		if (spare) {
			call->reply_buffer = link->transport->exchange(link, spare);
			return payload;
		}
	}
	return memcpy(channel->stash + index * channel->reactor->gyre->opts.eager_bytes, payload,
		      length);
}

/* The reply has overtaken the word that the call's memory is back, and must wait for it. */
static OUT_OF_LINE void keep_reply(struct call *call, const struct gyre_result *result)
{
	call->result = *result;
	call->result.args = memcpy(call->args, result->args, result->args_len);
	if (result->payload)
		call->result.payload = keep_payload(call, result->payload, result->payload_len);
	begin_ending(call);
}

/* Puts an eager payload where the caller wants it. */
static ALWAYS_INLINE void read_reply(struct call *call, const struct message *message,
				     struct gyre_result *result)
{
	const struct wire_header *header = message->header;

	*result = (struct gyre_result){
		.outcome = GYRE_RAN,
		.status = header->status,
		.args = message->args,
		.args_len = header->args_len,
		.payload_len = header->payload_len,
	};
	if (!call->is.own_reply)
		result->payload = message->payload;
	else if (message->payload)
		vector_write(&call->reply, 0, message->payload, header->payload_len);
}

/* For a call that is in no queue, and has an empty hold. */
ALWAYS_INLINE void call_complete_at_once(struct gyre_channel *channel, struct call *call,
					 const struct message *message)
{
	struct gyre_result result;

	read_reply(call, message, &result);
	complete(channel, call, &result);
}

void call_take_reply(struct call *call, const struct message *message)
{
	struct gyre_result result;

	read_reply(call, message, &result);
	call_dequeue(call);
	if (likely(call->hold.count == 0))
		complete(call->channel, call, &result);
	else
		keep_reply(call, &result);
}

void calls_complete_ended(struct gyre_channel *channel)
{
	struct call *call;

	/* Bounded, because a callback may start a call and cancel it. */
	for (uint32_t n = channel->in_flight; n > 0 && (call = TAILQ_FIRST(&channel->ended)); n--) {
		struct gyre_result result = call->result;
		struct buffer *buffer = call->reply_buffer;
		_Alignas(8) uint8_t args[GYRE_ARGS_MAX];

		/* The callback's next call may take over this one's struct. */
		if (result.args)
			result.args = memcpy(args, result.args, result.args_len);
		if (call->slot)
			call->slot->call = NULL;
		call->slot = NULL;
		call->reply_buffer = NULL;
		call_dequeue(call);
		channel->counters.errors += result.error != 0;
		complete(channel, call, &result);
		if (buffer)
			reactor_put(channel->reactor, buffer);
	}
}

void calls_fail_fast(struct gyre_channel *channel)
{
	for_each_call(call, channel) {
		if (call->state == CALL_QUEUED && call->is.fail_fast && !call->is.sent)
			call_give_up(call, -ENOTCONN);
	}
}

int gyre_call_cancel(struct gyre_channel *channel, gyre_call_id id)
{
	uint32_t index = (uint32_t)(id & ((1U << ID_INDEX_BITS) - 1));
	int error = reactor_check(channel->reactor);

	if (error)
		return error;

	struct call *call = index < channel->calls_used ? &channel->calls[index] : NULL;

	if (!call || call_id(call) != id || call->state == CALL_FREE || call->state >= CALL_ENDING)
		return fail(-ENOENT, "the call has completed, or is about to");
	call_give_up(call, -ECANCELED);
	return 0;
}

/* Only ending the link makes sure that memory comes back from a peer that does not answer. */
static void grace_is_over(struct call *call)
{
	struct gyre_channel *channel = call->channel;
	uint64_t now = channel->reactor->now;
	uint64_t grace = channel->opts.grace_ns;
	/* Our own stall is not the peer's fault, and a young link is not the one that holds it. */
	bool blameless = now - call->deadline - DEADLINE_LEEWAY_NS > grace ||
			 now - channel->linked_at < grace;

	call->deadline = now + grace;
	if (call->hold.count > 0 && channel->link && !blameless)
		link_fail(channel->link, -ETIMEDOUT,
			  "a call's memory was still in use %lu ms after its end",
			  (unsigned long)(grace / GYRE_MSEC));
}

/* One timer serves all calls. It is only ever moved earlier, so a call that succeeds costs none. */
static void expire(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, expiry);
	uint64_t next = NEVER;

	for_each_call(call, channel) {
		if (call->state == CALL_FREE)
			continue;
		if (time_after(call->deadline, DEADLINE_LEEWAY_NS) <= channel->reactor->now) {
			if (call->state == CALL_ENDING)
				grace_is_over(call);
			else
				call_give_up(call, -ETIMEDOUT);
		}
		next = MIN(next, time_after(call->deadline, DEADLINE_LEEWAY_NS));
	}
	reactor_timer_by(channel->reactor, timer, next);
	if (!TAILQ_EMPTY(&channel->blocked))
		channel_defer_chores(channel);
}

void calls_init(struct gyre_channel *channel)
{
	TAILQ_INIT(&channel->fresh);
	TAILQ_INIT(&channel->again);
	TAILQ_INIT(&channel->windowless);
	TAILQ_INIT(&channel->uploads);
	TAILQ_INIT(&channel->ended);
	timer_init(&channel->expiry, expire);
}
