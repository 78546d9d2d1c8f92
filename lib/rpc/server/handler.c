/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a handler can do with a request. Each function first looks the handle up, because the struct
 * of a request that has been answered may be another client's by now.
 */
#include "env/clock.h"
#include "rpc/server/server_send.h"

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

uint64_t gyre_request_time_left(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return request ? time_between(clock_now(), request->deadline) : 0;
}

bool gyre_request_cancelled(const struct gyre_request *handle)
{
	const struct request *request = handle_find(handle);

	return !request || request->history.error || !session_is_alive(request->session);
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

	if (likely(!error) && unlikely(request->state != REQUEST_RUNNING))
		return fail(-EBUSY, "the request's payload is moving; wait for the fetch to end");
	return error;
}

int gyre_request_on_cancel(struct gyre_request *handle, gyre_handler_fn fn, void *arg)
{
	struct request *request = handle_find(handle);
	int error = check_held(request);

	if (error)
		return error;
	if (request->history.error)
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
	if (!request->method->own_memory || request->history.fetched || !done)
		return fail(-EINVAL, "only a GYRE_METHOD_OWN_MEMORY method can fetch its payload, "
				     "once, and with a callback");
	if (iov_length(iov, count) < request->payload_len)
		return fail(-EMSGSIZE, "the payload has %u bytes, and the memory for it only %zu",
			    request->payload_len, iov_length(iov, count));
	if (request->history.error)
		return fail(-ECANCELED, "the request has been cancelled");

	request_move(request, REQUEST_FETCHING);
	request->history.fetched = true;
	request->on_fetched = done;
	request->fetched_arg = arg;
	vector_init(&request->inbound, iov, request->payload_len);
	if (request->payload_len > request->session->terms.eager_bytes) {
		transfer_start(request);
		return 0;
	}
	vector_write(&request->inbound, 0, request->buffers.iov->iov_base, request->payload_len);
	request->transfer.hold.moved = request->payload_len;
	request->transfer.one_sided = false;
	request_advance_later(request);
	return 0;
}

/* Ends the application's hold on a request. `failed` is for the statistics. */
static ALWAYS_INLINE void take_back(struct request *request, bool failed)
{
	handle_revoke(request->handle);
	if (unlikely(failed))
		request->stats->errors++;
	if (request->shard->in_handler != request)
		request_note_latency(request, time_between(request->started, clock_now()));
}

/* Takes a request back without a reply. Its call fails with `error`, unless it was cancelled. */
static OUT_OF_LINE int drop_reply(struct request *request, int error)
{
	take_back(request, true);
	request_fail(request, request->history.error ?: error);
	return error;
}

/* The request may now have to wait for its link, which a short reply does without its buffers. */
static OUT_OF_LINE void reply_later(struct request *request)
{
	if (wire_is_inline(request->reply.payload.length) && request->buffers.need.count > 0)
		admit_shrink(&request->shard->admission, request);
	transfer_start(request);
}

/* Sends `request->reply`: at once if that is short and copied, or else through its transfer. */
static ALWAYS_INLINE int finish_reply(struct request *request, bool lent)
{
	if (unlikely(request->history.error))
		return drop_reply(request, 0);
	take_back(request, request->reply.status != 0);
	shard_review_drain(request->shard);
	assume(request->state == REQUEST_RUNNING);
	request_move(request, REQUEST_REPLYING);

	struct link *link = request->session->link;

	if (unlikely(lent || !request->history.on_link || !link ||
		     !server_send_reply(request, link, WIRE_AT_ONCE)))
		reply_later(request);
	return 0;
}

static OUT_OF_LINE int refuse_size(struct request *request, const struct gyre_reply *reply,
				   size_t length, size_t length_max)
{
	if (reply->args_len > GYRE_ARGS_MAX)
		server_slot_explain(request->slot, reply->args_len, GYRE_ARGS_MAX);
	else
		server_slot_explain(request->slot, length, length_max);
	return drop_reply(request, fail(-EMSGSIZE,
					"the reply has %zu bytes of arguments and %zu of payload, "
					"and the limits are %u and %zu",
					reply->args_len, length, GYRE_ARGS_MAX, length_max));
}

/* Checks what both kinds of reply have in common, and copies the status and the arguments. */
static ALWAYS_INLINE int copy_reply_head(struct request *request, const struct gyre_reply *reply,
					 size_t length)
{
	if (unlikely(reply->args_len > 0 && !reply->args))
		return fail(-EINVAL,
			    "the reply has a length of arguments, but a null pointer to them");
	if (unlikely(reply->args_len > GYRE_ARGS_MAX || length > request->reply_max))
		return refuse_size(request, reply, length, request->reply_max);
	request->reply.status = reply->status;
	request->reply.args_len = (uint32_t)reply->args_len;
	if (reply->args_len > 0)
		move_bytes(request->reply_args, reply->args, reply->args_len);
	return 0;
}

int gyre_reply(struct gyre_request *handle, const struct gyre_reply *reply)
{
	struct request *request = handle_find(handle);
	int error = check_running(request);

	if (unlikely(error))
		return error;
	if (unlikely(!reply))
		reply = &empty_reply;

	size_t length = reply->payload_len;

	error = copy_reply_head(request, reply, length);
	if (unlikely(error))
		return error;
	if (unlikely(length > request->filled && length > request->buffers.need.bytes))
		return refuse_size(request, reply, length, request->buffers.need.bytes);
	if (unlikely(length > request->filled && !reply->payload))
		return drop_reply(request,
				  fail(-ENODATA,
				       "the reply has a null payload of %zu bytes, and the "
				       "request's buffer holds %u; pass the payload, or write it "
				       "into gyre_request_buffer()",
				       length, request->filled));
	vector_init(&request->reply.payload, request->buffers.iov, (uint32_t)length);
	if (reply->payload && reply->payload != request->buffers.iov->iov_base)
		vector_write(&request->reply.payload, 0, reply->payload, (uint32_t)length);
	return finish_reply(request, false);
}

int gyre_reply_lend(struct gyre_request *handle, const struct gyre_reply *reply,
		    const struct iovec *iov, size_t count, gyre_done_fn released, void *arg)
{
	struct request *request = handle_find(handle);
	size_t length = iov_length(iov, count);
	int error = check_running(request);

	if (!error)
		error = copy_reply_head(request, reply ? reply : &empty_reply, length);
	if (error)
		return error;
	vector_init(&request->reply.payload, iov, (uint32_t)length);
	request->reply.on_released = released;
	request->reply.released_arg = arg;
	return finish_reply(request, released != NULL);
}
