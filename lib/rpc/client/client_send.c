/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel sends in its link's pump. */
#include "rpc/client/client_send.h"

#include "rpc/bulk.h"
#include "rpc/client/placing.h"
#include "transport/check.h"

/* How long a reply may go unacknowledged when no other traffic carries the ACK. */
#define ACK_DELAY_NS (5 * GYRE_MSEC)

/*
 * Each window takes a bind and an invalidation, which both hold the send queue up. More than a few
 * short ones cost more than the round trip that the conduit adds to a reply.
 */
#define FEW_WINDOWS             4U
#define WINDOW_BYTES_WORTHWHILE (64U << 10)

/*
 * Whether the server may hold a reply for which the call has now found memory. The calls that have
 * the windows may be waiting for that reply's room, so this one must not wait for them.
 */
static bool has_reply_waiting(const struct call *call)
{
	return (call->flags & GYRE_CALL_ANY_REPLY) && call->reply.iov;
}

static struct vector *memory_of(struct call *call, enum direction way)
{
	return way == TO_SERVER ? &call->payload : &call->reply;
}

/* Whether a call's memory for that direction is to move in place, if it can. */
static bool may_move_in_place(struct call *call, const struct link *link, enum direction way)
{
	return memory_of(call, way)->length > link->eager_bytes &&
	       !(way == TO_CLIENT && call->history.garbled);
}

/* The grain at which the link's conduit can move that memory, or 0. */
static uint8_t grain_of(struct call *call, struct link *link, enum direction way)
{
	if (!may_move_in_place(call, link, way))
		return 0;
	return conduit_grain(link, way == TO_SERVER ? CONDUIT_OUT : CONDUIT_IN,
			     (struct chunk_memory){ .vector = memory_of(call, way) });
}

/* How many windows that memory needs, up to `max`; or 0 if it is not to have any. */
static uint8_t count_windows(struct call *call, struct link *link, enum direction way, unsigned max)
{
	struct vector *memory = memory_of(call, way);
	unsigned count = may_move_in_place(call, link, way)
				 ? link->remote->segments(link, memory, way, max)
				 : 0;
	bool scattered = count > FEW_WINDOWS && memory->length / count < WINDOW_BYTES_WORTHWHILE;

	return scattered && grain_of(call, link, way) > 0 ? 0 : (uint8_t)count;
}

bool client_send_plan_exposure(struct call *call, struct link *link, struct exposure *exposure)
{
	struct gyre_channel *channel = call->channel;
	unsigned total = 0;

	if (!link->remote)
		return true;
	for (unsigned way = 0; way < DIRECTIONS; way++) {
		exposure->count[way] =
			count_windows(call, link, way, channel->session.terms.segments - total);
		total += exposure->count[way];
	}
	if (total == 0)
		return true;
	if (call->state != CALL_NEEDS_WINDOWS && !has_reply_waiting(call) &&
	    call_table_first(&channel->calls, CALL_NEEDS_WINDOWS))
		return false;

	int error = link->remote->prepare(link, total);

	/* The calls that have the windows may be waiting for this one, if it is of a higher class.
	 */
	if (error == -ENOTSUP ||
	    (error == -ENOBUFS && (channel->session.has_classes || has_reply_waiting(call)))) {
		*exposure = (struct exposure){ { 0, 0 } };
		return true;
	}
	return error == 0;
}

uint8_t *client_send_extension(struct call *call, struct link *link, struct wire_header *header,
			       struct exposure exposure)
{
	struct wire_extension *extension = (void *)(header + 1);
	uint8_t reads = exposure.count[TO_SERVER], writes = exposure.count[TO_CLIENT];

	*extension = (struct wire_extension){
		.received = call->history.received,
		.count = { reads, writes },
		.grain = { reads > 0 ? 0 : grain_of(call, link, TO_SERVER),
			   writes > 0 ? 0 : grain_of(call, link, TO_CLIENT) },
	};
	call->history.reply_waits = false;
	link->reactor->counters.exposed_bytes +=
		(reads > 0 ? call->payload.length : 0) + (writes > 0 ? call->reply.length : 0);
	if (link->checked && (reads > 0 || extension->grain[TO_SERVER] > 0)) {
		header->flags |= WIRE_SUMMED;
		header->checksum = check_sum_vector(&call->payload, 0, call->payload.length);
	}
	if (call->history.garbled)
		header->flags |= WIRE_RECOUNT;
	call->history.in_place = call->payload.length > 0 &&
				 !((call->flags & GYRE_CALL_ANY_REPLY) && call->unsized.bundle) &&
				 call->reply.length > link->eager_bytes &&
				 method_set_has(&call->channel->session.idempotent, call->method) &&
				 vectors_may_overlap(&call->payload, &call->reply);
	if (call->history.in_place)
		header->flags |= WIRE_ONCE;
	if (reads > 0)
		link->remote->expose(link, &call->payload, TO_SERVER, extension->segments,
				     &call->hold);
	if (writes > 0)
		link->remote->expose(link, &call->reply, TO_CLIENT, extension->segments + reads,
				     &call->hold);
	call->history.exposed = reads + writes > 0;
	call->history.writable |= writes > 0;
	call->history.overwritten |= writes > 0;
	return (uint8_t *)extension + wire_extension_len(reads + writes);
}

uint8_t *client_send_context(const struct call *call, struct wire_header *header, uint8_t *at)
{
	header->flags |= WIRE_CONTEXT;
	*(struct wire_context *)at = (struct wire_context){
		.trace_id = call_trace_id(call),
		.reader = call->flags & CALL_READER ? call->reader : 0,
		.class_min = (uint8_t)context_class(call->flags),
	};
	return at + sizeof(struct wire_context);
}

static bool may_take_slot(const struct gyre_channel *channel)
{
	return channel->state == CHANNEL_UP && slots_have_free(&channel->slots);
}

/*
 * Fails a queued call that could no longer get there and back. The first of a long queue is always
 * about to expire, and sending it would only make the next one late too.
 */
static bool shed(struct gyre_channel *channel, struct call *call, uint64_t now)
{
	uint64_t round_trip = pulse_round_trip(&channel->heartbeat.pulse);

	if (likely(round_trip == 0) || call->state != CALL_NEEDS_SLOT ||
	    now + 2 * round_trip < call->deadline || now < call->started + round_trip ||
	    !TAILQ_NEXT(call, entry))
		return false;
	call_fail(call, -ETIMEDOUT);
	call->failure.measure = (uint32_t)(round_trip / GYRE_USEC) + 1;
	return true;
}

/* Sends the requests of the calls in that state. False if the link is full. */
static OUT_OF_LINE bool send_queue(struct gyre_channel *channel, struct link *link,
				   enum call_state state)
{
	uint64_t now = channel->config.reactor->now = clock_now();
	struct call *call;

	while ((call = call_table_first(&channel->calls, state)) &&
	       (call->slot || may_take_slot(channel))) {
		if (shed(channel, call, now))
			continue;
		if (unlikely(call->flags & CALL_READER) && !channel->session.knows_extensions) {
			call_give_up(call, -EPROTONOSUPPORT);
			continue;
		}

		/* The REQUEST that brings memory for a reply is part of the call's usual way. */
		bool repeated = call->history.sent && !call->history.sized;
		enum send_result outcome =
			client_send_request(channel, link, call, WIRE_IN_PUMP, call->flags, now);

		if (likely(outcome == SEND_DONE)) {
			channel->stats.resent += repeated;
			call->history.sized = false;
			continue;
		}
		if (outcome == SEND_LACKS_SPACE || state == CALL_NEEDS_WINDOWS)
			return outcome != SEND_LACKS_SPACE;
		/* It keeps its place by taking its slot, and small calls pass it. */
		if (!call->slot)
			call->slot = slots_take(&channel->slots, call);
		call_move(&channel->calls, call, CALL_NEEDS_WINDOWS);
		if (has_reply_waiting(call)) {
			TAILQ_REMOVE(&channel->calls.queues[CALL_NEEDS_WINDOWS], call, entry);
			TAILQ_INSERT_HEAD(&channel->calls.queues[CALL_NEEDS_WINDOWS], call, entry);
		}
	}
	return true;
}

static inline bool send_requests(struct gyre_channel *channel, struct link *link,
				 enum call_state state)
{
	return !call_table_first(&channel->calls, state) || send_queue(channel, link, state);
}

/* Fails calls that are nested too deep, as the server would: no slot is spared for them. */
static void refuse_too_deep(struct gyre_channel *channel)
{
	channel->queued_classes &= ~(1U << CLASS_TOO_DEEP);
	for_each_call(call, &channel->calls) {
		if (call->state == CALL_NEEDS_SLOT && call_class(call) == CLASS_TOO_DEEP)
			call_fail(call, -ELOOP);
	}
}

/* With no regular slot free, gives the first queued call of each class that class's spare one. */
static OUT_OF_LINE void lend_spare_slots(struct gyre_channel *channel)
{
	if (channel->queued_classes >> CLASS_TOO_DEEP & 1)
		refuse_too_deep(channel);
	for (unsigned class_id = 1; class_id < GYRE_CLASSES; class_id++) {
		struct slot *spare = slots_spare(&channel->slots, class_id);
		struct call *call = call_table_first(&channel->calls, CALL_NEEDS_SLOT);

		if (!spare || !(channel->queued_classes >> class_id & 1))
			continue;
		while (call && call_class(call) != class_id)
			call = TAILQ_NEXT(call, entry);
		if (!call) {
			channel->queued_classes &= ~(1U << class_id);
			continue;
		}
		call->slot = slot_take(spare, call);
		call_queue_to_send(call);
	}
}

/* Has the uploads that are much shorter than this one, the first, go before it. */
static void let_short_ones_pass(struct call_queue *queue, struct call *call)
{
	for (struct call *next, *other = TAILQ_NEXT(call, entry); other; other = next) {
		next = TAILQ_NEXT(other, entry);
		if (!bulk_may_pass(other->upload_end - other->uploaded,
				   call->upload_end - call->uploaded))
			continue;
		TAILQ_REMOVE(queue, other, entry);
		TAILQ_INSERT_BEFORE(call, other, entry);
	}
}

static void send_uploads(struct gyre_channel *channel, struct link *link, uint32_t budget)
{
	struct call *call;

	for (uint32_t spent = 0; (call = call_table_first(&channel->calls, CALL_UPLOADING));) {
		uint32_t before = call->uploaded;

		if (spent >= budget) {
			link_schedule_next_turn(link);
			return;
		}
		call->uploaded += bulk_send(link, call->slot->index, call->slot->sequence,
					    &call->payload, before, call->upload_end, &call->hold);
		if (call->uploaded == before)
			return;
		channel->uploads_passed_over = false;
		spent += call->uploaded - before;
		if (call->uploaded == call->upload_end)
			call_move(&channel->calls, call, CALL_SENT);
		else if (bulk_quantum_spent(before, call->uploaded))
			let_short_ones_pass(&channel->calls.queues[CALL_UPLOADING], call);
	}
}

/* New requests that keep a link full take turns with the uploads, a chunk at a time. */
static bool send_new_requests(struct gyre_channel *channel, struct link *link)
{
	if (likely(!call_table_first(&channel->calls, CALL_UPLOADING)))
		return send_requests(channel, link, CALL_NEEDS_SLOT);
	if (channel->uploads_passed_over)
		send_uploads(channel, link, 1);

	const struct call *first = call_table_first(&channel->calls, CALL_NEEDS_SLOT);
	bool has_space = send_requests(channel, link, CALL_NEEDS_SLOT);

	channel->uploads_passed_over |= first != call_table_first(&channel->calls, CALL_NEEDS_SLOT);
	return has_space;
}

/* BYE ends the streams at the server, which should first hear how far they have been read. */
static OUT_OF_LINE bool send_pending(struct gyre_channel *channel, struct link *link)
{
	if ((channel->pending & WIRE_PENDING(MSG_READY)) && !placing_send_ready(link))
		return false;
	channel->pending &= ~WIRE_PENDING(MSG_READY);
	return (!(channel->pending & WIRE_PENDING(MSG_BYE)) ||
		readers_pump(&channel->readers, link)) &&
	       wire_send_pending(link, &channel->pending, &channel->fences.doubts[0].run);
}

void client_send_pump(struct link *link)
{
	struct gyre_channel *channel = link->owner;
	struct gyre_reactor *reactor = channel->config.reactor;
	struct slots *slots = &channel->slots;
	const uint8_t *tx_before = link->tx;

	if ((channel->pending && !send_pending(channel, link)) || channel->state == CHANNEL_LEAVING)
		return;
	/* The CANCEL of a reader's call must precede its CLOSE, or a stream could come of it later.
	 */
	if ((slots->cancelling > 0 && !slots_send_cancels(slots, link)) ||
	    (unlikely(channel->readers.have_messages) && !readers_pump(&channel->readers, link)) ||
	    !send_requests(channel, link, CALL_NEEDS_WINDOWS) ||
	    !send_requests(channel, link, CALL_NEEDS_RESEND) || !send_new_requests(channel, link))
		return;
	if (unlikely(call_table_first(&channel->calls, CALL_NEEDS_SLOT)) &&
	    channel->state == CHANNEL_UP)
		lend_spare_slots(channel);

	/* Acknowledgements ride along if a frame is going anyway, or else wait a little for one. */
	if (!slots_owe_acks(slots) && !slots->spare_owes_ack)
		slots->acks_urgent = false;
	else if (slots->acks_urgent || slots->spare_owes_ack || (link->tx && link->tx != tx_before))
		slots_send_acks(slots, link);
	else
		reactor_timer(reactor, &channel->ack_timer, reactor->now + ACK_DELAY_NS);
	if (unlikely(call_table_first(&channel->calls, CALL_UPLOADING)))
		send_uploads(channel, link, BULK_BUDGET);
}

void client_send_acks_now(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, ack_timer);

	if (!slots_owe_acks(&channel->slots))
		return;
	channel->slots.acks_urgent = true;
	channel_schedule_pump(channel);
}
