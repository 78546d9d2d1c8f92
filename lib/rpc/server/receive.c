/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a session does with the client's messages. Its slots are what make calls run at most once.
 */
#include "env/clock.h"
#include "rpc/bulk.h"
#include "rpc/server/server.h"

/* The client uses a slot again only after our last word, so that acknowledges the reply. */
static inline bool begin_next_call(struct server_slot *slot)
{
	struct request *request = slot->request;

	if (request && likely(request->state >= REQUEST_REPLYING)) {
		if (likely(request->state != REQUEST_ENDING))
			request_end(request, 0);
		else
			request->slot = NULL;
		slot->request = NULL;
	} else if (unlikely(request || slot->state == SLOT_WAITING)) {
		return false;
	}
	slot_owe_nothing(slot);
	slot->sequence++;
	slot->state = SLOT_OPEN;
	slot->error = 0;
	slot->ran = false;
	return true;
}

/* The slot of a REQUEST or a CANCEL, moved on to its call if that is a new one; or NULL. */
static inline struct server_slot *claim_slot(struct gyre_session *session, struct link *link,
					     const struct wire_header *header)
{
	if (likely(header->slot < session->terms.slots)) {
		struct server_slot *slot = &session->slots[header->slot];

		if (likely(header->sequence == slot->sequence + 1)
			    ? begin_next_call(slot)
			    : header->sequence == slot->sequence)
			return likely(link->state == LINK_OPEN) ? slot : NULL;
	}
	wire_violation(link, "a call is out of its slot's order");
	return NULL;
}

/* The request that an ACK or DATA is about, or NULL if that call is over. */
static struct request *request_of(struct gyre_session *session, const struct wire_header *header)
{
	if (header->slot >= session->terms.slots)
		return NULL;

	struct server_slot *slot = &session->slots[header->slot];

	return slot->sequence == header->sequence ? slot->request : NULL;
}

static inline const struct method *method_of(const struct shard *shard, uint16_t number)
{
	return likely(number < GYRE_METHODS) ? shard->server->by_number[number] : NULL;
}

static inline struct need need_of(const struct method *method, const struct message *message,
				  uint32_t eager_bytes)
{
	uint32_t in = message->header->payload_len;
	uint32_t out = message->header->reply_max;
	struct need need = { .bytes = MAX(in, out), .class_id = method->class_id };

	if (likely(!message->extension)) {
		need.tier = need.bytes < BODY_MIN ? TIER_INLINE : TIER_SMALL;
		need.buffers = need.tier == TIER_SMALL;
	} else if (method->own_memory) {
		need.bytes = eager_bytes;
		need.tier = TIER_SMALL;
		need.buffers = 1;
	} else {
		need.tier = TIER_LARGE;
		need.buffers = (uint16_t)((need.bytes + GYRE_BUFFER_MAX - 1) / GYRE_BUFFER_MAX);
	}
	return need;
}

/*
 * Whether a request's deadline may have passed. A payload that has yet to move would have to move
 * again if that doubt arose on its arrival, so such a request is doubted sooner.
 */
static inline bool may_be_late(const struct call_times *times, uint64_t now, bool payload_follows)
{
	return times->start_by <= now ||
	       (payload_follows && times->start_by - now < time_between(now, times->deadline) / 2);
}

static inline void start_call(struct gyre_session *session, struct server_slot *slot,
			      const struct message *message)
{
	const struct wire_header *header = message->header;
	struct shard *shard = session->shard;
	const struct method *method = method_of(shard, header->method);
	uint64_t now = session->reactor->now;
	struct request *request = slot->request; /* if it was invited */

	if (unlikely(!method ||
		     MAX(header->payload_len, header->reply_max) > session->terms.max_payload)) {
		slot_cancel(slot, method ? -EMSGSIZE : -ENOSYS);
		return;
	}
	if (unlikely(shard->state != SHARD_SERVING)) {
		slot_owe(slot, MSG_WAIT);
		return;
	}
	client_clock_note(&session->clock, header->sent_at, slot->prompted_at, now);
	slot->prompted_at = now;

	struct call_times times = client_clock_times(&session->clock, header);

	if (unlikely(may_be_late(&times, now, !message->payload && !method->own_memory))) {
		/* Only the client's clock decides: if the call is still alive, it comes again. */
		shard->counters.expired += times.deadline <= now;
		slot_owe(slot, MSG_INVITE);
		return;
	}

	struct need need = need_of(method, message, session->terms.eager_bytes);

	if (unlikely(request) && memcmp(&need, &slot->need, sizeof(need)) != 0) {
		wire_violation(session->link, "a request changed while it waited");
		return;
	}
	slot->need = need;
	slot->expires = times.expires;
	reactor_timer_by(session->reactor, &session->expiry, slot->expires);
	if (likely(!request))
		request = room_admit(slot);
	if (unlikely(!request)) {
		slot->method = method->number;
		slot->arrived = now;
		return;
	}
	request->deadline = times.deadline;
	request->start_by = times.start_by;
	request_start(request, method, message);
}

/* Whether a new call on the slot acknowledges a reply that nothing else holds on to. */
static inline bool succeeds(const struct server_slot *slot, const struct wire_header *header)
{
	const struct request *request = slot->request;

	return request && !slot->owed && header->sequence == slot->sequence + 1 &&
	       request->state == REQUEST_KEPT && request->hold.count == 0 && !request->done;
}

/* False unless the new method is like the old: of its class, and with replies that are kept. */
static inline bool change_method(struct request *request, const struct wire_header *header)
{
	const struct method *method = method_of(request->shard, header->method);

	if (!method || method->class_id != request->method->class_id || method->idempotent)
		return false;
	request_set_method(request, method);
	return true;
}

/*
 * The usual call is eager, and needs the very room that its predecessor is about to give back, so
 * it takes that request over. If anything else is the case this returns false.
 */
static ALWAYS_INLINE bool take_over(struct gyre_session *session, struct message message)
{
	const struct wire_header *header = message.header;
	uint64_t now = session->reactor->now;
	uint32_t bytes = MAX(header->payload_len, header->reply_max);

	if (unlikely(header->slot >= session->terms.slots || bytes >= session->usual_below))
		return false;

	struct server_slot *slot = session->slots + header->slot;
	struct request *request = slot->request;

	if (unlikely(!succeeds(slot, header)))
		return false;
	/* The requests of one frame mostly share their stamp. */
	if (header->sent_at != session->clock.stamp)
		client_clock_note(&session->clock, header->sent_at, request->started, now);

	struct call_times times = client_clock_times(&session->clock, header);

	if (unlikely(times.start_by <= now || times.expires < session->expiry.due))
		return false;
	if (unlikely(request->method->number != header->method) && !change_method(request, header))
		return false;
	/* This is the last way out, since the kept reply may not fit the renewed room. */
	if (unlikely(!room_renew(session->shard, &request->room, bytes)))
		return false;
	slot->sequence = header->sequence;
	slot->expires = times.expires;
	request->deadline = times.deadline;
	request_start_again(session, request, &message);
	return true;
}

static inline void take_request(struct gyre_session *session, struct link *link,
				const struct message *message, const struct frame *frame)
{
	const struct wire_header *header = message->header;
	bool bulk = MAX(header->payload_len, header->reply_max) > link->eager_bytes;

	if (unlikely(!wire_payload_in_place(header, frame, link->eager_bytes) ||
		     bulk != (message->extension != NULL))) {
		wire_violation(link, "a request's payload is not where its size puts it");
		return;
	}

	struct server_slot *slot = claim_slot(session, link, header);

	if (unlikely(!slot))
		return;
	/* The duplicate check: only a call that has not started, or may run again, gets past it. */
	if (likely(slot->state == SLOT_OPEN) ||
	    (slot->request && slot->request->state == REQUEST_INVITED)) {
		start_call(session, slot, message);
	} else if (slot->request) {
		request_resume(slot->request, message);
	} else if (slot->state == SLOT_DONE) {
		session->shard->counters.duplicates++;
		slot_fail(slot, slot->error ? slot->error : -ECONNRESET);
	}
}

static void take_cancel(struct gyre_session *session, struct link *link,
			const struct wire_header *header)
{
	struct server_slot *slot = claim_slot(session, link, header);

	if (!slot)
		return;
	slot_cancel(slot, -ECANCELED);

	/* The last word has to wait for the handler, but the caller's memory need not. */
	struct request *request = slot->request;

	if (request && request_is_held(request) && request->is.extended) {
		request->is.to_let_go = true;
		request_advance_later(request);
	}
}

static void take_ack(struct request *request)
{
	if (request && (request->state == REQUEST_KEPT || request->state == REQUEST_REPLYING))
		request_end(request, 0);
}

/* The request that a chunk is for; or NULL if its call is over, as the client may not know yet. */
static struct request *receiver_of(struct gyre_session *session, const struct wire_header *header)
{
	struct request *request = request_of(session, header);

	return request && !request->is.cancelled ? request : NULL;
}

/* Whether the request has asked for its payload, and this is the next chunk of that. */
static bool awaits_chunk(const struct request *request, const struct wire_header *header,
			 const struct frame *frame)
{
	return request->is.wanted && header->offset == request->hold.moved &&
	       bulk_fits(header, frame, &request->vector);
}

struct vector *server_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	struct gyre_session *session = link->owner;
	const struct wire_header *header = bulk_header(frame);
	struct request *request = header ? receiver_of(session, header) : NULL;

	session->heard = true;
	if (!request || !awaits_chunk(request, header, frame))
		return NULL;
	request->is.stalled_ticks = 0;
	*at = header->offset;
	return &request->vector;
}

static void take_data(struct gyre_session *session, struct link *link, const struct frame *frame)
{
	const struct wire_header *header = bulk_header(frame);
	struct request *request = header ? receiver_of(session, header) : NULL;

	if (header && !request)
		return;
	if (!header || !awaits_chunk(request, header, frame) ||
	    !bulk_receive(header, frame, &request->vector)) {
		wire_violation(link, "it sent data that was not asked for");
		return;
	}
	request->is.stalled_ticks = 0;
	request->hold.moved += frame->body_len;
	if (request->hold.moved == request->vector.length)
		request_advance(request);
}

/* BYE acknowledges every reply. */
static void take_bye(struct gyre_session *session)
{
	for (uint32_t i = 0; i < session->terms.slots; i++) {
		struct request *request = session->slots[i].request;

		if (request && request->state == REQUEST_KEPT)
			request_end(request, 0);
	}
	session_end(session, session->shard->state == SHARD_SERVING ? 0 : -ESHUTDOWN);
}

static void take_other(struct gyre_session *session, struct link *link,
		       const struct message *message, const struct frame *frame)
{
	const struct wire_header *header = message->header;

	switch (header->type) {
	case MSG_ACK:
		take_ack(request_of(session, header));
		break;
	case MSG_DATA:
		take_data(session, link, frame);
		break;
	case MSG_CANCEL:
		take_cancel(session, link, header);
		break;
	case MSG_PING:
		session_owe(session, MSG_PONG);
		break;
	case MSG_PONG:
		break;
	case MSG_INQUIRY:
		if (wire_read_run(link, message, &session->inquired))
			session_owe(session, MSG_ENDED);
		break;
	case MSG_BYE:
		take_bye(session);
		break;
	default:
		wire_violation(link, "it sent a message that no client sends");
	}
}

/* Returns where the next message starts. */
static OUT_OF_LINE const uint8_t *take_message(struct gyre_session *session,
					       const struct frame *frame, const uint8_t *at)
{
	struct link *link = session->link;
	uint32_t offset = (uint32_t)(at - frame->head);
	struct message message;

	if (unlikely(!wire_read(frame, &offset, &message)))
		wire_violation(link, "a message does not fit its frame");
	else if (likely(message.header->type == MSG_REQUEST))
		take_request(session, link, &message, frame);
	else
		take_other(session, link, &message, frame);
	return frame->head + offset;
}

static OUT_OF_LINE void take_with_body(struct gyre_session *session, const struct frame *frame)
{
	struct message eager;

	if (!wire_read_eager(session->link, frame, MSG_REQUEST, &eager) ||
	    !take_over(session, eager))
		take_message(session, frame, frame->head);
}

/* A handler may end the session, but take_over() then refuses the next call. */
static OUT_OF_LINE void take_pack(struct gyre_session *session, const struct frame *frame)
{
	const struct link *link = session->link;
	const uint8_t *end = frame->head + frame->head_len;

	for (const uint8_t *at = frame->head; at < end;) {
		struct message message;
		size_t length = wire_read_short(at, (size_t)(end - at), MSG_REQUEST, &message);

		link_read_ahead(link, (size_t)(at - frame->head));
		if (likely(length > 0 && take_over(session, message))) {
			at += length;
			continue;
		}
		if (link->state == LINK_OPEN)
			at = take_message(session, frame, at);
		if (link->state != LINK_OPEN)
			return;
	}
}

void server_receive(struct link *link, const struct frame *frame)
{
	struct gyre_session *session = link->owner;
	struct message lone;

	/* The turn may have begun long ago, and a handler must not start past its deadline. */
	session->reactor->now = clock_now();
	session->heard = true;
	if (likely(wire_read_lone(frame, MSG_REQUEST, &lone) && take_over(session, lone)))
		return;
	if (frame->body_len > 0)
		take_with_body(session, frame);
	else
		take_pack(session, frame);
}
