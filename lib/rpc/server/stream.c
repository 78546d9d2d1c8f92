/* SPDX-License-Identifier: BSD-3-Clause */

/* What the application does with a stream: accepting it, sending, and its end. */
#include <stdlib.h>

#include "env/clock.h"
#include "rpc/server/reply.h"

static const uint8_t stream_moves[STREAM_STATES] = {
	[STREAM_FREE] = STATES(STREAM_OPEN),
	[STREAM_OPEN] = STATES(STREAM_ENDED, STREAM_DROPPED, STREAM_FREE),
	[STREAM_ENDED] = STATES(STREAM_DROPPED, STREAM_FREE),
	[STREAM_DROPPED] = STATES(STREAM_FREE),
};

static struct shard_streams *streams_of(const struct stream *stream)
{
	return &stream->session->shard->streams;
}

static void stream_move(struct stream *stream, enum stream_state to)
{
	stream_room_withdraw(stream);
	STATE_MOVE(stream_state, stream, stream_moves, to);
	stream_review_sending(stream);
}

static struct stream_list *bucket_of(const struct gyre_session *session, uint64_t reader)
{
	uint64_t hash = ((reader ^ session->mark) * 0x9e3779b97f4a7c15U) >> 32;

	return &session->shard->streams
			.buckets[hash * session->shard->server->config.opts.max_streams >> 32];
}

struct stream *stream_find(const struct gyre_session *session, uint64_t reader)
{
	struct stream *stream;

	if (LIST_EMPTY(&session->streams.all))
		return NULL;
	LIST_FOREACH(stream, bucket_of(session, reader), bucket_entry) {
		if (stream->session == session && stream->reader == reader)
			break;
	}
	return stream;
}

/* The application has a stream until it ends that, or is told of its end. */
static void take_handle_back(struct stream *stream)
{
	if (stream->handed_out)
		handle_revoke(stream->handle);
	stream->handed_out = false;
}

static void announce_end(struct stream *stream, int error)
{
	gyre_done_fn on_end = stream->on_end;
	struct gyre_reactor *reactor = stream->session->reactor;

	take_handle_back(stream);
	stream->on_end = NULL;
	if (!on_end)
		return;
	on_end(error, stream->arg);
	reactor->now = clock_now(); /* for the requests that follow in the same frame */
}

void stream_free(struct stream *stream, int error)
{
	struct shard_streams *streams = streams_of(stream);

	stream_move(stream, STREAM_FREE);
	backlog_drop(&stream->backlog);
	stream_room_review(stream->session->shard);
	reactor_undefer(stream->session->reactor, &stream->task);
	LIST_REMOVE(stream, bucket_entry);
	LIST_REMOVE(stream, entry);
	LIST_INSERT_HEAD(&streams->free, stream, entry);
	streams->count--;
	stream->session->streams.count--;
	announce_end(stream, stream->error ?: error);
}

void streams_end(struct gyre_session *session)
{
	while (!LIST_EMPTY(&session->streams.all))
		stream_free(LIST_FIRST(&session->streams.all), -ECONNRESET);
}

void stream_interrupt(struct stream *stream, enum stream_state to, int error)
{
	stream->error = error;
	stream->status = 0;
	stream->text_size = 0;
	stream->end_sent = false;
	stream_move(stream, to);
	reactor_defer(stream->session->reactor, &stream->task);
}

void streams_drain(struct gyre_session *session)
{
	struct stream *stream;

	LIST_FOREACH(stream, &session->streams.all, entry) {
		if (stream->state == STREAM_OPEN)
			stream_interrupt(stream, STREAM_ENDED, -ESHUTDOWN);
	}
}

static void run_callbacks(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, task);

	if (stream->error)
		announce_end(stream, stream->error);
	else if (stream->state == STREAM_OPEN && stream->wants_room)
		stream_room_offer(stream);
}

static struct stream *stream_new(struct gyre_session *session, uint64_t reader)
{
	struct shard_streams *streams = &session->shard->streams;
	struct stream *stream = LIST_FIRST(&streams->free);

	if (stream) {
		LIST_REMOVE(stream, entry);
	} else {
		stream = &streams->all[streams->touched];
		stream->handle = handle_assign(streams->handles, streams->touched++, stream);
	}
	*stream = (struct stream){
		.handle = stream->handle,
		.session = session,
		.reader = reader,
		.backlog = { .store = &streams->store,
			     .session_shared = &session->streams.shared_blocks },
		.handed_out = true,
		.wants_room = true,
		.task.run = run_callbacks,
	};
	stream_move(stream, STREAM_OPEN);
	LIST_INSERT_HEAD(&session->streams.all, stream, entry);
	LIST_INSERT_HEAD(bucket_of(session, reader), stream, bucket_entry);
	streams->count++;
	session->streams.count++;
	reactor_defer(session->reactor, &stream->task);
	return stream;
}

static int check_acceptable(const struct request *request)
{
	uint32_t max_streams = request->shard->server->config.opts.max_streams;

	if (request->history.error)
		return fail(-ECANCELED, "the request has been cancelled");
	if (!(request->traits.wire_flags & WIRE_CONTEXT) || request->context.reader == 0)
		return fail(-EPROTOTYPE, "the caller has not asked for a stream");
	/* A session may have two thirds of what the others have left, so a newcomer finds some. */
	if (request->session->streams.count >= 2 * (max_streams - request->shard->streams.count))
		return fail(-ENOSPC,
			    "the reactor has %u streams, and this session %u of those; raise "
			    "max_streams from %u",
			    request->shard->streams.count, request->session->streams.count,
			    max_streams);
	return 0;
}

int gyre_stream_accept(struct gyre_request *handle, gyre_stream_fn on_room, gyre_done_fn on_end,
		       void *arg, struct gyre_stream **result)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request) ?: reactor_check(request->session->reactor);

	if (error)
		return error;
	error = check_acceptable(request);
	if (error)
		return reply_with_failure(handle, (struct failure){ .error = error });

	struct stream *stream = stream_new(request->session, request->context.reader);

	stream->on_room = on_room;
	stream->on_end = on_end;
	stream->arg = arg;
	stream->method = request->method->number;
	stream->trace_id = request_trace_id(request);
	stream->accepted_at = request->session->reactor->now;
	if (result)
		*result = handle_of(stream->handle);
	if (request->shard->state != SHARD_SERVING)
		stream_interrupt(stream, STREAM_ENDED, -ESHUTDOWN);
	reply_with_stream(handle);
	return 0;
}

/* `stream` is what handle_find() has returned. */
static int check_open(const struct stream *stream)
{
	return stream ? reactor_check(stream->session->reactor)
		      : fail(-EINVAL, "the stream has ended");
}

static int check_message(const struct stream *stream, const struct gyre_reply *message,
			 const struct iovec *iov, size_t length)
{
	const struct gyre_session *session = stream->session;
	size_t max = MIN(session->terms.max_payload,
			 session->shard->server->config.opts.stream_bytes / 2);

	if (unlikely((message->args_len > 0 && !message->args) || (length > 0 && !iov)))
		return fail(-EINVAL, "the message has a length, but a null pointer to its bytes");
	if (unlikely(message->args_len > GYRE_ARGS_MAX || length > max))
		return fail(
			-EMSGSIZE,
			"the message has %zu bytes of arguments and %zu of payload, and the "
			"limits are %u and %zu; split it, or raise max_payload and stream_bytes",
			message->args_len, length, GYRE_ARGS_MAX, max);
	return 0;
}

static int add_message(struct gyre_stream *handle, const struct gyre_reply *message,
		       const struct iovec *iov, size_t length)
{
	struct stream *stream = handle ? handle_find(handle) : NULL;
	int error = check_open(stream) ?: check_message(stream, message, iov, length);
	struct vector payload;

	if (unlikely(error))
		return error;
	if (unlikely(stream->state != STREAM_OPEN ||
		     !stream_room_take(stream, (uint32_t)message->args_len, (uint32_t)length)))
		return -EAGAIN;
	vector_init(&payload, iov, (uint32_t)length);
	backlog_append(&stream->backlog,
		       (struct wire_header){ .type = MSG_ITEM,
					     .args_len = (uint16_t)message->args_len,
					     .status = message->status,
					     .reader = stream->reader },
		       message->args, &payload);
	stream->messages++;
	if (!stream->sending)
		stream_review_sending(stream);
	return 0;
}

static const struct gyre_reply empty_message;

int gyre_stream_send(struct gyre_stream *handle, const struct gyre_reply *message)
{
	message = message ?: &empty_message;

	struct iovec iov = { (void *)message->payload, message->payload_len };

	return add_message(handle, message, iov.iov_base ? &iov : NULL, iov.iov_len);
}

int gyre_stream_sendv(struct gyre_stream *handle, const struct gyre_reply *message,
		      const struct iovec *iov, size_t count)
{
	return add_message(handle, message ?: &empty_message, iov,
			   iov ? iov_length(iov, count) : count);
}

int gyre_stream_end(struct gyre_stream *handle, int32_t status, const char *text)
{
	struct stream *stream = handle ? handle_find(handle) : NULL;
	int error = check_open(stream);

	if (error)
		return error;
	take_handle_back(stream);
	if (stream->state != STREAM_OPEN)
		return 0; /* it has been interrupted, and on_end is about to say so */
	stream->status = status;
	stream->text_size = text ? wire_cut_text(stream->text, text) : 0;
	stream_move(stream, STREAM_ENDED);
	return 0;
}

int streams_init(struct shard *shard)
{
	const struct server_config *config = &shard->server->config;
	struct shard_streams *streams = &shard->streams;
	uint32_t count = config->opts.max_streams;

	stream_room_init(streams);
	if (!config->has_streams)
		return 0;
	streams->all = malloc(count * sizeof(*streams->all));
	streams->buckets = calloc(count, sizeof(*streams->buckets));
	if (!streams->all || !streams->buckets || handles_claim(&streams->handles, count) != 0)
		return fail(-ENOMEM, "cannot allocate %u streams; lower max_streams", count);
	return block_store_init(&streams->store, count, config->opts.stream_bytes);
}

void streams_stop(struct shard *shard)
{
	reactor_undefer(shard->reactor, &shard->streams.serve);
	reactor_timer(shard->reactor, &shard->streams.patience, NEVER);
}

void streams_fini(struct shard_streams *streams)
{
	handles_release(streams->handles);
	free(streams->store.all);
	free(streams->buckets);
	free(streams->all);
}

void streams_verify(const struct shard *shard)
{
	const struct shard_streams *streams = &shard->streams;
	uint32_t count = 0, blocks = 0, shared = 0;

	for (uint32_t i = 0; i < streams->touched; i++) {
		const struct stream *stream = &streams->all[i];
		const struct backlog *backlog = &stream->backlog;

		assert((backlog->blocks == 0) == (backlog->acked == backlog->written));
		assert(backlog->sent - backlog->acked <= backlog->written - backlog->acked);
		assert(!stream->waiting || (stream->state == STREAM_OPEN && backlog->blocks == 0));
		assert(!stream->sending || stream->state != STREAM_FREE);
		count += stream->state != STREAM_FREE;
		blocks += backlog->blocks;
		shared += MAX(backlog->blocks, 1) - 1;
	}
	assert(count == streams->count && blocks == streams->store.in_use);
	assert(shared == streams->store.shared && shared <= streams->store.shared_max);
}
