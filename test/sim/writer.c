/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's end of a stream. It sends in bursts, and waits for room or for a while. */
#include "server.h"

struct writer {
	struct gyre_stream *stream;
	struct record *record;
	struct guest *guest;
	struct gyre_timer *timer;
	bool awaits_room;
	bool over; /* on_end has run */
};

static int send_next(const struct writer *writer)
{
	struct gyre_reply message = message_of(writer->record, writer->record->flow->sent);

	if (one_in(2))
		return submit(gyre_stream_send(writer->stream, &message));

	struct loan *loan = loan_new(message.payload_len);

	iov_fill(loan->iov, message.payload, loan->length);
	message.payload = NULL;

	int error = submit(gyre_stream_sendv(writer->stream, &message, loan->iov, loan->count));

	loan_return(loan);
	return error;
}

/* A stream that the library has ended gives -EINVAL, even before its on_end. */
static void send_burst(void *arg)
{
	struct writer *writer = arg;
	struct flow *flow = writer->record->flow;

	for (uint64_t burst = chance_spread(1, MESSAGES_MAX); flow->sent < flow->total; burst--) {
		if (burst == 0) {
			must(gyre_timer_start(writer->timer, some_time() / 4, 0));
			return;
		}

		int error = send_next(writer);

		trace("stream %u sends message %u: error %d", writer->record->index, flow->sent,
		      error);
		check(error == 0 || error == -EAGAIN || error == -EINVAL, "no stray error",
		      "stream %u: %s", writer->record->index, gyre_last_error());
		writer->awaits_room = error == -EAGAIN;
		if (error)
			return;
		flow->sent++;
	}
	if (!flow->endless)
		flow->finished = submit(gyre_stream_end(writer->stream, (int32_t)flow->total,
							text_of(writer->record, 0))) == 0;
}

static void on_room(struct gyre_stream *stream, void *arg)
{
	struct writer *writer = arg;
	const struct flow *flow = writer->record->flow;
	unsigned sent = flow->sent;

	judge_callback();
	check(stream == writer->stream && writer->awaits_room && !writer->over, "one completion",
	      "stream %u has on_room unasked", writer->record->index);
	writer->awaits_room = false;
	send_burst(writer);
	/* The first on_room knows of no message. */
	check(sent == 0 || flow->sent > sent, "bounded", "stream %u has on_room, but no room",
	      writer->record->index);
}

static bool may_end_with(const struct writer *writer, int error)
{
	const struct flow *flow = writer->record->flow;
	const struct instance *instance = writer->guest->instance;

	switch (error) {
	case 0:
		return flow->finished && flow->whole;
	case -ECANCELED:
		return writer->record->completed && !flow->whole;
	case -ECONNRESET: /* on_close shows that */
		return true;
	case -ESHUTDOWN:
		return !instance->server || instance->leaving[writer->guest->worker];
	case -ENOBUFS:
		return flow->has_paused || !run.plan.gentle;
	default:
		return false;
	}
}

static void on_end(int error, void *arg)
{
	struct writer *writer = arg;
	uint32_t index = writer->record->index;

	trace("stream %u ends: error %d", index, error);
	judge_callback();
	check(!writer->over, "one completion", "stream %u ended twice at the server", index);
	check(may_end_with(writer, error), "streams", "stream %u ended at the server with %d",
	      index, error);
	check(gyre_stream_send(writer->stream, NULL) == -EINVAL, "one completion",
	      "stream %u takes a message after its end", index);
	writer->over = true;
	writer->record->flow->writer_error = error;
	writer->guest->streams--;
	must(gyre_timer_destroy(writer->timer));
}

int writer_start(struct gyre_request *request, struct record *record)
{
	struct writer *writer = sim_alloc(sizeof(*writer));
	struct gyre_reactor *reactor = gyre_request_reactor(request);
	bool cancelled = gyre_request_cancelled(request);

	*writer = (struct writer){ .record = record,
				   .guest = guest_of(request),
				   .awaits_room = true };

	int error = submit(gyre_stream_accept(request, on_room, on_end, writer, &writer->stream));

	check(error ? error == -ENOSPC || (error == -ECANCELED && cancelled) ||
			      (error == -EPROTOTYPE && !record->flow)
		    : record->flow != NULL,
	      "no stray error", "accepting stream %u gave %d", record->index, error);
	if (error)
		return error;
	record->flow->accepted = true;
	writer->guest->streams++;
	must(gyre_timer_create(reactor, send_burst, writer, &writer->timer));
	return 0;
}
