/* SPDX-License-Identifier: BSD-3-Clause */

/* What a session does with the client's messages. */
#include "env/log.h"
#include "rpc/bulk.h"
#include "rpc/children.h"
#include "rpc/server/admit.h"
#include "rpc/server/dispatch.h"

/* Ends the slot's call, whose final message the client has had. False if there has been none. */
static OUT_OF_LINE bool end_last_call(struct server_slot *slot)
{
	struct request *request = slot->request;

	if (request ? !state_in(request->state, REQUEST_REPLYING, REQUEST_KEPT, REQUEST_ENDING)
		    : slot->state == SERVER_SLOT_WAITING)
		return false;
	if (request && request->state != REQUEST_ENDING)
		request_end(request, 0);
	else if (request)
		request->slot = NULL;
	slot->request = NULL;
	slot->state = SERVER_SLOT_OPEN;
	slot->failure = (struct failure){ 0 };
	server_slot_drop_pending(slot);
	return true;
}

/*
 * Moves a slot on to its next call, which acknowledges the last one's reply. If nobody else wants
 * that one's request, it stays reserved for the next. False if the link has ended instead.
 */
static ALWAYS_INLINE bool advance_slot(struct gyre_session *session, struct link *link,
				       struct server_slot *slot, uint32_t sequence)
{
	struct request *request = slot->request;

	if (request && likely(request->state == REQUEST_KEPT && request->transfer.hold.count == 0 &&
			      !admission_wants_back(&session->shard->admission, request))) {
		request_move(request, REQUEST_RESERVED);
	} else if (unlikely(request || slot->state != SERVER_SLOT_OPEN || slot->pending)) {
		if (!end_last_call(slot))
			wire_violation(link, "a call is out of its slot's order");
		if (link->state != LINK_OPEN)
			return false;
	}
	slot->sequence = sequence;
	slot->ran = false;
	return true;
}

enum slot_claim {
	CLAIM_REFUSED, /* the link has ended */
	CLAIM_NEW,     /* the slot has moved on to the message's call */
	CLAIM_KNOWN,   /* the slot has heard of that call before */
};

/* Finds the slot of a REQUEST or a CANCEL. */
static ALWAYS_INLINE enum slot_claim claim_slot(struct gyre_session *session, struct link *link,
						const struct wire_header *header,
						struct server_slot **slot)
{
	if (likely(header->slot < session->slot_count)) {
		*slot = &session->slots[header->slot];
		if (likely(header->sequence == (*slot)->sequence + 1))
			return advance_slot(session, link, *slot, header->sequence) ? CLAIM_NEW
										    : CLAIM_REFUSED;
		if (header->sequence == (*slot)->sequence)
			return CLAIM_KNOWN;
	}
	wire_violation(link, "a call is out of its slot's order");
	return CLAIM_REFUSED;
}

/* The duplicate check: only a call that has not started, or that may run again, is let through. */
static inline bool may_start(const struct server_slot *slot)
{
	return slot->request ? slot->request->state == REQUEST_RESERVED
			     : slot->state == SERVER_SLOT_OPEN;
}

static OUT_OF_LINE void take_duplicate(struct server_slot *slot, const struct message *message)
{
	if (slot->request) {
		request_resume(slot->request, message);
	} else if (slot->state == SERVER_SLOT_DONE) {
		slot->session->shard->stats.duplicates++;
		server_slot_fail(slot, slot->failure.error ?: -ECONNRESET);
	} else if (slot->state == SERVER_SLOT_ANSWERED) {
		slot->session->shard->stats.duplicates++;
		server_slot_send_later(slot, MSG_REPLY);
	}
}

/*
 * Whether a request's deadline may have passed. A payload that has yet to move would have to move
 * again if that doubt arose on its arrival, so such a request is doubted sooner.
 */
static inline bool may_be_late(const struct call_times *times, uint64_t now, bool payload_follows)
{
	return times->start_by <= (int64_t)now ||
	       (payload_follows &&
		(uint64_t)times->start_by - now < time_between(now, times->deadline) / 2);
}

/*
 * Returns the slot's reserved request if that suits the call, else a new one, or NULL. `at_hand` is
 * a constant, as for admit_in_turn().
 */
static ALWAYS_INLINE struct request *reuse_or_admit(struct gyre_session *session,
						    struct server_slot *slot, struct need need,
						    bool bulk, bool at_hand)
{
	struct request *request = slot->request;

	if (request && likely(buffers_suit(&request->buffers, need)) &&
	    (need.tier == TIER_INLINE || request->buffers.need.count > 0 ||
	     (need.tier == TIER_SMALL && likely(admit_regrow(session, request, need))))) {
		buffers_resize(&request->buffers, need.bytes);
		return request;
	}
	if (unlikely(request) && at_hand)
		return NULL;
	if (unlikely(request))
		request_forget(request);
	return admit_in_turn(&session->shard->admission, session, slot, need, bulk, at_hand);
}

/* Chooses the tier for a call whose payload and reply have at most `bytes`. */
static ALWAYS_INLINE struct request *admit_by_size(struct gyre_session *session,
						   struct server_slot *slot,
						   const struct method *method, uint8_t class_id,
						   uint32_t bytes, bool bulk, bool at_hand)
{
	struct need need = { bytes, 1, class_id, TIER_SMALL };

	if (bulk && !method->own_memory) {
		need.count = (uint16_t)howmany(bytes, GYRE_BUFFER_MAX);
		need.tier = TIER_LARGE;
		return reuse_or_admit(session, slot, need, true, at_hand);
	}
	if (wire_is_inline(bytes)) {
		need.count = 0;
		need.tier = TIER_INLINE;
		return reuse_or_admit(session, slot, need, false, at_hand);
	}
	if (bulk)
		need.bytes = session->terms.eager_bytes;
	return reuse_or_admit(session, slot, need, bulk, at_hand);
}

/* For a short request whose room was not at hand. */
static OUT_OF_LINE struct request *admit_short(struct gyre_session *session,
					       struct server_slot *slot,
					       const struct method *method,
					       const struct wire_header *header)
{
	return admit_by_size(session, slot, method, method->class_id,
			     MAX(header->payload_len, header->reply_max), false, false);
}

/* Zeros follow them, and not an earlier call's, since a handler may neglect their length. */
static ALWAYS_INLINE void copy_args(struct request *request, const void *args, uint32_t length)
{
	if (unlikely(length != request->args_len)) {
		if (length < request->args_len)
			memset(request->args + length, 0, request->args_len - length);
		request->args_len = length;
	}
	if (length > 0)
		move_args(request->args, args, length);
}

static OUT_OF_LINE void note_context(struct request *request, const struct wire_context *context)
{
	char trace[TRACE_TEXT_BYTES];

	request->context = *context;
	if (context->trace_id == 0)
		return;
	DTRACE_PROBE2(gyre, request_trace, request, context->trace_id);
	if (!log_wants(GYRE_LOG_DEBUG))
		return;
	log_line(GYRE_LOG_DEBUG, "%s: a request for method \"%s\"%s",
		 session_label(request->session).text, request->method->name,
		 trace_text(trace, context->trace_id));
	request->shard->reactor->now = clock_now(); /* for the requests that follow */
}

/* The class of a request that has a context, or the error with which it is refused. */
static int class_in_context(const struct method *method, const struct wire_context *context)
{
	if (context->reader != 0 && !method->stream)
		return -EPROTOTYPE;
	if (!method->chained)
		return method->class_id;
	return context->class_min < GYRE_CLASSES ? MAX(method->class_id, context->class_min)
						 : -ELOOP;
}

/* Copies a REQUEST into its request. An eager body may bring its buffer along instead. */
static ALWAYS_INLINE void fill_request(struct request *request, struct link *link,
				       const struct message *message, bool rerun, bool is_short)
{
	const struct wire_header *header = message->header;
	uint32_t length = header->payload_len;

	request->history = (struct request_history){
		.on_link = true,
		.bulk = message->extension != NULL,
		.rerun = rerun,
	};
	request->traits = (struct request_traits){ .wire_flags = header->flags };
	request->on_cancel = NULL;
	request->payload_len = request->filled = length;
	request->reply_max = header->reply_max;
	copy_args(request, message->args, header->args_len);
	if (!is_short && !message->payload)
		request->filled = request->method->own_memory ? 0 : length;
	else if (!is_short && !wire_is_inline(length) && request->buffers.need.tier == TIER_SMALL &&
		 link->transport->exchange)
		buffers_exchange(&request->buffers, link);
	else if (likely(length > 0))
		move_bytes(request->buffers.iov->iov_base, message->payload, length);
	if (message->context)
		note_context(request, message->context);
	if (message->extension) {
		request->transfer.summed = request->transfer.garbled = false;
		transfer_note_exposure(request, message);
	}
}

static void take_any_request(struct link *link, const struct message *message);

/* Has a short REQUEST that has met with something unusual start over on the general way. */
static OUT_OF_LINE void retake_request(struct link *link, const struct wire_header *header)
{
	const uint8_t *args = (const uint8_t *)(header + 1);

	take_any_request(link, &(struct message){ .header = header,
						  .args = args,
						  .payload = args + align8(header->args_len) });
}

/* The class in which a request runs, or the error with which it is refused. */
static ALWAYS_INLINE int class_of(const struct method *method, const struct wire_context *context)
{
	return context ? class_in_context(method, context) : method->class_id;
}

/* Whether the server takes a call of that class and size now. If not, the client is told. */
static bool vet_request(struct gyre_session *session, struct server_slot *slot, int class_id,
			uint32_t bytes)
{
	if (class_id < 0) {
		server_slot_cancel(slot, class_id);
	} else if (bytes > session->terms.max_payload) {
		server_slot_explain(slot, bytes, session->terms.max_payload);
		server_slot_cancel(slot, -EMSGSIZE);
	} else if (session->shard->state != SHARD_SERVING) {
		server_slot_reopen(slot);
		server_slot_send_later(slot, MSG_WAIT);
	} else {
		return true;
	}
	return false;
}

/*
 * The way of every REQUEST, up to its handler. `is_short` is a constant, as for wire_read_as(). A
 * short request that is no new call, or that may be refused, starts over as any other.
 */
static ALWAYS_INLINE void take_request(struct gyre_session *session, struct link *link,
				       struct message message, bool is_short)
{
	const struct wire_header *header = message.header;
	uint32_t bytes = MAX(header->payload_len, header->reply_max);
	bool bulk = message.extension != NULL;

	if (is_short && unlikely(bytes >= session->short_limit)) {
		retake_request(link, header);
		return;
	}
	if (!is_short && unlikely(bulk != (bytes > link->eager_bytes))) {
		wire_violation(link, "a request's extension does not suit its sizes");
		return;
	}

	struct server_slot *slot;
	enum slot_claim claim = claim_slot(session, link, header, &slot);

	if (unlikely(claim == CLAIM_REFUSED))
		return;
	if (unlikely(claim == CLAIM_KNOWN) && is_short) {
		retake_request(link, header);
		return;
	}
	if (unlikely(claim == CLAIM_KNOWN) && !may_start(slot)) {
		take_duplicate(slot, &(struct message){ .header = header,
							.extension = message.extension });
		return;
	}

	size_t number = header->method;
	const struct method *method = likely(number < GYRE_METHODS)
					      ? session->shard->server->config.for_anybody[number]
					      : NULL;

	if (unlikely(!method) && !(method = access_find_method(slot, header->method)))
		return;
	if (!is_short && !vet_request(session, slot, class_of(method, message.context), bytes))
		return;

	uint64_t now = session->reactor->now;
	struct call_times times =
		client_clock_judge(&session->clock, header, slot->prompted_at, now);
	bool payload_follows = !is_short && !message.payload && !method->own_memory;

	slot->prompted_at = now;
	if (unlikely(may_be_late(&times, now, payload_follows))) {
		/* Only the client's clock decides: if the call is still alive, it comes again. */
		session->shard->stats.expired += times.deadline <= now;
		if (claim == CLAIM_NEW || !slot->request)
			server_slot_reopen(slot); /* only a call that was invited keeps its room */
		server_slot_send_later(slot, MSG_INVITE);
		return;
	}
	slot->expires = times.expires;
	reactor_timer_by(session->reactor, &session->expiry, times.expires);

	struct request *request =
		admit_by_size(session, slot, method, (uint8_t)class_of(method, message.context),
			      bytes, bulk, is_short);

	if (unlikely(!request) && is_short)
		request = admit_short(session, slot, method, header);
	if (unlikely(!request)) {
		server_slot_note_wait(slot, header, times.deadline,
				      message.context ? message.context->trace_id : 0);
		return;
	}
	request->deadline = times.deadline;
	request->start_by = (uint64_t)times.start_by;
	if (unlikely(request->method != method)) {
		request->method = method;
		request->stats = &request->shard->method_stats[method->index];
	}
	fill_request(request, link, &message, claim == CLAIM_KNOWN && slot->ran, is_short);
	assume(request->state == REQUEST_RESERVED);
	if (payload_follows)
		request_receive(request);
	else
		dispatch_handler(slot, request, now);
}

static OUT_OF_LINE void take_any_request(struct link *link, const struct message *message)
{
	take_request(link->owner, link, *message, false);
}

static void take_cancel(struct gyre_session *session, struct link *link,
			const struct wire_header *header)
{
	struct server_slot *slot;

	if (claim_slot(session, link, header, &slot) == CLAIM_REFUSED)
		return;
	server_slot_cancel(slot, -ECANCELED);

	/* The final message has to wait for the handler, but the caller's memory need not. */
	struct request *request = slot->request;

	if (request && request_is_held(request) && request->history.bulk) {
		request->history.owes_let_go = true;
		request_advance_later(request);
	}
}

/* The request that an ACK or DATA is about; or NULL if its call is over, or has been cancelled. */
static struct request *request_of(struct gyre_session *session, const struct wire_header *header)
{
	if (header->slot >= session->slot_count)
		return NULL;

	struct server_slot *slot = &session->slots[header->slot];
	struct request *request = slot->sequence == header->sequence ? slot->request : NULL;

	return request && !request->history.error ? request : NULL;
}

static void take_ack(struct request *request)
{
	if (request && state_in(request->state, REQUEST_KEPT, REQUEST_REPLYING))
		request_end(request, 0);
}

/* Whether the request has asked for its payload, and this is the next chunk of that. */
static bool awaits_chunk(const struct request *request, const struct wire_header *header,
			 const struct frame *frame)
{
	return request->transfer.state == TRANSFER_WANTED &&
	       header->offset == request->inbound_at + request->transfer.hold.moved &&
	       bulk_fits(frame, &request->inbound, request->transfer.hold.moved);
}

struct vector *server_receive_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	struct gyre_session *session = link->owner;
	const struct wire_header *header = bulk_header(frame);
	struct request *request = header ? request_of(session, header) : NULL;

	if (!request || !awaits_chunk(request, header, frame))
		return NULL;
	*at = request->transfer.hold.moved;
	return &request->inbound;
}

void server_receive_progress(struct link *link)
{
	struct gyre_session *session = link->owner;

	session->heard = HEARD_BY_ALL;
	if (pulse_report_is_due(&session->progress.pulse, session->reactor->now))
		session_send_later(session, MSG_PROGRESS);
}

static void take_data(struct gyre_session *session, struct link *link, const struct frame *frame)
{
	const struct wire_header *header = bulk_header(frame);
	struct request *request = header ? request_of(session, header) : NULL;

	if (header && !request)
		return;
	if (!header || !awaits_chunk(request, header, frame) ||
	    !bulk_receive(frame, &request->inbound, request->transfer.hold.moved)) {
		wire_violation(link, "it sent data that was not asked for");
		return;
	}
	request->transfer.hold.moved += frame->body_len;
	link->reactor->counters.framed_bytes += frame->body_len;
	progress_note_moved(session, TO_SERVER, frame->body_len);
	server_receive_progress(link);
	request_advance(request);
}

/* BYE acknowledges every reply. */
static void take_bye(struct gyre_session *session)
{
	for_each_server_slot(slot, session) {
		if (slot->request && slot->request->state == REQUEST_KEPT)
			request_end(slot->request, 0);
	}
	session_end(session, session->shard->state == SHARD_SERVING ? 0 : -ESHUTDOWN);
}

static void take_message(struct gyre_session *session, struct link *link,
			 const struct message *message, const struct frame *frame)
{
	const struct wire_header *header = message->header;

	switch (header->type) {
	case MSG_REQUEST:
		if (wire_payload_suits_size(header, frame, link->eager_bytes))
			take_any_request(link, message);
		else
			wire_violation(link, "a request's payload is not where its size puts it");
		break;
	case MSG_ACK:
		take_ack(request_of(session, header));
		break;
	case MSG_DATA:
		take_data(session, link, frame);
		break;
	case MSG_READY:
		if (!conduit_clear(link,
				   (struct clearance){ header->pieces, header->flags & WIRE_VOID }))
			wire_violation(link, "it is ready for pieces that were not announced");
		break;
	case MSG_CANCEL:
		take_cancel(session, link, header);
		break;
	case MSG_PING:
		session_send_later(session, MSG_PONG);
		break;
	case MSG_PONG:
		progress_take_pong(session, header);
		break;
	case MSG_INQUIRY:
		if (wire_read_run(link, message, &session->inquired))
			session_send_later(session, MSG_ENDED);
		break;
	case MSG_LIST:
		session->names_sent = 0;
		session_send_later(session, MSG_NAMES);
		break;
	case MSG_READ:
		streams_take_read(session, header);
		break;
	case MSG_CLOSE:
		streams_take_close(session, header);
		break;
	case MSG_BYE:
		take_bye(session);
		break;
	default:
		wire_violation(link, "it sent a message that no client sends");
	}
}

/* Returns the offset of the next message. */
static OUT_OF_LINE size_t read_any(struct link *link, const struct frame *frame, size_t offset)
{
	struct message message;

	if (wire_read(frame, &offset, &message))
		take_message(link->owner, link, &message, frame);
	else
		wire_violation(link, "a message does not fit its frame");
	return offset;
}

static OUT_OF_LINE void take_frame(struct link *link, const struct frame *frame)
{
	for (size_t offset = 0;; frame_prefetch_next(frame, offset)) {
		struct message message;

		if (wire_read_short(frame, &offset, MSG_REQUEST, &message))
			take_request(link->owner, link, message, true);
		else
			offset = read_any(link, frame, offset);
		if (offset >= frame->head_len || link->state != LINK_OPEN)
			return;
	}
}

void server_receive(struct link *link, const struct frame *frame)
{
	struct gyre_session *session = link->owner;
	struct message message;

	/* The turn may have begun long ago, and a handler must not start past its deadline. */
	session->reactor->now = clock_now();
	session->heard = HEARD_BY_ALL;
	if (wire_read_sole(frame, MSG_REQUEST, &message))
		take_request(session, link, message, true);
	else
		take_frame(link, frame);
}
