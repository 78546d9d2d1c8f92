/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting a call: all that can refuse it, and its way to the link. */
#include "env/clock.h"
#include "rpc/client/channel.h"

ALWAYS_INLINE int call_check_start(struct gyre_channel *channel, uint64_t timeout_ns)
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

static inline int malformed(void)
{
	return fail(-EINVAL,
		    "the call has no callback, an unknown flag, or a null pointer with a length");
}

static inline int check_args(const struct gyre_call *call)
{
	if (unlikely(!call->args))
		return malformed();
	if (unlikely(call->args_len > GYRE_ARGS_MAX))
		return fail(-EMSGSIZE,
			    "the arguments have %zu bytes, and the limit is %u; send the "
			    "rest as payload",
			    call->args_len, GYRE_ARGS_MAX);
	return 0;
}

static inline int check_call(const struct gyre_channel *channel, const struct gyre_call *call,
			     gyre_result_fn fn)
{
	if (unlikely(call->method >= GYRE_METHODS))
		return fail(-EINVAL, "method %u is not below %u", call->method, GYRE_METHODS);
	if (unlikely(!fn || (call->flags & ~GYRE_CALL_FAIL_FAST) ||
		     (!call->payload && call->payload_count) ||
		     (!call->reply && call->reply_count)))
		return malformed();

	int error = call->args_len > 0 ? check_args(call) : 0;

	if (unlikely(!error && channel->state == GYRE_CHANNEL_DOWN) &&
	    (call->flags & GYRE_CALL_FAIL_FAST))
		return fail(-ENOTCONN, "the channel is down: %s", channel->counters.last_cause);
	return error;
}

static OUT_OF_LINE int too_long(const struct gyre_channel *channel, const char *what, size_t length)
{
	return fail(-EMSGSIZE,
		    "%s of %zu bytes is over the limit of %zu; split it, or raise the "
		    "server's max_payload",
		    what, length, channel->payload_max);
}

/* The calls that one frame's callbacks start share a reading of the clock, which is costly. */
void calls_share_clock(struct gyre_channel *channel)
{
	channel->shared_now = clock_now();
}

/* If the callbacks took more than the leeway, those deadlines count from their end. */
void calls_unshare_clock(struct gyre_channel *channel)
{
	uint64_t shared = channel->shared_now;
	uint64_t now = clock_now();

	channel->shared_now = 0;
	if (likely(now <= shared + DEADLINE_LEEWAY_NS))
		return;
	for_each_call(call, channel) {
		if (call->started != shared || call->state == CALL_ENDING ||
		    call->deadline == NEVER)
			continue;
		call->started = now;
		call->deadline += now - shared;
	}
}

uint64_t gyre_channel_now(const struct gyre_channel *channel)
{
	return channel->shared_now ?: clock_now();
}

/* Returns NULL, and arranges for on_room, if the channel is full. */
ALWAYS_INLINE struct call *call_new(struct gyre_channel *channel, uint64_t timeout_ns)
{
	struct call *call = likely(channel->spare) ? channel->spare : call_first_use(channel);

	if (unlikely(!call)) {
		channel->wants_room = channel->watchful = true;
		return NULL;
	}
	channel->spare = call->next_spare;
	channel->in_flight++;
	call->order = ++channel->last_order;
	call->started = likely(channel->shared_now) ? channel->shared_now : clock_now();
	call->deadline =
		call->started + (likely(!timeout_ns) ? channel->opts.timeout_ns : timeout_ns);
	reactor_timer_by(channel->reactor, &channel->expiry, call->deadline);
	if (unlikely(channel->resting))
		client_stop_resting(channel, call->started);
	return call;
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

	if (unlikely(payload_len > channel->payload_max))
		return too_long(channel, "a payload", payload_len);
	if (unlikely(reply_len > channel->payload_max))
		return too_long(channel, "memory for a reply", reply_len);

	struct call *call = call_new(channel, what->timeout_ns);

	if (unlikely(!call))
		return -EAGAIN;
	if (id)
		*id = call_id(call);
	copy_bytes(call->args, what->args, what->args_len);
	channel->counters.calls++;
	call->on_result = fn;
	call->arg = arg;
	call->hold.moved = 0;
	call->is = (typeof(call->is)){ .fail_fast = what->flags & GYRE_CALL_FAIL_FAST };
	call->is.own_reply = what->reply_count > 0;
	call->method = (uint16_t)what->method;
	call->args_len = (uint16_t)what->args_len;
	vector_init(&call->payload, what->payload, (uint32_t)payload_len);
	vector_init(&call->reply, what->reply, (uint32_t)reply_len);
	if (unlikely(!call_send_at_once(channel, call)))
		call_send_or_queue(channel, call);
	return 0;
}
