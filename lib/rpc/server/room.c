/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre_request_reserve(): finding room for a reply, and waiting for it. */
#include "rpc/server/admit.h"
#include "rpc/server/reply.h"

static struct room_queue *queue_of(const struct request *request)
{
	return &request->shard->admission.classes[request->room.wanted.class_id].awaiting_room;
}

void room_take_inline(struct request *request, uint32_t bytes)
{
	struct need need = { bytes, 0, request->buffers.need.class_id, TIER_INLINE };

	buffers_take_inline(&request->room.buffers, need, request->room.bytes,
			    request->session->mark);
}

/* The limits keep a session from the pool, but not from the reserve, on which its payloads wait. */
static bool take(struct request *request)
{
	struct gyre_session *session = request->session;
	struct room *room = &request->room;
	struct need need = room->wanted;
	struct reserve *reserve = &request->shard->server->shared.reply_reserves[need.class_id];
	bool may_use_pool = limits_allow_lane(session, need) &&
			    (need.tier != TIER_LARGE || limits_allow_large(session, need));

	if (need.tier == TIER_INLINE)
		room_take_inline(request, need.bytes);
	else if (session->share.ration.pace != PACE_STALLED &&
		 buffers_take(&room->buffers, session->reactor, need, may_use_pool, reserve))
		admission_charge(&request->shard->admission, &session->share, need);
	else
		return false;
	room->granted = true;
	room->charged = need.count > 0;
	return true;
}

void room_withdraw(struct request *request)
{
	if (request->room.queued)
		TAILQ_REMOVE(queue_of(request), request, room.entry);
	request->room.queued = false;
}

/* The first in the queue gets the reserve next, so the others may pass it in the pool. */
static unsigned serve_class(struct room_queue *queue)
{
	unsigned lacking = 0;

	for (struct request *next, *request = TAILQ_FIRST(queue); request; request = next) {
		struct gyre_reactor *reactor = request->session->reactor;

		next = TAILQ_NEXT(request, room.entry);
		if (take(request)) {
			room_withdraw(request);
			request_advance_later(request);
		} else if (request->session->share.ration.pace != PACE_STALLED) {
			lacking |= buffers_lacking(reactor, request->room.wanted.tier);
		}
	}
	return lacking;
}

unsigned room_serve_all(struct admission *admission)
{
	unsigned lacking = 0;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		lacking |= serve_class(&admission->classes[i].awaiting_room);
	return lacking;
}

static void call_back(struct request *request)
{
	struct room *room = &request->room;
	bool exists = handle_find(request->travel.handle);
	bool usable = exists && room->granted && !handle_is_cancelled(request->travel.handle);

	if (usable && !request->method->fills_reply)
		buffers_clear(&room->buffers, &request->session->reactor->gyre->pool,
			      request->session->mark, 0);
	else if (exists && !usable)
		room->buffers.need.bytes = 0; /* so that no reply can be sent from it */
	room->on_room(request->travel.handle, usable ? room->buffers.iov : NULL,
		      usable ? room->buffers.count : 0, room->arg);
}

void room_finish(struct request *request)
{
	if (!request->room.granted)
		room_take_inline(request, 0);
	request_move(request, REQUEST_RUNNING);
	travel_back(request, call_back);
}

static void ask(struct request *request)
{
	struct room_queue *queue = queue_of(request);
	bool has_turn = TAILQ_EMPTY(queue) || request->room.wanted.tier == TIER_INLINE;

	request_move(request, REQUEST_AWAITING_ROOM);
	request->room.granted = false;
	if (request->history.error || (has_turn && take(request))) {
		request_advance_later(request);
		return;
	}
	request->room.queued = true;
	TAILQ_INSERT_TAIL(queue, request, room.entry);
	reactor_defer(request->shard->reactor, &request->shard->admission.invite);
	progress_watch(request->session);
}

static struct need need_for(const struct request *request, uint32_t bytes)
{
	uint8_t class_id = request->buffers.need.class_id;

	if (wire_is_inline(bytes))
		return (struct need){ bytes, 0, class_id, TIER_INLINE };
	if (bytes <= request->session->terms.eager_bytes)
		return (struct need){ bytes, 1, class_id, TIER_SMALL };
	return (struct need){ bytes, (uint16_t)howmany(bytes, GYRE_BUFFER_MAX), class_id,
			      TIER_LARGE };
}

int gyre_request_reserve(struct gyre_request *handle, size_t length, gyre_room_fn fn, void *arg)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request);

	if (error)
		return error;
	if (!request->method->reserves || (request->traits.extras & EXTRA_ROOM) || !fn)
		return fail(-EINVAL, "only a GYRE_METHOD_RESERVES method can reserve room for its "
				     "reply, once, and with a callback");

	uint32_t limit = request_reply_limit(request);

	if (length > limit) {
		error_set("the reply is to have %zu bytes, and the caller takes %u", length, limit);
		return reply_with_failure(handle, failure_of_size(length, limit));
	}
	request->traits.extras |= EXTRA_ROOM;
	request->room.wanted = need_for(request, (uint32_t)length);
	request->room.on_room = fn;
	request->room.arg = arg;
	travel_home(handle, ask);
	return 0;
}
