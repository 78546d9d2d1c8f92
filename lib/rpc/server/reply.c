/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Answering a request, in two steps. The first puts the reply together inside the request, on
 * whichever thread has that. The second, at home, takes the request back and sends the reply.
 *
 * `plain` is a constant. It says that the request is at home, has no extras and is on a shard that
 * serves, as most are.
 */
#include "rpc/server/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "env/clock.h"
#include "rpc/server/server_send.h"

static const struct gyre_reply empty_reply;

/* The memory of gyre_reply_lend(). */
struct loan {
	const struct iovec *iov;
	size_t length;
	gyre_done_fn released;
	void *arg;
};

static OUT_OF_LINE int refuse_size(struct request *request, const struct gyre_reply *reply,
				   size_t length, size_t length_max)
{
	bool args = reply->args_len > GYRE_ARGS_MAX;
	bool needs_room = !args && length <= request_reply_limit(request);

	request->failure =
		failure_of_size(args ? reply->args_len : length, args ? GYRE_ARGS_MAX : length_max);
	return fail(
		-EMSGSIZE,
		"the reply has %zu bytes of arguments and %zu of payload, and the limits are %u "
		"and %zu%s",
		reply->args_len, length, GYRE_ARGS_MAX, length_max,
		!needs_room ? ""
		: (request->traits.extras & EXTRAS_WITH_MEMORY) == EXTRA_HELD
			? "; its buffer is held, so lend the payload, or reserve room for it"
			: "; lend the payload, or reserve room for all of it");
}

static OUT_OF_LINE int refuse_unwritten(struct request *request, size_t length)
{
	request->failure = (struct failure){ .error = -ENODATA };
	return fail(-ENODATA,
		    "the reply has a null payload of %zu bytes, and the request's buffer holds %u; "
		    "pass the payload, or write it into gyre_request_buffer()",
		    length, request->filled);
}

/* Whether the reply's payload goes to the request's room, and not to its buffer. */
static bool uses_room(struct request *request, const struct gyre_reply *reply)
{
	if (request->traits.extras & EXTRA_ROOM)
		return true;
	if (!(request->traits.extras & EXTRA_HELD) || !reply->payload ||
	    reply->payload == request->buffers.iov->iov_base)
		return false;
	room_take_inline(request, BODY_MIN - 1);
	return true;
}

static ALWAYS_INLINE int place_payload(struct request *request, const struct gyre_reply *reply,
				       bool plain)
{
	bool in_room = !plain && uses_room(request, reply);
	const struct buffers *buffers = in_room ? &request->room.buffers : &request->buffers;
	size_t length = reply->payload_len;

	if (unlikely(in_room || length > request->filled)) {
		if (unlikely(length > buffers->need.bytes))
			return refuse_size(request, reply, length, buffers->need.bytes);
		if (unlikely(!in_room && !reply->payload))
			return refuse_unwritten(request, length);
	}
	vector_init(&request->reply.payload, buffers->iov, (uint32_t)length);
	if (reply->payload && reply->payload != buffers->iov->iov_base)
		vector_write(&request->reply.payload, 0, reply->payload, (uint32_t)length);
	return 0;
}

/* The first step. After an error, `request->failure` is what the caller is to be told. */
static ALWAYS_INLINE int compose(struct request *request, const struct gyre_reply *reply,
				 const struct loan *loan, bool plain)
{
	size_t length = loan ? loan->length : reply->payload_len;

	if (unlikely(reply->args_len > GYRE_ARGS_MAX) ||
	    (unlikely(length > request->reply_max) && length > request_reply_limit(request)))
		return refuse_size(request, reply, length, request_reply_limit(request));
	request->reply.status = reply->status;
	request->reply.args_len = (uint32_t)reply->args_len;
	if (reply->args_len > 0)
		move_bytes(request->reply_args, reply->args, reply->args_len);
	if (!loan)
		return place_payload(request, reply, plain);
	vector_init(&request->reply.payload, loan->iov, (uint32_t)length);
	request->reply.on_released = loan->released;
	request->reply.released_arg = loan->arg;
	return 0;
}

void reply_run_hook(const struct request *request, int32_t status, int error)
{
	const struct gyre_server_opts *opts = &request->shard->server->config.opts;

	if (!(request->traits.extras & EXTRA_HOOKED) || !opts->after_handler)
		return;

	struct gyre_answer answer = {
		.session = request->session,
		.method = request->method->number,
		.status = status,
		.error = error,
		.trace_id = request_trace_id(request),
		.took_ns = time_between(request->started, clock_now()),
	};

	opts->after_handler(&answer, opts->arg);
}

/* Ends the application's use of a request. `failed` is for the statistics. */
static ALWAYS_INLINE void take_back(struct request *request, bool failed, bool plain)
{
	if (plain)
		handle_revoke(request->handle);
	else
		handle_renew(request->handle);
	if (unlikely(failed))
		request->stats->errors++;
	if (request->shard->in_handler != request)
		request_note_latency(request, time_between(request->started, clock_now()));
	if (!plain)
		shard_review_drain(request->shard);
}

/* Takes a request back without a reply. Its call fails with `error`, unless it was cancelled. */
static OUT_OF_LINE int drop_reply(struct request *request, int error, bool plain)
{
	take_back(request, true, plain);
	reply_run_hook(request, error ? 0 : request->reply.status, request->history.error ?: error);
	if (error)
		server_slot_explain(request->slot, request->failure.measure,
				    request->failure.limit);
	request_fail(request, request->history.error ?: error);
	return error;
}

/* The request may now have to wait for its link, which a short reply does without its buffers. */
static OUT_OF_LINE void reply_later(struct request *request)
{
	if (request->traits.extras & EXTRAS_WITH_MEMORY)
		request->buffers.scarce = true;
	else if (wire_is_inline(request->reply.payload.length) && request->buffers.need.count > 0)
		admit_shrink(&request->shard->admission, request, request->reply.payload.length);
	transfer_start(request);
}

/* Sends a plain reply whose payload makes a frame's body, unless it would pass others that wait. */
static ALWAYS_INLINE void reply_with_body(struct request *request, struct link *link,
					  size_t args_len, size_t length)
{
	struct gyre_session *session = request->session;
	bool may_open = wire_body_len(length, link->eager_bytes) > 0 &&
			!link->transport->opens_only_in_pump && !server_send_has_backlog(session);

	if (unlikely(!may_open) || unlikely(!server_send_reply(request, link, WIRE_BODY_AT_ONCE,
							       args_len, length, true))) {
		reply_later(request);
		return;
	}
	progress_note_moved(session, TO_CLIENT, length + sizeof(struct wire_header));
	if (request->state != REQUEST_FREE)
		progress_start(session->shard);
}

/*
 * The second step. A reply that is eager and copied goes at once, and any other by a transfer. The
 * two lengths are those in `request->reply`.
 */
static ALWAYS_INLINE int conclude(struct request *request, int error, size_t args_len,
				  size_t length, bool lent, bool plain)
{
	if (unlikely(error || request->history.error))
		return drop_reply(request, error, plain);
	take_back(request, request->reply.status != 0, plain);
	if (!plain)
		reply_run_hook(request, request->reply.status, 0);
	assume(request->state == REQUEST_RUNNING);
	request_move(request, REQUEST_REPLYING);

	struct link *link = request->session->link;
	bool waits = lent || (!plain && (request->traits.extras & EXTRAS_FOR_PUMP));
	bool may_write =
		likely(!waits && request->history.on_link && !request->history.invalidates && link);

	if (may_write &&
	    likely(server_send_reply(request, link, WIRE_AT_ONCE, args_len, length, plain)))
		return 0;
	if (may_write && plain)
		reply_with_body(request, link, args_len, length);
	else
		reply_later(request);
	return 0;
}

static void conclude_claimed(struct job *job)
{
	struct request *request = container_of(job, struct request, travel.job);

	conclude(request, request->failure.error, request->reply.args_len,
		 request->reply.payload.length, request->reply.on_released != NULL, false);
}

/* For a request whose handle has been claimed, and whose `failure` has been set. */
static int conclude_at_home(struct request *request)
{
	int error = request->failure.error;

	request_release_context(request);
	request->travel.job.run = conclude_claimed;
	if (request_is_at_home(request))
		conclude_claimed(&request->travel.job);
	else
		reactor_post(request->session->reactor, &request->travel.job);
	return error;
}

static ALWAYS_INLINE int check_args(const struct gyre_reply *reply)
{
	if (unlikely(reply->args_len > 0 && !reply->args))
		return fail(-EINVAL,
			    "the reply has a length of arguments, but a null pointer to them");
	return 0;
}

/* A busy request is never claimed, since its home would take it for answered meanwhile. */
static inline int claim_running(struct gyre_request *handle)
{
	int error = request_check_running(handle_find(handle));

	return error || likely(handle_claim(handle)) ? error : request_check_held(NULL);
}

int gyre_request_claim(struct gyre_request **handle)
{
	int error = claim_running(*handle);

	if (unlikely(error))
		return error;

	struct request *request = handle_entry_of(*handle)->object;

	if (request_is_at_home(request))
		request->traits.contested = true; /* the plain path expects no claim */
	*handle = handle_as_claimed(*handle);
	return 0;
}

static OUT_OF_LINE int answer_anywhere(struct gyre_request *handle, const struct gyre_reply *reply,
				       const struct loan *loan, uint8_t extras)
{
	int error = check_args(reply) ?: claim_running(handle);

	if (error)
		return error;

	struct request *request = handle_entry_of(handle)->object;

	request->traits.extras |= extras;
	request->failure.error = 0;
	compose(request, reply, loan, false);
	return conclude_at_home(request);
}

static ALWAYS_INLINE int answer(struct gyre_request *handle, const struct gyre_reply *reply,
				const struct loan *loan)
{
	struct request *request = handle_find(handle);

	if (unlikely(!request || !request_is_at_home(request) ||
		     request->state != REQUEST_RUNNING || request->traits.extras ||
		     request->traits.contested || request->shard->state != SHARD_SERVING))
		return answer_anywhere(handle, reply, loan, 0);

	size_t args_len = reply->args_len;
	size_t length = loan ? loan->length : reply->payload_len;

	return check_args(reply)
		       ?: conclude(request, compose(request, reply, loan, true), args_len, length,
				   loan && loan->released, true);
}

/* A write is usually answered with nothing, for which most steps fall away. */
static OUT_OF_LINE int answer_with_nothing(struct gyre_request *handle)
{
	return answer(handle, &empty_reply, NULL);
}

static OUT_OF_LINE int answer_with(struct gyre_request *handle, const struct gyre_reply *reply)
{
	return answer(handle, reply, NULL);
}

int gyre_reply(struct gyre_request *handle, const struct gyre_reply *reply)
{
	return reply ? answer_with(handle, reply) : answer_with_nothing(handle);
}

int gyre_reply_lend(struct gyre_request *handle, const struct gyre_reply *reply,
		    const struct iovec *iov, size_t count, gyre_done_fn released, void *arg)
{
	return answer(handle, reply ?: &empty_reply,
		      &(struct loan){ iov, iov_length(iov, count), released, arg });
}

int gyre_reply_error(struct gyre_request *handle, int32_t status, const char *format, ...)
{
	char whole[GYRE_TEXT_MAX + 1], text[GYRE_TEXT_MAX];
	va_list args;

	va_start(args, format);
	if (!format || vsnprintf(whole, sizeof(whole), format, args) < 0)
		whole[0] = '\0';
	va_end(args);

	struct gyre_reply reply = { status, text, wire_cut_text(text, whole), NULL, 0 };

	return answer_anywhere(handle, &reply, NULL, EXTRA_TEXT);
}

void reply_with_stream(struct gyre_request *handle)
{
	answer_anywhere(handle, &empty_reply, NULL, EXTRA_STREAM);
}

int reply_with_failure(struct gyre_request *handle, struct failure failure)
{
	struct request *request = handle_find(handle);

	if (!handle_claim(handle))
		return request_check_held(NULL);
	request->failure = failure;
	return conclude_at_home(request);
}
