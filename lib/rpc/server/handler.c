/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a handler can do with a request. Each function first looks the handle up, because the struct
 * of a request that has been answered may be another client's by now.
 */
#include "env/clock.h"
#include "rpc/server/server.h"

static const struct gyre_reply empty_reply;

uint32_t gyre_request_method(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request->method->number : GYRE_METHOD_PING;
}

struct gyre_session *gyre_request_session(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request->session : NULL;
}

struct gyre_reactor *gyre_request_reactor(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request->session->reactor : NULL;
}

const void *gyre_request_args(const struct gyre_request *handle, size_t *length)
{
	static const _Alignas(8) uint8_t none[GYRE_ARGS_MAX];
	const struct request *request = handle_find(handle);

	if (length)
		*length = request ? request->args_len : 0;
	return request ? request->args : none;
}

size_t gyre_request_payload_len(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request->payload_len : 0;
}

size_t gyre_request_reply_max(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request->reply_max : 0;
}

const struct iovec *gyre_request_buffer(const struct gyre_request *handle, size_t *count)
{
	static const struct iovec none;
	struct request *request = handle_find(handle);

	if (count)
		*count = request ? request->room.count : 1;
	if (!request)
		return &none;
	if (request->filled < request->room.need.bytes && !request->method->fills_reply)
		room_clear(request);
	request->filled = request->room.need.bytes;
	return request->room.iov;
}

uint64_t gyre_request_time_left(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? time_between(clock_now(), request->deadline) : 0;
}

bool gyre_request_cancelled(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return !request || request->is.cancelled || request->session->state != SESSION_ALIVE;
}

/* `request` is what handle_find() has returned. */
static inline int check_held(const struct request *request)
{
	if (unlikely(!request))
		return fail(-EINVAL, "the request has been answered already");
	return reactor_check(request->session->reactor);
}

/* Like check_held(), for what must also wait for the end of a fetch. */
static inline int check_running(const struct request *request)
{
	int error = check_held(request);

	if (likely(!error) && unlikely(request->state == REQUEST_FETCHING))
		return fail(-EBUSY, "the request's payload is moving; wait for the fetch to end");
	return error;
}

int gyre_request_on_cancel(struct gyre_request *handle, gyre_handler_fn fn, void *arg)
{
	struct request *request = handle_find(handle);
	int error = check_held(request);

	if (error)
		return error;
	if (request->is.cancelled)
		return fail(-ECANCELED, "the request has been cancelled already");
	request->on_cancel = fn;
	request->cancel_arg = arg;
	return 0;
}

int gyre_request_fetch(struct gyre_request *handle, const struct iovec *iov, size_t count,
		       gyre_done_fn done, void *arg)
{
	struct request *request = handle_find(handle);
	int error = check_running(request);

	if (error)
		return error;
	if (!request->method->own_memory || request->is.fetched || !done)
		return fail(-EINVAL, "only a GYRE_METHOD_OWN_MEMORY method can fetch its payload, "
				     "once, and with a callback");
	if (iov_length(iov, count) < request->payload_len)
		return fail(-EMSGSIZE, "the payload has %u bytes, and the memory for it only %zu",
			    request->payload_len, iov_length(iov, count));
	if (request->is.cancelled)
		return fail(-ECANCELED, "the request has been cancelled");

	request->state = REQUEST_FETCHING;
	request->is.fetched = true;
	request->done = done;
	request->done_arg = arg;
	request->vector = vector_of(iov, request->payload_len);
	if (request->payload_len > request->session->terms.eager_bytes) {
		request_begin_transfer(request);
		return 0;
	}
	vector_write(&request->vector, 0, request->room.iov[0].iov_base, request->payload_len);
	request->hold.moved = request->payload_len;
	request_advance_later(request);
	return 0;
}

static OUT_OF_LINE int refuse_reply(struct request *request, size_t args_len, size_t length,
				    size_t room)
{
	request_answered(request, -EMSGSIZE);
	return fail(
		-EMSGSIZE,
		"the reply has %zu bytes of arguments and %zu of payload, and there is room for "
		"%u and %zu",
		args_len, length, GYRE_ARGS_MAX, room);
}

static OUT_OF_LINE int refuse_unfilled_reply(struct request *request, size_t length)
{
	request_answered(request, -ENODATA);
	return fail(-ENODATA,
		    "the reply has a null payload of %zu bytes, and the request's buffer holds %u; "
		    "pass the payload, or write it into gyre_request_buffer()",
		    length, request->filled);
}

static inline bool lacks_args(const struct gyre_reply *reply)
{
	return reply->args_len > 0 && !reply->args;
}

static int refuse_null_args(void)
{
	return fail(-EINVAL, "the reply has a length of arguments, but a null pointer to them");
}

/* Each may lie where the other belongs, so the arguments wait while the payload is copied. */
static OUT_OF_LINE void copy_reply(struct request *request, const struct gyre_reply *reply)
{
	_Alignas(8) uint8_t args[GYRE_ARGS_MAX];
	size_t args_len = reply->args_len;

	copy_bytes(args, reply->args, args_len);
	vector_write(&request->vector, 0, reply->payload, request->vector.length);
	copy_bytes(request->args, args, args_len);
}

static inline void take_status(struct request *request, const struct gyre_reply *reply)
{
	request->status = reply->status;
	request->args_len = (uint16_t)reply->args_len;
}

static inline void take_args(struct request *request, const struct gyre_reply *reply)
{
	if (reply->args_len > 0)
		move_bytes(request->args, reply->args, reply->args_len);
}

static OUT_OF_LINE int reply_any(struct request *request, const struct gyre_reply *reply)
{
	int error = check_running(request);

	if (unlikely(error))
		return error;
	if (unlikely(lacks_args(reply)))
		return refuse_null_args();
	if (unlikely(reply->args_len > GYRE_ARGS_MAX || reply->payload_len > request->reply_max ||
		     reply->payload_len > request->room.need.bytes))
		return refuse_reply(request, reply->args_len, reply->payload_len,
				    MIN(request->reply_max, request->room.need.bytes));
	if (unlikely(!reply->payload && reply->payload_len > request->filled))
		return refuse_unfilled_reply(request, reply->payload_len);
	take_status(request, reply);
	vector_init(&request->vector, request->room.iov, (uint32_t)reply->payload_len);
	if (reply->payload && reply->payload != request->room.iov[0].iov_base)
		copy_reply(request, reply);
	else
		take_args(request, reply);
	request_answered(request, 0);
	return 0;
}

/* The usual reply is a status, and perhaps what the handler has left in the request's buffer. */
int gyre_reply(struct gyre_request *handle, const struct gyre_reply *reply)
{
	struct request *request = handle_find(handle);
	const struct gyre_reply *usual = reply ? reply : &empty_reply;

	if (unlikely(!request ||
		     !reactor_is_owned_by(request->session->reactor, __builtin_thread_pointer()) ||
		     usual->args_len > 0 || usual->payload ||
		     usual->payload_len > request->reply_max ||
		     usual->payload_len > request->filled ||
		     !request_reply_as_usual(request, usual->status, usual->payload_len)))
		return reply_any(request, usual);
	return 0;
}

int gyre_reply_lend(struct gyre_request *handle, const struct gyre_reply *reply,
		    const struct iovec *iov, size_t count, gyre_done_fn released, void *arg)
{
	struct request *request = handle_find(handle);
	int error = check_running(request);
	size_t length = iov_length(iov, count);

	if (error)
		return error;
	if (!reply)
		reply = &empty_reply;
	if (lacks_args(reply))
		return refuse_null_args();
	if (reply->args_len > GYRE_ARGS_MAX || length > request->reply_max)
		return refuse_reply(request, reply->args_len, length, request->reply_max);
	request->vector = vector_of(iov, (uint32_t)length);
	request->done = released;
	request->done_arg = arg;
	take_status(request, reply);
	take_args(request, reply);
	request_answered(request, 0);
	return 0;
}
