/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting a call, a listing or a fence: all that can refuse it, and its way to the link. */
#include "rpc/client/start.h"

#include "rpc/client/client_send.h"

#define CALL_FLAGS                                                                                 \
	(GYRE_CALL_FAIL_FAST | GYRE_CALL_ANY_REPLY | GYRE_CALL_CONTEXT | GYRE_CALL_REPEATS)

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

/* For a call that is not plain. */
static ALWAYS_INLINE int check_extras(const struct gyre_channel *channel,
				      const struct gyre_call *call)
{
	if (call->method >= GYRE_METHODS && unlikely(!names_at(call->method - NAME_BASE)))
		return fail(
			-EINVAL,
			"method %u is not below %u, and gyre_method_named() has not given it; a "
			"name has from 1 to %u bytes",
			call->method, GYRE_METHODS, GYRE_NAME_MAX - 1);
	if (unlikely(call->flags & ~CALL_FLAGS))
		return fail(-EINVAL, "the call has an unknown flag");
	if ((call->flags & GYRE_CALL_ANY_REPLY) && unlikely(call->reply_count > 0))
		return fail(-EINVAL, "a call with GYRE_CALL_ANY_REPLY has no memory for its reply");
	if (unlikely(call->flags & GYRE_CALL_REPEATS) && call->method < GYRE_METHODS &&
	    channel->session.exists && !method_set_has(&channel->session.idempotent, call->method))
		return fail(-ENOTSUP, NOT_REPEATABLE);
	if (likely(!(call->flags & GYRE_CALL_CONTEXT)))
		return 0;
	if (!(call->flags & CONTEXT_GIVEN))
		return fail(-EINVAL, "the call has an unknown flag");
	if (gyre_call_is_orphan(call))
		return fail(-ECANCELED, "the call's parent %s",
			    context_class(call->flags) == CONTEXT_ORPHAN
				    ? "had been answered already"
				    : "has been cancelled");
	return 0;
}

static ALWAYS_INLINE int check_up(const struct gyre_channel *channel, uint32_t flags)
{
	if (unlikely(flags & GYRE_CALL_FAIL_FAST) &&
	    channel_public_state(channel) == GYRE_CHANNEL_DOWN)
		return fail(-ENOTCONN, "the channel is down: %s", channel->stats.last_cause);
	return 0;
}

/* A channel is full: either the call may go beyond the depth, or this arranges for on_room. */
static OUT_OF_LINE bool overdraw(struct gyre_channel *channel, const struct gyre_call *what)
{
	unsigned class_id = what ? gyre_channel_class_of(channel, what) : 0;

	/* Only the directory can tell whether a call by name is of a higher class. */
	if (what && what->method >= GYRE_METHODS && !channel->directory.wanted) {
		channel->directory.wanted = true;
		channel_schedule_review(channel);
	}
	channel->calls.headroom++;
	if (call_table_has_spare(&channel->calls, class_id)) {
		channel->calls.headroom--;
		return true;
	}
	channel->wants_room |= 1U << class_id;
	channel->has_waiters = true;
	return false;
}

/* NULL if the channel is full. For a fence or a listing, `what` is NULL. */
static ALWAYS_INLINE struct call *take_call(struct gyre_channel *channel,
					    const struct gyre_call *what, uint64_t timeout_ns)
{
	if (unlikely(--channel->calls.headroom < 0) && !overdraw(channel, what))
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
	return likely(channel->state == CHANNEL_UP) && likely(channel->config.reactor->in_turn) &&
	       likely(call->reply.length <= EAGER_MIN) &&
	       likely(!call_table_first(&channel->calls, CALL_NEEDS_SLOT));
}

static OUT_OF_LINE void note_context(struct call *call, const struct gyre_call *what)
{
	call->parent = what->parent;
	call->trace_id = what->trace_id;
	if (call->parent)
		children_watch(&call->channel->children);
	if (call->trace_id)
		DTRACE_PROBE2(gyre, call_trace, call, call->trace_id);
}

/* Takes over what a plain call does not have. False if the call cannot be sent at once. */
static ALWAYS_INLINE bool note_extras(struct call *call, const struct gyre_call *what,
				      gyre_reader_id reader)
{
	if (what->flags & GYRE_CALL_ANY_REPLY) {
		call->unsized.memory_for = what->memory_for;
		call->unsized.bundle = NULL;
		call->caller.on_result = call->on_result;
		call->caller.arg = call->arg;
		call->on_result = unsized_complete;
		call->arg = call;
	}
	if (what->flags & GYRE_CALL_REPEATS)
		call->history.repeats = true;
	if (what->flags & CONTEXT_GIVEN)
		note_context(call, what);
	if (reader) {
		call->flags |= CALL_READER;
		call->reader = reader;
	}
	if (what->method >= GYRE_METHODS) {
		call->flags |= CALL_NAMED;
		call->name = (uint16_t)what->method;
		call->method = GYRE_METHOD_PING;
		if (!directory_resolve(&call->channel->directory, call))
			return false;
	}
	return !(call->flags & (CONTEXT_GIVEN | CALL_READER));
}

/*
 * The one way of every call. `plain` is a constant: the call has a number, is no reader's, and has
 * no flag but GYRE_CALL_FAIL_FAST.
 */
static ALWAYS_INLINE int start(struct gyre_channel *channel, const struct gyre_call *what,
			       gyre_result_fn fn, void *arg, gyre_call_id *id,
			       gyre_reader_id reader, bool plain)
{
	uint64_t timeout_ns = what->timeout_ns;
	size_t args_len = what->args_len;
	struct vector payload, reply;
	int error = check_channel(channel, &timeout_ns) ?: check_call(what, fn);

	if (likely(!error) && !plain)
		error = check_extras(channel, what);
	if (likely(!error))
		error = check_memory(channel, "a payload", what->payload, what->payload_count,
				     &payload);
	if (likely(!error))
		error = check_memory(channel, "memory for a reply", what->reply, what->reply_count,
				     &reply);
	if (likely(!error))
		error = check_up(channel, what->flags);
	if (unlikely(error))
		return error;

	struct call *call = take_call(channel, what, timeout_ns);

	if (unlikely(!call))
		return -EAGAIN;
	call->on_result = fn;
	call->arg = arg;
	if (id)
		*id = call_id(call);
	channel->stats.calls++;
	call->history = (struct call_history){ 0 };
	call->method = (uint16_t)what->method;
	call->flags = (uint8_t)what->flags;
	call->args_len = (uint32_t)args_len;
	vector_init(&call->payload, payload.iov, payload.length);
	vector_init(&call->reply, reply.iov, reply.length);
	if (args_len > 0)
		move_args(call->args, what->args, args_len);

	bool is_short = plain || note_extras(call, what, reader);

	assume(call->state == CALL_FREE);
	if (unlikely(!is_short || !may_send_at_once(channel, call) ||
		     client_send_request(channel, channel->link, call, WIRE_AT_ONCE,
					 plain ? 0 : call->flags, call->started) != SEND_DONE)) {
		call_queue_to_send(call);
	} else if (unlikely(slots_owe_acks(&channel->slots))) {
		/* The pump does not see this request, and would wait on for a frame to share. */
		channel->slots.acks_urgent = true;
		link_schedule(channel->link);
	}
	return 0;
}

static OUT_OF_LINE int start_any(struct gyre_channel *channel, const struct gyre_call *what,
				 gyre_result_fn fn, void *arg, gyre_call_id *id,
				 gyre_reader_id reader)
{
	return start(channel, what, fn, arg, id, reader, false);
}

int gyre_call_start(struct gyre_channel *channel, const struct gyre_call *what, gyre_result_fn fn,
		    void *arg, gyre_call_id *id)
{
	if (unlikely(what->method >= GYRE_METHODS || what->flags > GYRE_CALL_FAIL_FAST))
		return start_any(channel, what, fn, arg, id, 0);
	return start(channel, what, fn, arg, id, 0, true);
}

int start_reader(struct gyre_channel *channel, const struct gyre_call *what, gyre_result_fn fn,
		 void *arg, gyre_reader_id reader, gyre_call_id *id)
{
	return start_any(channel, what, fn, arg, id, reader);
}

static void on_listed(const struct gyre_result *result, void *arg)
{
	const struct call *call = arg;
	const struct listing *listing = call->channel->directory.latest;

	if (result->error)
		call->caller.on_listed(fail(result->error, "%s", result->cause), NULL, 0,
				       call->caller.arg);
	else
		call->caller.on_listed(0, listing->methods, listing->count, call->caller.arg);
}

int gyre_channel_methods(struct gyre_channel *channel, uint64_t timeout_ns, gyre_methods_fn fn,
			 void *arg)
{
	int error = check_channel(channel, &timeout_ns);

	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "a listing needs a callback");

	struct call *call = take_call(channel, NULL, timeout_ns);

	if (!call)
		return -EAGAIN;
	call->on_result = on_listed;
	call->arg = call;
	call->caller.on_listed = fn;
	call->caller.arg = arg;
	call->history = (struct call_history){ 0 };
	call->flags = CALL_NAMED;
	call->name = NAME_OF_LISTING;
	call->method = GYRE_METHOD_PING;
	call_queue_to_send(call);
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

	struct call *fence = take_call(channel, NULL, timeout_ns);

	if (!fence)
		return -EAGAIN;
	call_move(&channel->calls, fence, CALL_FENCE);
	fence->caller.on_fenced = done;
	fence->caller.arg = arg;
	fence->result.error = 0;
	channel->fences.waiting++;
	channel_schedule_review(channel);
	return 0;
}

uint64_t gyre_channel_now(const struct gyre_channel *channel)
{
	return channel->calls.shared_now ?: clock_now();
}
