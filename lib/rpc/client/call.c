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

int call_check_start(struct gyre_channel *channel, uint64_t timeout_ns)
{
	int error = reactor_check(channel->reactor);

	if (unlikely(error))
		return error;
	if (unlikely(atomic_load_explicit(&channel->closing, memory_order_relaxed)))
		return fail(-ESHUTDOWN, "the channel is being closed");
	if (unlikely(timeout_ns > GYRE_TIMEOUT_MAX))
		return fail(-EINVAL, "a timeout may be at most an hour");
	return 0;
}

/* Returns NULL, and arranges for on_room, if the channel is full. */
struct call *call_new(struct gyre_channel *channel, uint64_t timeout_ns)
{
	struct call *call = TAILQ_FIRST(&channel->spare);

	if (likely(call)) {
		TAILQ_REMOVE(&channel->spare, call, entry);
	} else if (channel->calls_used < channel->opts.depth) {
		call = &channel->calls[channel->calls_used++];
		*call = (struct call){ .channel = channel, .hold.released = memory_is_back };
	} else {
		channel->wants_room = true;
		return NULL;
	}
	channel->in_flight++;
	call->order = ++channel->last_order;
	call->started = clock_now();
	call->deadline = call->started + (timeout_ns ? timeout_ns : channel->opts.timeout_ns);
	reactor_timer_by(channel->reactor, &channel->expiry, call->deadline);
	/* An idle link's heartbeat is slow. */
	if (likely(channel->pulse.due != NEVER))
		reactor_timer_by(channel->reactor, &channel->pulse,
				 call->started + channel->opts.heartbeat_ns);
	return call;
}

void call_free(struct call *call)
{
	struct gyre_channel *channel = call->channel;

	call->state = CALL_FREE;
	TAILQ_INSERT_HEAD(&channel->spare, call, entry);
	channel->in_flight--;
	if (unlikely(channel->wants_room || channel->fences > 0 || channel->winding_down ||
		     !TAILQ_EMPTY(&channel->blocked)))
		channel_defer_chores(channel);
}

static int check_call(const struct gyre_channel *channel, const struct gyre_call *call,
		      gyre_result_fn fn)
{
	if (unlikely(call->method >= GYRE_METHODS))
		return fail(-EINVAL, "method %u is not below %u", call->method, GYRE_METHODS);
	if (unlikely(!fn || (call->flags & ~GYRE_CALL_FAIL_FAST) ||
		     (call->args_len && !call->args) || (call->payload_count && !call->payload) ||
		     (call->reply_count && !call->reply)))
		return fail(-EINVAL, "the call has no callback, an unknown flag, or a null pointer "
				     "with a length");
	if (unlikely(call->args_len > GYRE_ARGS_MAX))
		return fail(-EMSGSIZE,
			    "the arguments have %zu bytes, and the limit is %u; send the "
			    "rest as payload",
			    call->args_len, GYRE_ARGS_MAX);
	if (unlikely(channel->state == GYRE_CHANNEL_DOWN) && (call->flags & GYRE_CALL_FAIL_FAST))
		return fail(-ENOTCONN, "the channel is down: %s", channel->counters.last_cause);
	return 0;
}

int gyre_call_start(struct gyre_channel *channel, const struct gyre_call *what, gyre_result_fn fn,
		    void *arg, gyre_call_id *id)
{
	int error = call_check_start(channel, what->timeout_ns);

	if (likely(!error))
		error = check_call(channel, what, fn);
	if (unlikely(error))
		return error;

	size_t payload_len = iov_length(what->payload, what->payload_count);
	size_t reply_len = iov_length(what->reply, what->reply_count);
	uint32_t limit = likely(channel->link) ? channel->terms.max_payload : GYRE_PAYLOAD_MAX;

	if (unlikely(MAX(payload_len, reply_len) > limit))
		return fail(-EMSGSIZE,
			    "a payload of %zu bytes is over the limit of %u; split it, or "
			    "raise the server's max_payload",
			    MAX(payload_len, reply_len), limit);

	struct call *call = call_new(channel, what->timeout_ns);

	if (unlikely(!call))
		return -EAGAIN;
	call->state = CALL_QUEUED;
	call->method = (uint16_t)what->method;
	call->args_len = (uint16_t)what->args_len;
	call->is = (typeof(call->is)){
		.fail_fast = what->flags & GYRE_CALL_FAIL_FAST,
		.own_reply = what->reply_count > 0,
	};
	call->on_result = fn;
	call->arg = arg;
	call->payload = vector_of(what->payload, (uint32_t)payload_len);
	call->reply = vector_of(what->reply, (uint32_t)reply_len);
	call->received = 0;
	copy_bytes(call->args, what->args, what->args_len);
	if (id)
		*id = call_id(call);

	channel->counters.calls++;
	call_enqueue(call, &channel->fresh);
	channel_schedule(channel);
	return 0;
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

static void verify(const struct call *call, struct gyre_result *result, uint32_t checksum)
{
	struct iovec whole = { (void *)result->payload, result->payload_len };
	const struct iovec *iov = call->is.own_reply ? call->reply.iov : &whole;

	if (wire_checksum(result->args, (uint32_t)result->args_len,
			  vector_of(iov, (uint32_t)result->payload_len)) != checksum)
		*result = (struct gyre_result){ .error = -EBADMSG, .outcome = GYRE_MAY_HAVE_RUN };
}

/* The one end of a call. It is free before its callback runs, which can so start the next. */
static inline void complete(struct call *call, struct gyre_result *result, uint32_t checksum)
{
	struct gyre_channel *channel = call->channel;

	if (unlikely(channel->opts.checksum) && result->error == 0)
		verify(call, result, checksum);
	channel->counters.errors += result->error != 0;
	call_free(call);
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

void call_take_reply(struct call *call, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct gyre_result result = {
		.outcome = GYRE_RAN,
		.status = header->status,
		.args = message->args,
		.args_len = header->args_len,
		.payload = call->is.own_reply ? NULL : message->payload,
		.payload_len = header->payload_len,
	};

	if (call->is.own_reply && message->payload)
		vector_write(&call->reply, 0, message->payload, header->payload_len);
	call_dequeue(call);
	if (likely(call->hold.count == 0)) {
		complete(call, &result, header->checksum);
		return;
	}
	result.args = memcpy(call->args, result.args, result.args_len);
	if (result.payload)
		result.payload = keep_payload(call, result.payload, result.payload_len);
	call->result = result;
	call->reply_checksum = header->checksum;
	begin_ending(call);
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
		complete(call, &result, call->reply_checksum);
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
	bool blameless = now - call->deadline > grace || now - channel->linked_at < grace;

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
		if (call->deadline <= channel->reactor->now) {
			if (call->state == CALL_ENDING)
				grace_is_over(call);
			else
				call_give_up(call, -ETIMEDOUT);
		}
		next = MIN(next, call->deadline);
	}
	reactor_timer_by(channel->reactor, timer, next);
	if (!TAILQ_EMPTY(&channel->blocked))
		channel_defer_chores(channel);
}

void calls_init(struct gyre_channel *channel)
{
	TAILQ_INIT(&channel->spare);
	TAILQ_INIT(&channel->fresh);
	TAILQ_INIT(&channel->again);
	TAILQ_INIT(&channel->windowless);
	TAILQ_INIT(&channel->uploads);
	TAILQ_INIT(&channel->ended);
	timer_init(&channel->expiry, expire);
}
