/* SPDX-License-Identifier: BSD-3-Clause */

/* Packing replies, and the messages of streams. */
#include "server.h"

/*
 * Beyond this many bytes, a server's waiting replies lie on the heap. Else a client that does not
 * take its replies could keep the pool from the others.
 */
#define POOLED_REPLY_BYTES (8U << 20)

/* A reply's payload, until the client has it. */
struct loan {
	struct scratch scratch;
	struct typed_server *server;
	size_t own_bytes;      /* counted in the server's reply_bytes */
	gyre_done_fn released; /* the application's, or NULL */
	void *arg;
};

static void loan_free(const struct loan *loan)
{
	if (loan->own_bytes > 0)
		atomic_fetch_sub(&loan->server->reply_bytes, loan->own_bytes);
	scratch_free(&loan->scratch);
}

static void on_released(int error, void *arg)
{
	struct loan loan = *(struct loan *)arg;

	loan_free(&loan);
	if (loan.released)
		loan.released(error, loan.arg);
}

static void charge(struct loan *loan)
{
	size_t others =
		loan->own_bytes ? atomic_fetch_add(&loan->server->reply_bytes, loan->own_bytes) : 0;

	if (others + loan->own_bytes > POOLED_REPLY_BYTES)
		loan->scratch.gyre = NULL;
}

static bool replies_take_too_much(void *arg)
{
	struct typed_server *server = arg;

	return atomic_load(&server->reply_bytes) > server->opts.reply_bytes;
}

/* Fails the call, with the last error as the cause. */
static int give_up(struct gyre_request *request, int error)
{
	return gyre_reply_error(request,
				error == -EBADMSG || error == -EINVAL
					? GYRE_CODE_INTERNAL
					: GYRE_CODE_RESOURCE_EXHAUSTED,
				"the handler has run, but its reply could not be sent: %s",
				gyre_last_error())
		       ?: error;
}

static int lend(struct gyre_request *request, struct typed_request *typed, struct parcel *parcel,
		const struct gyre_attachment *attachment)
{
	size_t attachment_len = iov_length(attachment->iov, attachment->count);
	size_t length = attachment_len + parcel->long_len,
	       limit = gyre_request_reply_limit(request);
	struct loan draft = {
		.scratch = { .gyre = typed->binding->server->gyre, .reactor = typed->home },
		.server = typed->binding->server,
		.own_bytes = attachment->released ? parcel->long_len : length,
		.released = attachment->released,
		.arg = attachment->arg,
	};

	if (length > limit)
		return give_up(request, fail(-EMSGSIZE, "it has %zu bytes, and the call takes %zu",
					     length, limit));
	charge(&draft);

	struct loan *loan = scratch_take(&draft.scratch, sizeof(*loan));

	if (!loan || parcel_fill(parcel, &draft.scratch, attachment->iov, attachment->count,
				 !attachment->released)) {
		loan_free(&draft);
		return give_up(request, -ENOMEM);
	}
	request_detach(request, typed);
	gyre_request_set_wanted(request, draft.own_bytes ? replies_take_too_much : NULL,
				draft.server);
	*loan = draft;
	return gyre_reply_lend(
		request, &(struct gyre_reply){ .args = parcel->args, .args_len = parcel->args_len },
		parcel->payload, parcel->payload_count, on_released, loan);
}

/* Whether a reply's payload is the start of the request's buffer, or nothing at all. */
static inline bool is_in_place(const struct typed_request *typed, const struct parcel *parcel,
			       const struct gyre_attachment *attachment)
{
	if (parcel->long_len || attachment->released)
		return false;
	return attachment->count == 0 || (attachment->iov == typed->attachment &&
					  attachment->count <= typed->attachment_count);
}

int gyre_proto_reply(struct gyre_request *request, const void *message,
		     const struct gyre_attachment *attachment)
{
	static const struct gyre_attachment none;
	struct parcel parcel;
	/* From here on nothing else can answer, which would free the context and the request's
	 * message. */
	int error = gyre_request_claim(&request);

	if (unlikely(error))
		return error;

	struct typed_request *typed = request_find(request);

	if (unlikely(!typed))
		return give_up(request, fail(-EINVAL, "the request is not a typed one"));
	attachment = attachment ?: &none;
	error = parcel_begin(&parcel, typed->binding->method->output, message);
	if (unlikely(error))
		return give_up(request, error);
	if (!is_in_place(typed, &parcel, attachment))
		return lend(request, typed, &parcel, attachment);

	struct gyre_reply reply = {
		.args = parcel.args,
		.args_len = parcel.args_len,
		.payload_len = iov_length(attachment->iov, attachment->count),
	};

	return gyre_reply(request, &reply);
}

int gyre_proto_send(struct gyre_stream *stream, const struct gyre_proto_method *method,
		    const void *message, const struct iovec *attachment, size_t count)
{
	struct parcel parcel;
	int error = parcel_begin(&parcel, method->output, message);
	struct gyre_reply head = { .args = parcel.args, .args_len = parcel.args_len };

	if (error || !parcel.long_len)
		return error ?: gyre_stream_sendv(stream, &head, attachment, count);

	struct gyre_reactor *reactor = gyre_reactor_current(NULL);
	struct scratch scratch = { .gyre = reactor ? gyre_reactor_runtime(reactor) : NULL,
				   .reactor = reactor };

	error = parcel_fill(&parcel, &scratch, attachment, count, false)
			?: gyre_stream_sendv(stream, &head, parcel.payload, parcel.payload_count);
	scratch_free(&scratch);
	return error;
}
