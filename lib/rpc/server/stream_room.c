/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Who gets a shard's shared blocks. A stream that has a backlog gets room from its own reader. One
 * that has none waits in a queue, where it may pass only the streams of sessions that have their
 * share or have stalled. While any waits, streams whose readers have stalled lose the blocks that
 * it needs.
 */
#include "env/clock.h"
#include "env/log.h"
#include "rpc/server/server.h"

#define STALL_NS GYRE_SEC
#define TICK_NS  (STALL_NS / 4)

static struct shard_streams *streams_of(const struct stream *stream)
{
	return &stream->session->shard->streams;
}

static bool must_queue(const struct stream *stream)
{
	return !stream->has_turn &&
	       (streams_of(stream)->starved || !TAILQ_EMPTY(&stream->session->streams.waiting));
}

static enum obstacle obstacle_of(const struct stream *stream, bool contended)
{
	return backlog_obstacle(&stream->backlog, stream->wanted_args, stream->wanted_payload,
				contended);
}

void stream_room_review(struct shard *shard)
{
	if (!TAILQ_EMPTY(&shard->streams.waiting))
		reactor_defer(shard->reactor, &shard->streams.serve);
}

void stream_room_withdraw(struct stream *stream)
{
	struct shard_streams *streams = streams_of(stream);

	if (!stream->waiting)
		return;
	stream->waiting = false;
	TAILQ_REMOVE(&streams->waiting, stream, waiting_entry);
	TAILQ_REMOVE(&stream->session->streams.waiting, stream, session_waiting_entry);
	if (streams->starved == stream)
		streams->starved = NULL;
	stream_room_review(stream->session->shard);
}

/* One that has had its turn, and found the room gone when it came to send, keeps its place. */
static void await_room(struct stream *stream)
{
	struct gyre_reactor *reactor = stream->session->reactor;
	struct shard_streams *streams = streams_of(stream);
	struct stream_queue *own = &stream->session->streams.waiting;

	stream->wants_room = true;
	if (stream->backlog.blocks > 0)
		return;
	if (!stream->waiting && stream->has_turn) {
		TAILQ_INSERT_HEAD(&streams->waiting, stream, waiting_entry);
		TAILQ_INSERT_HEAD(own, stream, session_waiting_entry);
	} else if (!stream->waiting) {
		TAILQ_INSERT_TAIL(&streams->waiting, stream, waiting_entry);
		TAILQ_INSERT_TAIL(own, stream, session_waiting_entry);
	}
	stream->waiting = true;
	stream->has_turn = false;
	reactor_defer(reactor, &streams->serve);
	reactor_timer_by(reactor, &streams->patience, reactor->now + TICK_NS);
	progress_watch(stream->session);
}

bool stream_room_take(struct stream *stream, uint32_t args_len, uint32_t payload_len)
{
	struct session_streams *own = &stream->session->streams;

	if (unlikely(backlog_obstacle(&stream->backlog, args_len, payload_len,
				      must_queue(stream)))) {
		stream->wanted_args = args_len;
		stream->wanted_payload = payload_len;
		await_room(stream);
		return false;
	}
	stream->has_turn = false;
	if (stream->backlog.blocks > 0)
		return true;
	stream_room_withdraw(stream);
	stream->progressed_at = clock_now();
	if (TAILQ_EMPTY(&own->sending))
		own->progressed_at = stream->progressed_at;
	return true;
}

void stream_room_offer(struct stream *stream)
{
	if (obstacle_of(stream, must_queue(stream))) {
		await_room(stream);
		return;
	}
	stream_room_withdraw(stream);
	stream->wants_room = false;
	if (stream->on_room)
		stream->on_room(handle_of(stream->handle), stream->arg);
}

void stream_room_note_progress(struct stream *stream)
{
	struct gyre_session *session = stream->session;

	stream->progressed_at = session->streams.progressed_at = session->reactor->now;
	if (stream->wants_room)
		reactor_defer(session->reactor, &stream->task);
	stream_room_review(session->shard);
}

/* Serves one stream. As that leaves the queue, this task is deferred again for the next. */
static void serve_waiting(struct task *task)
{
	struct shard_streams *streams = container_of(task, struct shard_streams, serve);
	struct stream *stream;

	TAILQ_FOREACH(stream, &streams->waiting, waiting_entry) {
		if (stream == TAILQ_FIRST(&stream->session->streams.waiting) &&
		    stream->session->share.ration.pace != PACE_STALLED &&
		    (stream->window == 0 || obstacle_of(stream, false) != OBSTACLE_SESSION))
			break;
	}
	/* One whose reader takes nothing now gives its turn up, and asks again at the next READ. */
	if (stream && stream->window == 0) {
		stream_room_withdraw(stream);
		return;
	}
	streams->starved = stream;
	if (stream && obstacle_of(stream, false) == OBSTACLE_NONE) {
		stream->has_turn = true;
		stream_room_offer(stream);
	}
}

/* One that only waits for its turn on a link that works is not to blame. */
static bool is_stalled(const struct stream *stream, uint64_t now)
{
	return time_between(stream->sending ? stream->session->streams.progressed_at
					    : stream->progressed_at,
			    now) > STALL_NS;
}

static bool is_in_the_way(const struct stream *stream)
{
	const struct stream *starved = streams_of(stream)->starved;
	const struct stream *sibling = TAILQ_FIRST(&stream->session->streams.waiting);

	return (starved && obstacle_of(starved, false) == OBSTACLE_SHARD) ||
	       (sibling && obstacle_of(sibling, false) == OBSTACLE_SESSION);
}

static void reclaim_blocks(struct timer *timer)
{
	struct shard *shard = container_of(timer, struct shard, streams.patience);
	struct shard_streams *streams = &shard->streams;
	uint64_t now = shard->reactor->now;

	if (TAILQ_EMPTY(&streams->waiting))
		return;
	for (uint32_t i = 0; i < streams->touched; i++) {
		struct stream *stream = &streams->all[i];

		if (stream->backlog.blocks <= 1 || !is_stalled(stream, now) ||
		    !is_in_the_way(stream) || backlog_compact(&stream->backlog))
			continue;
		if (log_due(&shard->watch.logged_at, now))
			log_line(GYRE_LOG_NOTICE,
				 "%s: a reader takes nothing, and loses a stream whose memory "
				 "others wait for",
				 session_label(stream->session).text);
		shard->stats.reclaimed++;
		backlog_drop(&stream->backlog);
		stream_interrupt(stream, STREAM_DROPPED, -ENOBUFS);
	}
	stream_room_review(shard);
	reactor_timer(shard->reactor, timer, now + TICK_NS);
}

void stream_room_init(struct shard_streams *streams)
{
	TAILQ_INIT(&streams->waiting);
	streams->serve.run = serve_waiting;
	timer_init(&streams->patience, reclaim_blocks);
}
