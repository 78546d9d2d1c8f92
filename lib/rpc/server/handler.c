/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a handler can learn of a request. Each function first looks the handle up, because the
 * struct of a request that has been answered may be another client's by now.
 */
#include "env/clock.h"
#include "rpc/children.h"
#include "rpc/server/reply.h"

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

uint64_t gyre_request_trace_id(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request_trace_id(request) : 0;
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

size_t gyre_request_reply_limit(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? request_reply_limit(request) : 0;
}

/* The application may send all of the buffer once it has seen it. */
static inline const struct iovec *show_buffer(struct request *request)
{
	request->filled = request->buffers.need.bytes;
	return request->buffers.iov;
}

static OUT_OF_LINE const struct iovec *clear_and_show_buffer(struct request *request)
{
	const struct gyre_session *session = request->session;

	buffers_clear(&request->buffers, &session->reactor->gyre->pool, session->mark,
		      request->filled);
	return show_buffer(request);
}

const struct iovec *gyre_request_buffer(const struct gyre_request *handle, size_t *count)
{
	static const struct iovec none;
	struct request *request = handle_find(handle);

	if (count)
		*count = request ? request->buffers.count : 1;
	if (!request)
		return &none;
	if (request->buffers.cleared < request->buffers.need.bytes && !request->method->fills_reply)
		return clear_and_show_buffer(request);
	return show_buffer(request);
}

/* Returns how much of the range there is. Only one that passes the payload has the rest cleared. */
static uint32_t find_range(const struct gyre_request *handle, size_t offset, size_t length,
			   struct vector *vector)
{
	const struct request *request = handle_find(handle);

	if (!request)
		return 0;
	length = vector_init_range(vector, request->buffers.iov, request->buffers.need.bytes,
				   offset, length);
	if (length > 0 && offset + length > request->filled)
		gyre_request_buffer(handle, NULL);
	return (uint32_t)length;
}

size_t gyre_request_read(const struct gyre_request *handle, size_t offset, void *to, size_t length)
{
	struct vector vector;
	uint32_t found = find_range(handle, offset, length, &vector);

	vector_read(&vector, (uint32_t)offset, to, found);
	return found;
}

size_t gyre_request_slice(const struct gyre_request *handle, size_t offset, size_t length,
			  struct iovec *iov, size_t max)
{
	struct vector vector;
	uint32_t found = find_range(handle, offset, length, &vector);

	if (found == 0)
		return 0;

	size_t needed = (offset + found - 1) / GYRE_BUFFER_MAX - offset / GYRE_BUFFER_MAX + 1;

	vector_slice(&vector, (uint32_t)offset, &found, iov, (unsigned)MIN(max, needed));
	return needed;
}

int gyre_request_set_context(struct gyre_request *handle, void *context, gyre_fn release)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request);

	if (unlikely(error))
		return error;
	if (unlikely(!release))
		return fail(-EINVAL, "a request's context needs a function that releases it");
	if (unlikely((request->traits.extras & EXTRA_CONTEXT) && request->user.release != release))
		return fail(-EEXIST, "the request has another library's context");
	request->user.context = context;
	request->user.release = release;
	request->traits.extras &= ~EXTRA_CONTEXT;
	request->traits.extras |= context ? EXTRA_CONTEXT : 0;
	return 0;
}

void *gyre_request_context(const struct gyre_request *handle, gyre_fn release)
{
	const struct request *request = handle_find(handle);

	return request && (request->traits.extras & EXTRA_CONTEXT) &&
			       request->user.release == release
		       ? request->user.context
		       : NULL;
}

int gyre_request_set_wanted(struct gyre_request *handle, gyre_wanted_fn is_wanted, void *arg)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request);

	if (error)
		return error;
	request->traits.has_wanted = is_wanted != NULL;
	request->user.is_wanted = is_wanted;
	request->user.wanted_arg = arg;
	return 0;
}

uint64_t gyre_request_time_left(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? time_between(clock_now(), request->deadline) : 0;
}

bool gyre_request_cancelled(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return !request || handle_is_cancelled(handle) ||
	       (request_is_at_home(request) && !session_is_alive(request->session));
}

int gyre_request_on_cancel(struct gyre_request *handle, gyre_handler_fn fn, void *arg)
{
	struct request *request = handle_find(handle);
	int error = request_check_held(request) ?: reactor_check(request->session->reactor);

	if (error)
		return error;
	if (request->history.error)
		return fail(-ECANCELED, "the request has been cancelled already");
	request->on_cancel = fn;
	request->cancel_arg = arg;
	return 0;
}

void gyre_call_set_trace(struct gyre_call *call, uint64_t trace_id)
{
	if (!(call->flags & CONTEXT_GIVEN))
		call->parent = NULL;
	call->flags |= CONTEXT_GIVEN;
	call->trace_id = trace_id;
}

void gyre_call_set_parent(struct gyre_call *call, const struct gyre_request *parent)
{
	const struct request *request = parent ? handle_find(parent) : NULL;
	bool traced = (call->flags & CONTEXT_GIVEN) && call->trace_id != 0;
	uint64_t left = request ? gyre_request_time_left(parent) : 0;

	gyre_call_set_trace(call, traced    ? call->trace_id
				  : request ? request_trace_id(request)
					    : 0);
	call->parent = parent;
	call->timeout_ns = MAX(MIN(left, call->timeout_ns ?: GYRE_TIMEOUT_MAX), 1);
	call->flags = context_with_class(call->flags, request ? request->buffers.need.class_id + 1U
							      : CONTEXT_ORPHAN);
}
