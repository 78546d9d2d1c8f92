/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel sends, when its link asks: short words first, then requests, then bulk data. */
#include "env/clock.h"
#include "rpc/bulk.h"
#include "rpc/client/channel.h"
#include "transport/check.h"

/* How long a reply may go unacknowledged when no other traffic carries the word. */
#define ACK_DELAY_NS (5 * GYRE_MSEC)

enum sent {
	SENT,
	LINK_FULL,
	NO_WINDOWS
};

static bool send_on_slot(struct link *link, enum message_type type, const struct slot *slot)
{
	struct wire_header header = {
		.type = (uint8_t)type,
		.slot = slot->index,
		.sequence = slot->sequence,
	};

	return wire_send(link, header);
}

static bool send_cancels(struct gyre_channel *channel, struct link *link)
{
	for (struct slot *slot = channel->slots; channel->cancels_owed > 0; slot++) {
		if (!slot->owes_cancel)
			continue;
		if (!send_on_slot(link, MSG_CANCEL, slot))
			return false;
		slot->owes_cancel = false;
		channel->cancels_owed--;
	}
	return true;
}

static void send_acks(struct gyre_channel *channel, struct link *link)
{
	struct slot *slot;

	while ((slot = SLIST_FIRST(&channel->unacknowledged))) {
		if (!send_on_slot(link, MSG_ACK, slot))
			return;
		SLIST_REMOVE_HEAD(&channel->unacknowledged, entry);
		SLIST_INSERT_HEAD(&channel->vacant, slot, entry);
	}
	channel->acks_due = false;
}

/* A request on a slot acknowledges the reply before it. */
static inline void take_slot(struct gyre_channel *channel, struct call *call)
{
	struct slot_stack *stack =
		likely(channel_owes_acks(channel)) ? &channel->unacknowledged : &channel->vacant;
	struct slot *slot = SLIST_FIRST(stack);

	SLIST_REMOVE_HEAD(stack, entry);
	slot->sequence++;
	slot->order = call->order;
	slot->call = call;
	call->slot = slot;
}

/* Counts the segments to expose each way. A direction with none travels as frames. */
static enum sent plan_exposure(struct call *call, struct link *link, uint8_t count[DIRECTIONS])
{
	struct gyre_channel *channel = call->channel;
	struct vector *vectors[DIRECTIONS] = { &call->payload, &call->reply };
	unsigned left = channel->terms.segments;

	if (!link->remote)
		return SENT;
	for (unsigned way = 0; way < DIRECTIONS; way++) {
		if (vectors[way]->length > link->eager_bytes &&
		    !(way == TO_CLIENT && call->is.garbled))
			count[way] = (uint8_t)link->remote->segments(link, vectors[way], left);
		left -= count[way];
	}
	if (left == channel->terms.segments)
		return SENT;
	if (call->queue != &channel->windowless && !TAILQ_EMPTY(&channel->windowless))
		return NO_WINDOWS;

	int error = link->remote->prepare(link, channel->terms.segments - left);

	if (error == -ENOTSUP)
		count[TO_SERVER] = count[TO_CLIENT] = 0;
	return error == -EAGAIN ? NO_WINDOWS : SENT;
}

/* Writes what follows the header of a bulk call. Returns its end. */
static uint8_t *write_extension(struct call *call, struct link *link, struct wire_header *header,
				const uint8_t count[DIRECTIONS])
{
	struct wire_extension *extension = (void *)(header + 1);

	*extension = (struct wire_extension){
		.received = call->hold.moved,
		.count = { count[TO_SERVER], count[TO_CLIENT] },
	};
	if (link->checked && count[TO_SERVER] > 0) {
		header->flags |= WIRE_SUMMED;
		header->checksum = check_sum_vector(&call->payload, 0, call->payload.length);
	}
	if (call->is.garbled)
		header->flags |= WIRE_RECOUNT;
	if (count[TO_SERVER] > 0)
		link->remote->expose(link, &call->payload, TO_SERVER, extension->segments,
				     &call->hold);
	if (count[TO_CLIENT] > 0)
		link->remote->expose(link, &call->reply, TO_CLIENT,
				     extension->segments + count[TO_SERVER], &call->hold);
	call->is.exposed = count[TO_SERVER] + count[TO_CLIENT] > 0;
	call->is.writable |= count[TO_CLIENT] > 0;
	return (uint8_t *)extension + wire_extension_len(count[TO_SERVER] + count[TO_CLIENT]);
}

static ALWAYS_INLINE void write_header(struct wire_header *header,
				       const struct gyre_channel *channel, const struct call *call,
				       uint8_t flags, uint64_t now)
{
	const struct terms *terms = &channel->terms;

	*header = (struct wire_header){
		.type = MSG_REQUEST,
		.flags = flags,
		.slot = call->slot->index,
		.sequence = call->slot->sequence,
		.method = call->method,
		.args_len = call->args_len,
		.payload_len = call->payload.length,
		.reply_max = call->is.own_reply ? call->reply.length
						: MIN(terms->eager_bytes, terms->max_payload),
		.time_left = (uint32_t)(time_between(now, call->deadline) >> WIRE_TICK_SHIFT) + 1,
		.sent_at = (uint32_t)(now >> WIRE_TICK_SHIFT),
	};
}

static inline void note_sent(struct call *call)
{
	call->is.sent = call->is.unanswered = true;
	call->state = CALL_SENT;
}

/* The pump does not see a request that leaves at once, and would go on waiting for one. */
static inline void hasten_acks(struct gyre_channel *channel, struct link *link)
{
	if (unlikely(channel_owes_acks(channel))) {
		channel->acks_due = true;
		link_schedule(link);
	}
}

/* A new call that is short, and has no other ahead of it, goes straight into the open frame. */
ALWAYS_INLINE bool call_send_at_once(struct gyre_channel *channel, struct call *call)
{
	struct link *link = channel->plain_link;
	uint32_t payload_len = call->payload.length;
	size_t length = wire_short_len(call->args_len, payload_len);

	if (unlikely(!link || !link_has_room(link, length) || payload_len >= BODY_MIN ||
		     call->reply.length > EAGER_MIN || !TAILQ_EMPTY(&channel->fresh)))
		return false;
	/* A host's next turn may be far off, and the header must say what time is left then. */
	if (unlikely(!link->flush_follows) && !channel->reactor->in_turn)
		return false;
	if (unlikely(!channel_has_free_slot(channel)))
		return false;

	struct wire_header *header = (struct wire_header *)link->tx;

	take_slot(channel, call);
	write_header(header, channel, call, WIRE_INLINE, call->started);
	note_sent(call);
	link_append_in_turn(link, length);
	hasten_acks(channel, link);
	wire_write_inline((uint8_t *)(header + 1), call->args, call->args_len, &call->payload,
			  call->payload.length);
	return true;
}

/* Any other new call. One with an eager body may leave at once, in answer to a lone frame. */
OUT_OF_LINE void call_send_or_queue(struct gyre_channel *channel, struct call *call)
{
	struct link *link = channel->plain_link;

	if (link && wire_may_send_at_once(link, call->args_len, &call->payload) &&
	    call->reply.length <= link->eager_bytes && channel_has_free_slot(channel) &&
	    TAILQ_EMPTY(&channel->fresh) && TAILQ_EMPTY(&channel->uploads)) {
		take_slot(channel, call);
		write_header((struct wire_header *)link->tx, channel, call, 0, call->started);
		if (wire_send_at_once(link, call->args, call->args_len, &call->payload,
				      &call->hold)) {
			note_sent(call);
			hasten_acks(channel, link);
			return;
		}
	}
	call_requeue(call);
}

static inline enum sent send_request(struct gyre_channel *channel, struct link *link,
				     struct call *call)
{
	uint32_t payload_len = call->payload.length;
	uint32_t head_len =
		sizeof(struct wire_header) + wire_inline_len(call->args_len, payload_len);
	bool extended = MAX(payload_len, call->reply.length) > link->eager_bytes;
	uint8_t count[DIRECTIONS] = { 0, 0 };
	uint8_t *at = link_reserve(link, extended ? HEAD_MAX : head_len,
				   wire_body_len(payload_len, link->eager_bytes));

	if (unlikely(!at))
		return LINK_FULL;
	if (unlikely(extended) && plan_exposure(call, link, count) == NO_WINDOWS)
		return NO_WINDOWS;
	if (likely(!call->slot))
		take_slot(channel, call);

	struct wire_header *header = (struct wire_header *)at;

	write_header(header, channel, call,
		     (payload_len < BODY_MIN ? WIRE_INLINE : 0) | (extended ? WIRE_EXTENDED : 0),
		     channel->reactor->now);
	at = unlikely(extended) ? write_extension(call, link, header, count) : at + sizeof(*header);
	wire_finish(link, at, call->args, call->args_len, &call->payload, &call->hold);

	channel->counters.resent += call->is.sent;
	note_sent(call);
	call_dequeue(call);
	return SENT;
}

static inline bool may_start(const struct gyre_channel *channel, const struct call *call)
{
	return call->slot || (channel_has_free_slot(channel) && channel->plain_link);
}

/* False if the link is full. */
static bool send_requests(struct gyre_channel *channel, struct link *link, struct call_queue *queue)
{
	struct call *call;

	/* The server relies on a stamp being no older than the message that prompted the request.
	 */
	if (!TAILQ_EMPTY(queue))
		channel->reactor->now = clock_now();
	while ((call = TAILQ_FIRST(queue)) && may_start(channel, call)) {
		enum sent sent = send_request(channel, link, call);

		if (likely(sent == SENT))
			continue;
		if (sent == LINK_FULL || queue == &channel->windowless)
			return sent != LINK_FULL;
		/* It keeps its place by taking its slot, and small calls pass it. */
		if (!call->slot)
			take_slot(channel, call);
		call_enqueue(call, &channel->windowless);
	}
	return true;
}

static void send_uploads(struct gyre_channel *channel, struct link *link, uint32_t budget)
{
	struct call *call;

	for (uint32_t spent = 0; (call = TAILQ_FIRST(&channel->uploads));) {
		uint32_t before = call->uploaded;

		if (spent >= budget) {
			link_schedule_next_turn(link);
			return;
		}
		call->uploaded += bulk_send(link, call->slot->index, call->slot->sequence,
					    &call->payload, before, &call->hold);
		if (call->uploaded == before)
			return;
		channel->uploads_passed_over = false;
		spent += call->uploaded - before;
		if (call->uploaded == call->payload.length) {
			call->state = CALL_SENT;
			call_dequeue(call);
		} else if (bulk_quantum_spent(before, call->uploaded)) {
			call_enqueue(call, &channel->uploads);
		}
	}
}

/* Requests that keep a link full take turns with the uploads, a chunk at a time. */
static inline bool send_fresh(struct gyre_channel *channel, struct link *link)
{
	if (likely(TAILQ_EMPTY(&channel->uploads)))
		return send_requests(channel, link, &channel->fresh);
	if (channel->uploads_passed_over)
		send_uploads(channel, link, 1);

	const struct call *first = TAILQ_FIRST(&channel->fresh);
	bool has_room = send_requests(channel, link, &channel->fresh);

	channel->uploads_passed_over |= first != TAILQ_FIRST(&channel->fresh);
	return has_room;
}

void client_pump(struct link *link)
{
	struct gyre_channel *channel = link->owner;
	const uint8_t *idle = link->tx;

	if (unlikely(channel->words_owed) &&
	    !wire_send_words(link, &channel->words_owed, &channel->doubts.list[0].run))
		return;
	if (unlikely(channel->session.leaving))
		return;
	if (unlikely(channel->cancels_owed > 0) && !send_cancels(channel, link))
		return;
	if (unlikely(!TAILQ_EMPTY(&channel->windowless)) &&
	    !send_requests(channel, link, &channel->windowless))
		return;
	if (unlikely(!TAILQ_EMPTY(&channel->again)) &&
	    !send_requests(channel, link, &channel->again))
		return;
	if (!send_fresh(channel, link))
		return;

	/* Acknowledgements ride along if a frame is going anyway, or else wait a little for one. */
	if (!channel_owes_acks(channel))
		channel->acks_due = false;
	else if (channel->acks_due || (link->tx && link->tx != idle))
		send_acks(channel, link);
	else
		reactor_timer(channel->reactor, &channel->ack_timer,
			      channel->reactor->now + ACK_DELAY_NS);
	if (unlikely(!TAILQ_EMPTY(&channel->uploads)))
		send_uploads(channel, link, BULK_BUDGET);
}
