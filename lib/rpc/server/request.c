/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request's states. Whatever else happens to it, it moves on only while its hold is empty, so no
 * link ever touches memory that has changed hands.
 */
#include "env/clock.h"
#include "env/log.h"
#include "rpc/server/server.h"
#include "transport/check.h"

#define LATENCY_SHIFT 6

static inline void note_latency(const struct request *request, uint64_t took)
{
	/* The bits of the time in units, without a branch for 0. */
	size_t bucket = 63U - (unsigned)__builtin_clzll(took >> (LATENCY_SHIFT - 1) | 1);

	if (unlikely(bucket >= GYRE_LATENCY_BUCKETS))
		bucket = GYRE_LATENCY_BUCKETS - 1;
	request->stats->latency[bucket]++;
	request->stats->latency_sum_ns += took;
}

static OUT_OF_LINE void report_slow(struct shard *shard, const struct method *method, uint64_t took)
{
	shard->counters.slow_handlers++;
	if (log_due(&shard->slow_logged_at, shard->reactor->now))
		log_line(
			GYRE_LOG_WARNING,
			"the handler of method \"%s\" (%u) held its reactor for %.1f ms; move slow "
			"work off the reactor, and reply later",
			method->name, method->number, (double)took / GYRE_MSEC);
}

static ALWAYS_INLINE void call_handler(struct gyre_session *session, struct request *request)
{
	struct shard *shard = session->shard;

	request->state = REQUEST_RUNNING;
	request->started = session->reactor->now;
	request->stats->calls++;
	shard->counters.held++;

	/* A reply may end the request, but no other call can have its struct before we return. */
	request->method->handler(handle_of(request->handle), shard->server->opts.arg);
	request->is.in_handler = request->is.usual = false;

	uint64_t now = clock_now();
	uint64_t took = time_between(request->started, now);

	shard = request->shard;
	shard->reactor->now = now;
	if (likely(!request_is_held(request)))
		note_latency(request, took);
	if (unlikely(took > shard->server->opts.slow_handler_ns))
		report_slow(shard, request->method, took);
}

static void run_handler(struct request *request)
{
	request->slot->ran = request->is.in_handler = true;
	call_handler(request->session, request);
}

/* Takes from a request what is good for one link only. */
static void note_exposure(struct request *request, const struct message *message)
{
	const struct wire_extension *extension = message->extension;

	request->is.known = true;
	request->is.stalled_ticks = 0;
	if (likely(!extension) || !request->is.extended)
		return;
	if (message->header->flags & WIRE_SUMMED) {
		request->is.summed = true;
		request->checksum = message->header->checksum;
	}
	memcpy(request->is.segments, extension->count, sizeof(extension->count));
	/* It may overlap, if the frame's buffer has become the request's. */
	memmove(room_ledger(request)->segments, extension->segments,
		(size_t)(request->is.segments[0] + request->is.segments[1]) *
			sizeof(struct remote_segment));
}

static inline void take_eager_payload(struct request *request, const void *payload)
{
	struct link *link = request->session->link;
	struct room *room = &request->room;

	if (request->payload_len >= BODY_MIN && room->need.tier == TIER_SMALL &&
	    link->transport->exchange) {
		/* What a link receives into a buffer is covered by no mark. */
		room->small->mark.length = 0;
		room->small = link->transport->exchange(link, room->small);
		room->small->mark.length = 0;
		room->only.iov_base = room->small->data;
	} else {
		copy_bytes(room->iov[0].iov_base, payload, request->payload_len);
	}
}

static ALWAYS_INLINE void describe(struct request *request, const struct message *message)
{
	const struct wire_header *header = message->header;

	request->args_len = header->args_len;
	request->payload_len = request->filled = header->payload_len;
	request->reply_max = header->reply_max;
	if (unlikely(header->args_len > 0))
		move_bytes(request->args, message->args, header->args_len);
}

/* A request whose reply was kept becomes that of its slot's next call, which is eager. */
ALWAYS_INLINE void request_start_again(struct gyre_session *session, struct request *request,
				       const struct message *message)
{
	uint32_t length = message->header->payload_len;

	session->shard->counters.kept--;
	request->is = (typeof(request->is)){ .in_handler = true, .usual = true, .known = true };
	request->on_cancel = NULL;
	describe(request, message);
	if (length >= BODY_MIN)
		take_eager_payload(request, message->payload);
	else if (likely(length > 0))
		move_bytes(request->room.only.iov_base, message->payload, length);
	call_handler(session, request);
}

void request_start(struct request *request, const struct method *method,
		   const struct message *message)
{
	request_set_method(request, method);
	describe(request, message);
	request->is.extended = message->extension != NULL;
	request->is.rerun = request->slot->ran;
	vector_init(&request->vector, request->room.iov, request->payload_len);
	if (likely(message->payload))
		take_eager_payload(request, message->payload);
	note_exposure(request, message);

	if (likely(message->payload)) {
		run_handler(request);
	} else if (method->own_memory) {
		request->filled = 0;
		run_handler(request);
	} else {
		request->state = REQUEST_RECEIVING;
		request->started = request->session->reactor->now;
		request_begin_transfer(request);
	}
}

/* Puts the request where its session's pump will find it. */
static inline void queue_transfer(struct request *request)
{
	struct gyre_session *session = request->session;
	struct link *link = session->link;
	enum direction way = request->state == REQUEST_REPLYING ? TO_CLIENT : TO_SERVER;

	request->is.resuming = false;
	if (unlikely(!link))
		return;
	link_schedule(link);
	if (likely(request->vector.length <= link->eager_bytes)) {
		request_enqueue(request, &session->replies);
		return;
	}
	request->issued = request->hold.moved;
	request->is.direct = request->is.segments[way] > 0 && link->remote &&
			     !(way == TO_SERVER && request->is.garbled) &&
			     link->remote->segments(link, &request->vector, UINT_MAX) > 0;
	request_enqueue(request, &session->transfers);
}

/* Starts to move `vector`, now or when the client is back. The hold is empty. */
void request_begin_transfer(struct request *request)
{
	request->hold.moved = 0;
	request->is.unframed = false;
	request->is.stalled_ticks = 0;
	if (likely(request->is.known))
		queue_transfer(request);
}

/* The client has sent the request again, on a new link. */
void request_resume(struct request *request, const struct message *message)
{
	struct shard *shard = request->shard;

	shard->counters.duplicates++;
	if (request->is.known || request->state == REQUEST_ENDING)
		return;
	note_exposure(request, message);
	if (request->state == REQUEST_RUNNING || request->queue)
		return;
	if (request->state == REQUEST_KEPT) {
		shard->counters.kept--;
		request->state = REQUEST_REPLYING;
	}
	if (request->state == REQUEST_REPLYING && (message->header->flags & WIRE_RECOUNT)) {
		request->hold.moved = 0;
		request->is.unframed = false;
	}
	/* What the client has of an earlier run's reply is not part of this one. */
	if (request->state == REQUEST_REPLYING && message->extension && !request->is.rerun)
		request->hold.moved = MAX(request->hold.moved, MIN(message->extension->received,
								   request->vector.length));
	request->is.resuming = true;
	request_advance(request);
}

/* The one end of a request. */
static inline void request_free(struct request *request)
{
	struct gyre_session *session = request->session;
	struct server_slot *slot = request->slot;
	struct gyre_reactor *reactor = session->reactor;
	gyre_done_fn released = request->done;

	if (unlikely(slot)) {
		slot->request = NULL;
		slot_fail(slot, request->error);
	}
	room_release(request);
	if (unlikely(session->state != SESSION_ALIVE || session->shard->state != SHARD_SERVING)) {
		shard_defer_chores(session->shard);
		if (session->requests == 0)
			session_became_idle(session);
	}
	if (unlikely(released)) {
		released(request->error, request->done_arg);
		reactor->now = clock_now(); /* for the requests that follow in the same frame */
	}
}

/* Ends a request so that its call starts over, if the client sends it again. */
static OUT_OF_LINE void forget_request(struct request *request)
{
	struct server_slot *slot = request->slot;

	request_end(request, 0);
	slot->state = SLOT_OPEN;
}

static void finish_fetch(struct request *request, int error)
{
	gyre_done_fn done = request->done;

	request->state = REQUEST_RUNNING;
	request->done = NULL;
	done(error, request->done_arg);
}

/* No frame's check covers what READ has brought. If that is damaged, the payload moves again. */
static bool payload_is_intact(struct request *request)
{
	if (!request->is.unframed || !request->is.summed ||
	    request->checksum == check_sum_vector(&request->vector, 0, request->vector.length))
		return true;
	request->is.garbled = true;
	request->is.unframed = false;
	request->hold.moved = 0;
	if (request->session->link)
		check_mismatch(request->session->link, "a call's payload");
	return false;
}

/* The payload may have taken until after the deadline. Then only the client can tell. */
static void run_handler_unless_late(struct request *request)
{
	struct shard *shard = request->shard;
	struct server_slot *slot = request->slot;

	shard->reactor->now = clock_now();
	if (shard->reactor->now < request->start_by) {
		run_handler(request);
		return;
	}
	shard->counters.expired += request->deadline <= shard->reactor->now;
	forget_request(request);
	slot_owe(slot, MSG_INVITE);
}

static void payload_has_arrived(struct request *request)
{
	request->is.resuming = request->is.wanted = false;
	request_dequeue(request);
	if (!payload_is_intact(request))
		return;
	if (request->state == REQUEST_FETCHING)
		finish_fetch(request, 0);
	else
		run_handler_unless_late(request);
}

/* Takes the next step that was waiting for an empty hold, if there is one. */
void request_advance(struct request *request)
{
	if (request->hold.count > 0)
		return;
	if (request->state == REQUEST_ENDING) {
		request_dequeue(request);
		request_free(request);
		return;
	}
	if (request->is.to_let_go) {
		request->is.to_let_go = false;
		slot_owe(request->slot, MSG_LET_GO);
	}

	bool inbound = request->state == REQUEST_RECEIVING || request->state == REQUEST_FETCHING;

	if (inbound && request->is.cancelled) {
		request_dequeue(request);
		finish_fetch(request, -ECANCELED);
	} else if (inbound && request->hold.moved == request->vector.length) {
		/* A session that is ending has yet to cancel it, and must start no handler. */
		if (request->session->state == SESSION_ALIVE)
			payload_has_arrived(request);
	} else if (request->is.resuming) {
		queue_transfer(request);
	}
}

void request_memory_is_back(struct hold *hold)
{
	request_advance(container_of(hold, struct request, hold));
}

/* With an error the slot keeps the request until it is free, and then says so. */
static inline void mark_ending(struct request *request, int error)
{
	struct server_slot *slot = request->slot;

	request->shard->counters.kept -= request->state == REQUEST_KEPT;
	request->state = REQUEST_ENDING;
	request->error = error;
	if (unlikely(error)) {
		request->is.cancelled = true;
		request->is.stalled_ticks = 0;
	} else {
		slot->request = NULL;
		slot->state = SLOT_DONE;
		request->slot = NULL;
	}
}

/* For a request that no handler holds. */
void request_end(struct request *request, int error)
{
	mark_ending(request, error);
	request_dequeue(request);
	if (likely(request->hold.count == 0))
		request_free(request);
}

/* Sees to any but a short reply, or ends the request with `error`. */
static OUT_OF_LINE void queue_answer(struct request *request, int error)
{
	if (unlikely(error)) {
		mark_ending(request, error);
		request_advance_later(request);
		return;
	}
	request->state = REQUEST_REPLYING;
	if (!reply_send_with_body(request))
		request_begin_transfer(request);
}

static inline void keep(struct request *request)
{
	request->state = REQUEST_KEPT;
	request->shard->counters.kept++;
}

/* The handler has replied, or failed to with `error`. */
ALWAYS_INLINE void request_answered(struct request *request, int error)
{
	handle_revoke(request->handle);
	if (unlikely(request->is.cancelled))
		error = request->error;
	request->shard->counters.held--;
	if (unlikely(request->shard->state != SHARD_SERVING))
		shard_defer_chores(request->shard);
	if (unlikely(error || request->status))
		request->stats->errors++;
	if (!request->is.in_handler)
		note_latency(request, time_between(request->started, clock_now()));
	if (unlikely(error || !reply_send_at_once(request)))
		queue_answer(request, error);
}

/*
 * A usual call is eager, and its reply is kept. Until its handler returns,
 * nothing can cancel it, give it another link or make others wait for its room. So its reply, if
 * short, goes straight into the open frame. For any other this does nothing.
 */
ALWAYS_INLINE bool request_reply_as_usual(struct request *request, int32_t status, size_t length)
{
	struct link *link = request->session->link;

	if (unlikely(!request->is.usual || request->state != REQUEST_RUNNING ||
		     length >= BODY_MIN || !link ||
		     !link_has_room(link, wire_short_len(0, length))))
		return false;
	handle_revoke(request->handle);
	request->status = status;
	request->args_len = 0;
	vector_init(&request->vector, &request->room.only, (uint32_t)length);
	request->shard->counters.held--;
	if (unlikely(status))
		request->stats->errors++;
	keep(request);
	reply_append_usual(request, link);
	return true;
}

/* The request is in no queue. */
ALWAYS_INLINE void request_reply_sent(struct request *request)
{
	if (request->method->idempotent)
		forget_request(request);
	else
		keep(request);
}

/* The caller has stopped waiting. A handler that holds the request is told, and still answers. */
void request_cancel(struct request *request, int error)
{
	gyre_handler_fn tell = request->on_cancel;

	if (request->is.cancelled)
		return;
	if (!request_is_held(request)) {
		request_end(request, error);
		return;
	}
	request->is.cancelled = true;
	request->is.stalled_ticks = 0;
	request->error = error;
	if (request->state == REQUEST_FETCHING)
		request_advance_later(request);
	if (tell) {
		tell(handle_of(request->handle), request->cancel_arg);
		request->shard->reactor->now = clock_now(); /* as after a `released` */
	}
}
