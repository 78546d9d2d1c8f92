/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading typed streams: with callbacks on the reactor, or blocking on another thread. */
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "mailbox.h"

/* What both kinds of reader have. They live long, so they are on the heap. */
struct typed_stream {
	struct typed_call call;
	/* Why a message could not be decoded, which ends the stream; or 0 and NULL. */
	int error;
	char *cause;
};

struct callback_reader {
	struct typed_stream stream;
	struct gyre_channel *channel;
	gyre_reader_id id;
	gyre_proto_end_fn on_end;
};

struct gyre_typed_reader {
	struct typed_stream stream;
	struct mailbox *mailbox;
};

/* Allocates a reader of `size` bytes, which starts with its stream. */
static void *stream_new(struct gyre_channel *channel, size_t size)
{
	struct typed_stream *stream = calloc(1, size);

	if (!stream) {
		gyre_fail(-ENOMEM, "there is no memory for a reader");
		return NULL;
	}
	stream->call.scratch.reactor = gyre_channel_reactor(channel);
	stream->call.scratch.gyre = gyre_reactor_runtime(stream->call.scratch.reactor);
	return stream;
}

static void stream_free(struct typed_stream *stream)
{
	scratch_free(&stream->call.scratch);
	free(stream->cause);
	free(stream);
}

/* The request's payload is no longer needed once the server has been heard from. */
static void forget_request(struct typed_stream *stream)
{
	if (unlikely(stream->call.scratch.blocks)) {
		scratch_free(&stream->call.scratch);
		stream->call.scratch.blocks = NULL;
	}
}

static void note_failure(struct typed_stream *stream, int error)
{
	stream->error = error;
	stream->cause = strdup(gyre_last_error());
}

static struct gyre_result failure_of(const struct typed_stream *stream)
{
	return (struct gyre_result){
		.error = stream->error,
		.outcome = GYRE_RAN,
		.cause = stream->cause ?: "a message could not be decoded",
	};
}

static void take_message(const struct gyre_result *result, void *arg)
{
	struct callback_reader *reader = arg;
	struct typed_stream *stream = &reader->stream;

	if (stream->error)
		return;
	forget_request(stream);

	int error = result_deliver(&stream->call.expectation, result, stream->call.fn,
				   stream->call.arg, true);

	if (error) {
		note_failure(stream, error);
		gyre_reader_cancel(reader->channel, reader->id);
	}
}

static void take_end(const struct gyre_result *raw, void *arg)
{
	struct callback_reader *reader = arg;
	struct gyre_result failure = failure_of(&reader->stream);
	struct gyre_proto_result result;

	result_translate(failure.error ? &failure : raw, &result);
	reader->on_end(&result, reader->stream.call.arg);
	stream_free(&reader->stream);
}

int gyre_proto_open(struct gyre_channel *channel, const struct gyre_proto_method *method,
		    const void *message, const struct gyre_proto_call *call,
		    gyre_proto_any_fn on_message, gyre_proto_end_fn on_end, void *arg,
		    gyre_reader_id *id)
{
	if (!on_message || !on_end)
		return fail(-EINVAL, "a reader needs both of its callbacks");

	struct callback_reader *reader = stream_new(channel, sizeof(*reader));
	struct parcel parcel;
	struct gyre_call raw;

	if (!reader)
		return -ENOMEM;
	reader->channel = channel;
	reader->on_end = on_end;
	reader->stream.call.fn = on_message;
	reader->stream.call.arg = arg;

	int error = call_prepare(&reader->stream.call, &parcel, &raw, method, message, call)
			    ?: gyre_reader_open(channel, &raw, take_message, take_end, reader,
						&reader->id);

	if (error)
		stream_free(&reader->stream);
	else if (id)
		*id = reader->id;
	return error;
}

int gyre_proto_reader(struct gyre_channel *channel, const struct gyre_proto_method *method,
		      const void *message, const struct gyre_proto_call *call,
		      struct gyre_typed_reader **opened)
{
	struct gyre_typed_reader *reader = stream_new(channel, sizeof(*reader));
	struct parcel parcel;
	struct gyre_call raw;

	if (!reader)
		return -ENOMEM;
	reader->stream.call.scratch.reactor = NULL; /* this thread is not that reactor's */

	int error = call_prepare(&reader->stream.call, &parcel, &raw, method, message, call)
			    ?: mailbox_open(channel, &raw, true, &reader->mailbox);

	if (error)
		stream_free(&reader->stream);
	else
		*opened = reader;
	return error;
}

int gyre_proto_next(struct gyre_typed_reader *reader, const struct gyre_proto_method *method,
		    uint64_t timeout_ns, struct gyre_proto_result *result)
{
	struct typed_stream *stream = &reader->stream;
	const struct expectation *expectation = &stream->call.expectation;
	struct gyre_result raw = failure_of(stream);
	bool is_last;

	if (method != expectation->method)
		return result_fail(fail(-EINVAL, "the reader is for %s, and not for %s",
					expectation->method->name, method->name),
				   GYRE_NOT_RUN, result);
	if (stream->error)
		return result_conclude(method, &raw, result);
	if (!mailbox_next(reader->mailbox, timeout_ns, &raw, &is_last)) {
		result_fail(fail(-EAGAIN, "no message has come yet"), GYRE_MAY_HAVE_RUN, result);
		result->code = GYRE_CODE_DEADLINE_EXCEEDED;
		return -EAGAIN;
	}
	forget_request(stream);
	if (is_last) {
		gyre_buffers_free(raw.buffers);
		return result_conclude(method, &raw, result);
	}

	int error = result_take(expectation, &raw, result);

	if (error) {
		note_failure(stream, error);
		mailbox_cancel(reader->mailbox);
		raw = failure_of(stream);
		result_conclude(method, &raw, result);
	}
	return error;
}

void gyre_proto_close(struct gyre_typed_reader *reader)
{
	if (!reader)
		return;
	mailbox_close(reader->mailbox);
	stream_free(&reader->stream);
}
