/* SPDX-License-Identifier: BSD-3-Clause */

/* Typed calls: on a channel, through a group, and blocking. */
#include "client.h"

#define CALL_FLAGS (GYRE_CALL_FAIL_FAST | GYRE_PROTO_REPLY_FITS)

static inline uint32_t method_value(const struct gyre_proto_method *method)
{
	uint32_t value = __atomic_load_n(method->named, __ATOMIC_ACQUIRE);

	if (unlikely(value == 0)) {
		value = gyre_method_named(method->name);
		__atomic_store_n(method->named, value, __ATOMIC_RELEASE);
	}
	return value;
}

/* A payload may be longer than the `reply` memory by its long message, which lands in scratch. */
static const struct iovec *find_landing(size_t length, size_t *count, void *arg)
{
	struct typed_call *typed = arg;
	struct expectation *expectation = &typed->expectation;
	size_t excess = length - MIN(length, expectation->reply_len);

	*count = typed->reply_count + scratch_segments(excess);
	expectation->landing = typed->reply;
	expectation->refused_len = excess > expectation->max_message ? length : 0;
	if (excess == 0 || expectation->refused_len)
		return excess ? NULL : typed->reply;

	struct iovec *landing = scratch_take(&typed->scratch, *count * sizeof(*landing));

	if (!landing || scratch_spread(&typed->scratch, excess, landing + typed->reply_count))
		return NULL;
	expectation->landing = memcpy(landing, typed->reply, typed->reply_count * sizeof(*landing));
	return landing;
}

static int take_reply_memory(struct typed_call *typed, struct gyre_call *raw,
			     const struct gyre_proto_call *call)
{
	struct iovec *reply = scratch_take(&typed->scratch, call->reply_count * sizeof(*reply));

	if (!reply)
		return -ENOMEM;
	typed->reply = memcpy(reply, call->reply, call->reply_count * sizeof(*reply));
	typed->reply_count = call->reply_count;
	typed->expectation.reply_len = iov_length(reply, call->reply_count);
	typed->expectation.landing = reply;
	if (call->flags & GYRE_PROTO_REPLY_FITS) {
		raw->flags &= ~GYRE_CALL_ANY_REPLY;
		raw->reply = reply;
		raw->reply_count = call->reply_count;
	} else {
		raw->memory_for = find_landing;
	}
	return 0;
}

static int check_call(const struct gyre_proto_call *call, bool is_stream)
{
	static const uint64_t zeros[sizeof(call->reserved) / sizeof(*call->reserved)];

	if ((call->flags & ~CALL_FLAGS) || memcmp(call->reserved, zeros, sizeof(zeros)) != 0)
		return fail(-EINVAL, "the call has an unknown flag, or `reserved` is not zero");
	if ((call->attachment_count && !call->attachment) || (call->reply_count && !call->reply))
		return fail(-EINVAL, "the call has a count of segments, but no array");
	if (call->max_message > GYRE_PAYLOAD_MAX)
		return fail(-EINVAL, "max_message may be at most %u", GYRE_PAYLOAD_MAX);
	if (is_stream && call->reply_count)
		return fail(-EINVAL, "a stream has no `reply` memory");
	return 0;
}

int call_prepare(struct typed_call *typed, struct parcel *parcel, struct gyre_call *raw,
		 const struct gyre_proto_method *method, const void *message,
		 const struct gyre_proto_call *call)
{
	static const struct gyre_proto_call plain;
	bool is_stream = method->flags & GYRE_METHOD_STREAM;
	int error = (call ? check_call(call, is_stream) : 0)
			    ?: parcel_begin(parcel, method->input, message);

	call = call ?: &plain;
	if (!error && (parcel->long_len || call->attachment_count))
		error = parcel_fill(parcel, &typed->scratch, call->attachment,
				    call->attachment_count, false);
	if (unlikely(error))
		return error;
	typed->expectation = (struct expectation){
		.method = method,
		.gyre = typed->scratch.gyre,
		.reactor = typed->scratch.reactor,
		.max_message = call->max_message ?: GYRE_PROTO_MESSAGE_MAX,
	};
	*raw = (struct gyre_call){
		.method = method_value(method),
		.flags =
			(call->flags & GYRE_CALL_FAIL_FAST) | (is_stream ? 0 : GYRE_CALL_ANY_REPLY),
		.timeout_ns = call->timeout_ns,
		.args = parcel->args,
		.args_len = parcel->args_len,
		.payload = parcel->payload,
		.payload_count = parcel->payload_count,
	};
	if (call->trace_id)
		gyre_call_set_trace(raw, call->trace_id);
	if (call->parent)
		gyre_call_set_parent(raw, call->parent);
	return call->reply_count ? take_reply_memory(typed, raw, call) : 0;
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct typed_call *typed = arg;

	result_deliver(&typed->expectation, result, typed->fn, typed->arg, false);
	if (likely(!typed->released))
		scratch_free(&typed->scratch);
}

static void on_released(int error, void *arg)
{
	struct typed_call typed = *(struct typed_call *)arg;

	scratch_free(&typed.scratch);
	typed.released(error, typed.arg);
}

static void ignore_release(int error, void *arg)
{
}

static inline int call_new(struct gyre_reactor *reactor, gyre_proto_any_fn fn, void *arg,
			   struct typed_call **made)
{
	struct scratch scratch = { .gyre = gyre_reactor_runtime(reactor), .reactor = reactor };

	if (unlikely(!fn))
		return fail(-EINVAL, "the call lacks its callback");

	struct typed_call *typed = scratch_take(&scratch, sizeof(*typed));

	if (unlikely(!typed))
		return -ENOMEM;
	typed->scratch = scratch;
	typed->fn = fn;
	typed->released = NULL;
	typed->arg = arg;
	*made = typed;
	return 0;
}

int gyre_proto_start(struct gyre_channel *channel, const struct gyre_proto_method *method,
		     const void *message, const struct gyre_proto_call *call, gyre_proto_any_fn fn,
		     void *arg, gyre_call_id *id)
{
	struct typed_call *typed;
	struct parcel parcel;
	struct gyre_call raw;
	int error = call_new(gyre_channel_reactor(channel), fn, arg, &typed);

	if (unlikely(error))
		return error;
	error = call_prepare(typed, &parcel, &raw, method, message, call)
			?: gyre_call_start(channel, &raw, on_result, typed, id);
	if (unlikely(error))
		scratch_free(&typed->scratch);
	return error;
}

int gyre_proto_group(struct gyre_group *group, const struct gyre_proto_method *method,
		     const void *message, const struct gyre_proto_call *call,
		     const struct gyre_policy *policy, gyre_proto_any_fn fn, void *arg,
		     gyre_call_id *id)
{
	struct gyre_policy quorum;
	struct typed_call *typed;
	struct parcel parcel;
	struct gyre_call raw;
	int error = call_new(gyre_group_reactor(group), fn, arg, &typed);

	if (error)
		return error;
	/* A quorum's stragglers still send from the scratch when the result has come. */
	if (policy && policy->need) {
		if (call && (call->reply_count || (call->attachment_count && !policy->released)))
			error = fail(-EINVAL,
				     "a call to several members has no `reply` memory, and "
				     "an attachment must have `released`");
		typed->released = policy->released ?: ignore_release;
		quorum = *policy;
		quorum.released = on_released;
		policy = &quorum;
	}
	error = error ?: call_prepare(typed, &parcel, &raw, method, message, call)
		      ?: gyre_group_call(group, &raw, policy, on_result, typed, id);
	if (error)
		scratch_free(&typed->scratch);
	return error;
}

/* gyre_call_blocking() gives `memory_for` the call as its argument. */
struct blocking_call {
	struct gyre_call raw;
	struct typed_call typed;
};

static const struct iovec *find_blocking_landing(size_t length, size_t *count, void *raw)
{
	return find_landing(length, count, &((struct blocking_call *)raw)->typed);
}

int gyre_proto_blocking(struct gyre_channel *channel, const struct gyre_proto_method *method,
			const void *message, const struct gyre_proto_call *call,
			struct gyre_proto_result *result)
{
	struct blocking_call blocking = {
		.typed.scratch.gyre = gyre_reactor_runtime(gyre_channel_reactor(channel)),
	};
	char reply_args[GYRE_ARGS_MAX];
	struct gyre_result raw_result;
	struct parcel parcel;
	int error = call_prepare(&blocking.typed, &parcel, &blocking.raw, method, message, call);

	if (error) {
		result_fail(error, GYRE_NOT_RUN, result);
	} else {
		if (blocking.raw.memory_for)
			blocking.raw.memory_for = find_blocking_landing;
		gyre_call_blocking(channel, &blocking.raw, &raw_result, sizeof(raw_result),
				   reply_args);
		error = result_take(&blocking.typed.expectation, &raw_result, result);
	}
	scratch_free(&blocking.typed.scratch);
	return error;
}
