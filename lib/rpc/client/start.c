/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting a call or a fence: all that can refuse it, and its way to the link. */
#include "rpc/client/client_send.h"

/* Replaces a timeout of 0 with the channel's default. */
static ALWAYS_INLINE int check_channel(struct gyre_channel *channel, uint64_t *timeout_ns)
{
	int error = reactor_check(channel->config.reactor);

	if (unlikely(error))
		return error;
	if (unlikely(atomic_load_explicit(&channel->shared.closing, memory_order_relaxed)))
		return fail(-ESHUTDOWN, "the channel is being closed");
	if (likely(*timeout_ns == 0))
		*timeout_ns = channel->config.opts.timeout_ns;
	else if (unlikely(*timeout_ns > GYRE_TIMEOUT_MAX))
		return fail(-EINVAL, "a timeout may be at most an hour");
	return 0;
}

static ALWAYS_INLINE int check_call(const struct gyre_call *call, gyre_result_fn fn)
{
	if (unlikely(call->method >= GYRE_METHODS))
		return fail(-EINVAL, "method %u is not below %u", call->method, GYRE_METHODS);
	if (unlikely(!fn))
		return fail(-EINVAL, "the call has no callback");
	if (call->args_len == 0)
		return 0;
	if (unlikely(!call->args))
		return fail(-EINVAL,
			    "the call has a length of arguments, but a null pointer to them");
	if (unlikely(call->args_len > GYRE_ARGS_MAX))
		return fail(-EMSGSIZE,
			    "the arguments have %zu bytes, and the limit is %u; send the "
			    "rest as payload",
			    call->args_len, GYRE_ARGS_MAX);
	return 0;
}

/* Checks a call's payload, or its memory for the reply, and describes that as a vector. */
static ALWAYS_INLINE int check_memory(const struct gyre_channel *channel, const char *what,
				      const struct iovec *iov, size_t count, struct vector *vector)
{
	vector_init(vector, NULL, 0);
	if (count == 0)
		return 0;
	if (unlikely(!iov))
		return fail(-EINVAL, "%s has a count of segments, but a null pointer to them",
			    what);

	size_t length = iov_length(iov, count);

	if (unlikely(length > channel->payload_max))
		return fail(-EMSGSIZE,
			    "%s of %zu bytes is over the limit of %zu; split it, or raise the "
			    "server's max_payload to %zu",
			    what, length, channel->payload_max, length);
	vector_init(vector, iov, (uint32_t)length);
	return 0;
}

static ALWAYS_INLINE int check_flags(const struct gyre_channel *channel, uint32_t flags)
{
	if (likely(flags == 0))
		return 0;
	if (flags & ~GYRE_CALL_FAIL_FAST)
		return fail(-EINVAL, "the call has an unknown flag");
	if (channel_public_state(channel) == GYRE_CHANNEL_DOWN)
		return fail(-ENOTCONN, "the channel is down: %s", channel->stats.last_cause);
	return 0;
}

/* A channel is full: either the call may go beyond the depth, or this arranges for on_room. */
static OUT_OF_LINE bool overdraw(struct gyre_channel *channel, uint32_t method)
{
	unsigned class_id = method < GYRE_METHODS ? channel_class_of(channel, method) : 0;

	channel->calls.headroom++;
	if (call_table_has_spare(&channel->calls, class_id)) {
		channel->calls.headroom--;
		return true;
	}
	channel->wants_room |= 1U << class_id;
	channel->has_waiters = true;
	return false;
}

/* NULL if the channel is full. A fence's method is GYRE_METHODS. */
static ALWAYS_INLINE struct call *take_call(struct gyre_channel *channel, uint32_t method,
					    uint64_t timeout_ns)
{
	if (unlikely(--channel->calls.headroom < 0) && !overdraw(channel, method))
		return NULL;

	struct call *call = call_table_take(&channel->calls, timeout_ns);

	if (unlikely(channel->heartbeat.idle))
		heartbeat_quicken(&channel->heartbeat, call->started);
	return call;
}

/* Whether a new call may skip the queue and the pump, as far as its size and its channel go. */
static inline bool may_send_at_once(const struct gyre_channel *channel, const struct call *call)
{
	/* A host's next turn may be far off, and the header must say what time is left then. */
	return channel->state == CHANNEL_UP && channel->config.reactor->in_turn &&
	       call->reply.length <= EAGER_MIN && slots_have_free(&channel->slots) &&
	       !call_table_first(&channel->calls, CALL_NEEDS_SLOT);
}

int gyre_call_start(struct gyre_channel *channel, const struct gyre_call *what, gyre_result_fn fn,
		    void *arg, gyre_call_id *id)
{
	uint64_t timeout_ns = what->timeout_ns;
	struct vector payload, reply;
	int error = check_channel(channel, &timeout_ns) ?: check_call(what, fn);

	if (likely(!error))
		error = check_memory(channel, "a payload", what->payload, what->payload_count,
				     &payload);
	if (likely(!error))
		error = check_memory(channel, "memory for a reply", what->reply, what->reply_count,
				     &reply);
	if (likely(!error))
		error = check_flags(channel, what->flags);
	if (unlikely(error))
		return error;

	struct call *call = take_call(channel, what->method, timeout_ns);

	if (unlikely(!call))
		return -EAGAIN;
	if (id)
		*id = call_id(call);
	if (what->args_len > 0)
		move_bytes(call->args, what->args, what->args_len);
	channel->stats.calls++;
	call->on_result = fn;
	call->arg = arg;
	call->history = (struct call_history){ 0 };
	call->method = (uint16_t)what->method;
	call->flags = (uint8_t)what->flags;
	call->args_len = (uint32_t)what->args_len;
	vector_init(&call->payload, payload.iov, payload.length);
	vector_init(&call->reply, reply.iov, reply.length);
	assume(call->state == CALL_FREE);
	if (unlikely(!may_send_at_once(channel, call) ||
		     client_send_request(channel, channel->link, call, WIRE_AT_ONCE,
					 call->started) != SEND_DONE)) {
		call_queue_to_send(call);
	} else if (unlikely(slots_owe_acks(&channel->slots))) {
		/* The pump does not see this request, and would wait on for a frame to share. */
		channel->slots.acks_urgent = true;
		link_schedule(channel->link);
	}
	return 0;
}

int gyre_channel_fence(struct gyre_channel *channel, uint64_t timeout_ns, gyre_done_fn done,
		       void *arg)
{
	int error = check_channel(channel, &timeout_ns);

	if (error)
		return error;
	if (!done)
		return fail(-EINVAL, "a fence needs a callback");

	struct call *fence = take_call(channel, GYRE_METHODS, timeout_ns);

	if (!fence)
		return -EAGAIN;
	call_move(&channel->calls, fence, CALL_FENCE);
	fence->on_fenced = done;
	fence->arg = arg;
	fence->result.error = 0;
	channel->fences.waiting++;
	channel_schedule_review(channel);
	return 0;
}

uint64_t gyre_channel_now(const struct gyre_channel *channel)
{
	return channel->calls.shared_now ?: clock_now();
}
