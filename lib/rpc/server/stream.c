/* SPDX-License-Identifier: BSD-3-Clause */

/* What the application does with a stream: accepting it, sending, waiting for room, and its end. */
#include <stdlib.h>

#include "env/clock.h"
#include "env/log.h"
#include "rpc/server/reply.h"

/* A stream whose reader takes nothing for this long loses its shared blocks, if others wait. */
#define STALL_NS GYRE_SEC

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

static void stop_waiting(struct stream *stream)
{
	if (stream->waiting)
		TAILQ_REMOVE(&streams_of(stream)->waiting, stream, waiting_entry);
	stream->waiting = false;
}

/* The application has a stream only while that is open. */
static void stream_move(struct stream *stream, enum stream_state to)
{
	if (stream->state == STREAM_OPEN) {
		handle_revoke(stream->handle);
		stop_waiting(stream);
	}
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

static void announce_end(struct stream *stream, int error)
{
	gyre_done_fn on_end = stream->on_end;
	struct gyre_reactor *reactor = stream->session->reactor;

	stream->on_end = NULL;
	if (!on_end)
		return;
	on_end(error, stream->arg);
	reactor->now = clock_now(); /* for the requests that follow in the same frame */
}

static void offer_blocks(struct shard *shard)
{
	if (!TAILQ_EMPTY(&shard->streams.waiting))
		reactor_defer(shard->reactor, &shard->streams.serve);
}

void stream_free(struct stream *stream, int error)
{
	struct shard_streams *streams = streams_of(stream);

	stream_move(stream, STREAM_FREE);
	backlog_drop(&stream->backlog);
	offer_blocks(stream->session->shard);
	reactor_undefer(stream->session->reactor, &stream->task);
	LIST_REMOVE(stream, bucket_entry);
	LIST_REMOVE(stream, entry);
	LIST_INSERT_HEAD(&streams->free, stream, entry);
	streams->count--;
	announce_end(stream, stream->error ?: error);
}

void streams_end(struct gyre_session *session)
{
	while (!LIST_EMPTY(&session->streams.all))
		stream_free(LIST_FIRST(&session->streams.all), -ECONNRESET);
}

/* Ends a stream that the application has not ended, or whose reader will not get that end. */
static void interrupt(struct stream *stream, enum stream_state to, int error)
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
			interrupt(stream, STREAM_ENDED, -ESHUTDOWN);
	}
}

static bool fits(const struct stream *stream, uint32_t args_len, uint32_t payload_len)
{
	return backlog_fits(&stream->backlog, args_len, payload_len,
			    !TAILQ_EMPTY(&streams_of(stream)->waiting));
}

static bool has_wanted_room(const struct stream *stream)
{
	return fits(stream, stream->wanted_args, stream->wanted_payload);
}

/* A stream that has a backlog gets room from its own reader. One that has none waits for others. */
static void await_room(struct stream *stream)
{
	struct gyre_reactor *reactor = stream->session->reactor;
	struct shard_streams *streams = streams_of(stream);

	stream->wants_room = true;
	if (stream->backlog.blocks > 0 || stream->waiting)
		return;
	stream->waiting = true;
	TAILQ_INSERT_TAIL(&streams->waiting, stream, waiting_entry);
	reactor_timer_by(reactor, &streams->patience, reactor->now + STALL_NS / 4);
}

static void offer_room(struct stream *stream)
{
	if (!has_wanted_room(stream)) {
		await_room(stream);
		return;
	}
	stop_waiting(stream);
	stream->wants_room = false;
	if (stream->on_room)
		stream->on_room(handle_of(stream->handle), stream->arg);
}

static void run_callbacks(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, task);

	if (stream->error)
		announce_end(stream, stream->error);
	else if (stream->state == STREAM_OPEN && stream->wants_room)
		offer_room(stream);
}

void stream_note_progress(struct stream *stream)
{
	struct gyre_session *session = stream->session;

	stream->progressed_at = session->streams.progressed_at = session->reactor->now;
	if (stream->wants_room)
		reactor_defer(session->reactor, &stream->task);
	offer_blocks(session->shard);
}

/* Tasks keep their order, and each looks again, so the one that has waited longest goes first. */
static void serve_waiting(struct task *task)
{
	struct shard *shard = container_of(task, struct shard, streams.serve);
	struct stream *stream;

	TAILQ_FOREACH(stream, &shard->streams.waiting, waiting_entry) {
		if (has_wanted_room(stream))
			reactor_defer(shard->reactor, &stream->task);
	}
}

/* One that only waits for its turn on a link that works is not to blame. */
static bool is_stalled(const struct stream *stream, uint64_t now)
{
	return time_between(stream->sending ? stream->session->streams.progressed_at
					    : stream->progressed_at,
			    now) > STALL_NS;
}

static void reclaim_blocks(struct timer *timer)
{
	struct shard *shard = container_of(timer, struct shard, streams.patience);
	struct shard_streams *streams = &shard->streams;
	uint64_t now = shard->reactor->now;

	for (struct stream *stream = streams->all; stream < streams->all + streams->touched;
	     stream++) {
		const struct stream *first = TAILQ_FIRST(&streams->waiting);

		if (!first || has_wanted_room(first))
			break;
		if (stream->backlog.blocks <= 1 || !is_stalled(stream, now))
			continue;
		if (log_due(&shard->watch.logged_at, now))
			log_line(GYRE_LOG_NOTICE,
				 "%s: a reader takes nothing, and loses a stream whose memory "
				 "others "
				 "wait for",
				 stream->session->links.peer);
		shard->stats.reclaimed++;
		backlog_drop(&stream->backlog);
		interrupt(stream, STREAM_DROPPED, -ENOBUFS);
	}
	offer_blocks(shard);
	if (!TAILQ_EMPTY(&streams->waiting))
		reactor_timer(shard->reactor, timer, now + STALL_NS / 4);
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
		.wants_room = true,
		.task.run = run_callbacks,
	};
	stream_move(stream, STREAM_OPEN);
	LIST_INSERT_HEAD(&session->streams.all, stream, entry);
	LIST_INSERT_HEAD(bucket_of(session, reader), stream, bucket_entry);
	streams->count++;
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
	if (request->shard->streams.count == max_streams)
		return fail(-ENOSPC, "the reactor has %u streams; raise max_streams", max_streams);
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
	if (result)
		*result = handle_of(stream->handle);
	if (request->shard->state != SHARD_SERVING)
		interrupt(stream, STREAM_ENDED, -ESHUTDOWN);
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
	if (unlikely(!fits(stream, (uint32_t)message->args_len, (uint32_t)length))) {
		stream->wanted_args = (uint32_t)message->args_len;
		stream->wanted_payload = (uint32_t)length;
		await_room(stream);
		return -EAGAIN;
	}
	stop_waiting(stream);
	if (stream->backlog.blocks == 0) {
		stream->progressed_at = clock_now();
		if (TAILQ_EMPTY(&stream->session->streams.sending))
			stream->session->streams.progressed_at = stream->progressed_at;
	}
	vector_init(&payload, iov, (uint32_t)length);
	backlog_append(&stream->backlog,
		       (struct wire_header){ .type = MSG_ITEM,
					     .args_len = (uint16_t)message->args_len,
					     .status = message->status,
					     .reader = stream->reader },
		       message->args, &payload);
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

	TAILQ_INIT(&streams->waiting);
	streams->serve.run = serve_waiting;
	timer_init(&streams->patience, reclaim_blocks);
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
