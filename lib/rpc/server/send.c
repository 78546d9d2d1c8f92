/* SPDX-License-Identifier: BSD-3-Clause */

/* What a session sends, when its link asks: short words first, then replies, then bulk data. */
#include "rpc/bulk.h"
#include "rpc/server/server.h"
#include "transport/check.h"

static bool send_welcome(struct gyre_session *session, struct link *link)
{
	const struct gyre_server *server = session->shard->server;
	struct handshake welcome = { .type = MSG_WELCOME };
	uint32_t shard = (uint32_t)session->shard->number;

	handshake_put(&welcome, FIELD_FLAGS, &session->welcome_flags,
		      sizeof(session->welcome_flags));
	if (!(session->welcome_flags & SESSION_RESUMED)) {
		handshake_put(&welcome, FIELD_TOKEN, &session->token, sizeof(session->token));
		handshake_put(&welcome, FIELD_SHARD, &shard, sizeof(shard));
		handshake_put(&welcome, FIELD_INCARNATION, &server->incarnation,
			      sizeof(server->incarnation));
		handshake_put(&welcome, FIELD_PLACE, &server->succession.presence.place,
			      sizeof(uint64_t));
		handshake_put(&welcome, FIELD_SESSION_TIMEOUT, &server->opts.session_timeout_ns,
			      sizeof(uint64_t));
		handshake_put(&welcome, FIELD_IDEMPOTENT, &server->idempotent,
			      sizeof(server->idempotent));
		handshake_put(&welcome, FIELD_GREETING, server->greeting,
			      server->opts.greeting_len);
	}
	session->owes_welcome = !handshake_send(link, &welcome, 0);
	return !session->owes_welcome;
}

static inline struct wire_header header_for(const struct server_slot *slot, enum message_type type)
{
	return (struct wire_header){
		.type = (uint8_t)type,
		.slot = slot->index,
		.sequence = slot->sequence,
	};
}

static bool send_slot_words(struct gyre_session *session, struct link *link)
{
	struct server_slot *slot;

	while ((slot = TAILQ_FIRST(&session->owing))) {
		struct wire_header header = header_for(slot, slot->owed);

		header.flags = slot->ran ? WIRE_RAN : 0;
		header.error = slot->error;
		if (!wire_send(link, header))
			return false;
		slot_owe_nothing(slot);
	}
	return true;
}

/* A kept reply is worth an acknowledgement of its own if it ties up something scarce. */
static inline uint8_t keeping_flags(const struct request *request)
{
	if (request->method->idempotent)
		return 0;
	if (request->done || request->room.need.tier == TIER_LARGE ||
	    request->shard->counters.waiting > 0)
		return WIRE_KEPT | WIRE_URGENT;
	return WIRE_KEPT;
}

static ALWAYS_INLINE void write_header(struct wire_header *header, const struct request *request,
				       uint8_t keeping)
{
	uint32_t length = request->vector.length;

	*header = (struct wire_header){
		.type = MSG_REPLY,
		.flags = (length < BODY_MIN ? WIRE_INLINE : 0) | keeping,
		.slot = request->slot->index,
		.sequence = request->slot->sequence,
		.args_len = request->args_len,
		.payload_len = length,
		.status = request->status,
	};
}

/* The open frame has room for it. */
ALWAYS_INLINE void reply_append_usual(const struct request *request, struct link *link)
{
	struct wire_header *header = (struct wire_header *)link->tx;
	uint32_t length = request->vector.length;

	write_header(header, request, WIRE_KEPT);
	link_append_in_turn(link, wire_short_len(0, length));
	if (likely(length > 0))
		wire_put((uint8_t *)(header + 1), request->room.only.iov_base, length);
}

/* Any other short reply goes into the open frame too, if there is one, unless it lends memory. */
ALWAYS_INLINE bool reply_send_at_once(struct request *request)
{
	struct gyre_session *session = request->session;
	struct link *link = session->link;
	uint32_t payload_len = request->vector.length;
	size_t length = wire_short_len(request->args_len, payload_len);

	if (unlikely(payload_len >= BODY_MIN || request->done || !request->is.known || !link ||
		     !link_has_room(link, length)))
		return false;

	struct wire_header *header = (struct wire_header *)link->tx;

	write_header(header, request, keeping_flags(request));
	link_append(link, length);
	wire_write_inline((uint8_t *)(header + 1), request->args, request->args_len,
			  &request->vector, payload_len);
	request_reply_sent(request);
	return true;
}

/* One with an eager body may leave at once too, in answer to a lone frame. */
ALWAYS_INLINE bool reply_send_with_body(struct request *request)
{
	struct gyre_session *session = request->session;
	struct link *link = session->link;

	if (!link || !wire_may_send_at_once(link, request->args_len, &request->vector) ||
	    request->done || !request->is.known || !TAILQ_EMPTY(&session->transfers))
		return false;
	write_header((struct wire_header *)link->tx, request, keeping_flags(request));
	if (!wire_send_at_once(link, request->args, request->args_len, &request->vector,
			       &request->hold))
		return false;
	request_reply_sent(request);
	return true;
}

static bool send_reply(struct link *link, struct request *request)
{
	uint32_t length = request->vector.length;
	struct wire_header *header = (struct wire_header *)link_reserve(
		link, sizeof(*header) + wire_inline_len(request->args_len, length),
		wire_body_len(length, link->eager_bytes));

	if (unlikely(!header))
		return false;
	write_header(header, request, keeping_flags(request));
	if (unlikely(link->checked && request->is.unframed && length > link->eager_bytes)) {
		header->flags |= WIRE_SUMMED;
		header->checksum = check_sum_vector(&request->vector, 0, length);
	}
	wire_finish(link, (uint8_t *)(header + 1), request->args, request->args_len,
		    &request->vector, &request->hold);
	request_dequeue(request);
	request_reply_sent(request);
	return true;
}

/* The client's memory from offset `at` of the payload, to the end of its segment; or length 0. */
static struct remote_segment remote_at(const struct request *request, enum direction way,
				       uint32_t at)
{
	const struct remote_segment *segment = room_ledger(request)->segments;

	if (way == TO_CLIENT)
		segment += request->is.segments[TO_SERVER];
	for (unsigned i = 0; i < request->is.segments[way]; at -= segment[i++].length) {
		if (at < segment[i].length)
			return (struct remote_segment){ segment[i].address + at, segment[i].key,
							segment[i].length - at };
	}
	return (struct remote_segment){ 0 };
}

/* Starts the next chunk, and returns its length, or 0 if the link is full. */
static uint32_t move_chunk(struct link *link, struct request *request, enum direction way)
{
	struct wire_header ids = header_for(request->slot, MSG_DATA);
	uint32_t at = request->issued;

	if (!request->is.direct)
		return bulk_send(link, ids.slot, ids.sequence, &request->vector, at,
				 &request->hold);

	struct remote_segment remote = remote_at(request, way, at);

	if (remote.length == 0) {
		wire_violation(link, "a call's memory is shorter than its payload");
		return 0;
	}
	request->is.unframed = true;
	remote.length = MIN(remote.length, MIN(request->vector.length - at, BULK_QUANTUM));
	return link->remote->move(link, way, &request->vector, at, remote, &request->hold);
}

static bool ask_for_data(struct link *link, struct request *request)
{
	struct wire_header header = header_for(request->slot, MSG_WANT);

	header.offset = request->hold.moved;
	if (!wire_send(link, header))
		return false;
	request->is.wanted = true;
	request_dequeue(request);
	return true;
}

/* Takes the first transfer one step on, and adds what that cost. False if the link is full. */
static bool step_transfer(struct link *link, struct request *request, uint32_t *spent)
{
	enum direction way = request->state == REQUEST_REPLYING ? TO_CLIENT : TO_SERVER;
	uint32_t before = request->issued;

	if (way == TO_SERVER && !request->is.direct)
		return ask_for_data(link, request);
	/* A link keeps its order, so the reply can follow its payload without waiting for it. */
	if (before == request->vector.length)
		return send_reply(link, request);

	request->issued += move_chunk(link, request, way);
	if (request->issued == before)
		return false;
	request->is.stalled_ticks = 0;
	if (!request->is.direct)
		*spent += request->issued - before;
	if (request->issued < request->vector.length) {
		if (bulk_quantum_spent(before, request->issued))
			request_enqueue(request, &request->session->transfers);
	} else if (way == TO_SERVER) {
		request_dequeue(request); /* its hold reports the end */
	} else {
		request_enqueue(request, &request->session->replies);
		return send_reply(link, request);
	}
	return true;
}

static void send_transfers(struct gyre_session *session, struct link *link)
{
	struct request *request;
	uint32_t spent = 0;

	while ((request = TAILQ_FIRST(&session->transfers)) && link->state == LINK_OPEN) {
		if (spent >= BULK_BUDGET) {
			link_schedule_next_turn(link);
			return;
		}
		if (!step_transfer(link, request, &spent))
			return;
		session->transfers_passed_over = false;
	}
}

/* False if the link is full. */
static inline bool send_replies(struct gyre_session *session, struct link *link)
{
	struct request *request;

	while ((request = TAILQ_FIRST(&session->replies))) {
		if (unlikely(!send_reply(link, request)))
			return false;
	}
	return true;
}

/* Replies that keep a link full take turns with the transfers, a chunk at a time. */
static void send_replies_and_transfers(struct gyre_session *session, struct link *link)
{
	if (session->transfers_passed_over &&
	    step_transfer(link, TAILQ_FIRST(&session->transfers), &(uint32_t){ 0 }))
		session->transfers_passed_over = false;

	const struct request *first = TAILQ_FIRST(&session->replies);
	bool has_room = send_replies(session, link);

	session->transfers_passed_over |= first != TAILQ_FIRST(&session->replies);
	if (has_room)
		send_transfers(session, link);
}

/* An inquiry is judged only now, so that a frame full of them costs one look. */
static OUT_OF_LINE bool send_words(struct gyre_session *session, struct link *link)
{
	if ((session->words_owed & 1U << MSG_ENDED) &&
	    !succession_has_ended(&session->shard->server->succession, session->inquired))
		session->words_owed &= ~(1U << MSG_ENDED);
	return wire_send_words(link, &session->words_owed, &session->inquired);
}

void server_pump(struct link *link)
{
	struct gyre_session *session = link->owner;

	if (unlikely(session->owes_welcome) && !send_welcome(session, link))
		return;
	if (unlikely(session->words_owed) && !send_words(session, link))
		return;
	if (unlikely(!TAILQ_EMPTY(&session->owing)) && !send_slot_words(session, link))
		return;
	if (unlikely(!TAILQ_EMPTY(&session->transfers)))
		send_replies_and_transfers(session, link);
	else
		send_replies(session, link);
}
