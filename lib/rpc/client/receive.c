/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel does with the server's messages. */
#include "rpc/bulk.h"
#include "rpc/client/channel.h"

/* The slot that a message is about, or NULL if that call is long over. */
static inline struct slot *slot_of(struct gyre_channel *channel, const struct wire_header *header)
{
	if (unlikely(header->slot >= channel->terms.slots))
		return NULL;

	struct slot *slot = &channel->slots[header->slot];

	return likely(slot->order != 0 && slot->sequence == header->sequence) ? slot : NULL;
}

static struct call *unsettled_call(const struct slot *slot)
{
	return slot && slot->call && slot->call->state != CALL_ENDING ? slot->call : NULL;
}

/* The server has had its last word. Returns the call, if its result is still open. */
static ALWAYS_INLINE struct call *free_slot(struct gyre_channel *channel, struct slot *slot,
					    uint8_t flags)
{
	struct call *call = slot->call;
	bool kept = flags & WIRE_KEPT;

	slot->call = NULL;
	slot->order = 0;
	slot->owes_ack = kept;
	channel->acks_owed += kept;
	channel->free_slots[channel->free_count++] = slot;
	if (unlikely(flags & WIRE_URGENT)) {
		channel->acks_due = true;
		link_schedule(channel->link);
	}
	if (unlikely(channel->fences > 0 || channel->session.draining))
		channel_defer_chores(channel);
	if (unlikely(slot->cancelled)) {
		channel->cancels_owed -= slot->owes_cancel;
		slot->cancelled = slot->owes_cancel = false;
	}
	if (unlikely(!call))
		return NULL;
	call->slot = NULL;
	if (unlikely(call->is.exposed))
		call_revoke(call);
	return likely(call->state != CALL_ENDING) ? call : NULL;
}

/* Its payload is known to be where its size puts it. */
static ALWAYS_INLINE void take_reply(struct gyre_channel *channel, struct slot *slot,
				     const struct message *message)
{
	uint32_t length = message->header->payload_len;
	struct call *call = slot->call;

	if (unlikely(call && length > call->reply.length) &&
	    (call->is.own_reply || length > channel->link->eager_bytes)) {
		wire_violation(channel->link, "a reply is longer than its call allows");
		return;
	}
	call = free_slot(channel, slot, message->header->flags);
	if (likely(call))
		call_take_reply(call, message);
}

/* The server says that the handler is not running for this call, and whether it has. */
static void note_answer(struct call *call, const struct wire_header *header)
{
	call->is.unanswered = false;
	call->is.ran |= (header->flags & WIRE_RAN) != 0;
}

static void take_failure(struct gyre_channel *channel, struct slot *slot,
			 const struct wire_header *header)
{
	struct call *call = free_slot(channel, slot, 0);

	if (!call)
		return;
	note_answer(call, header);
	call_fail(call, wire_error(header->error));
}

/* WAIT or INVITE. The server keeps nothing of the request, so its windows go too. */
static void take_deferral(struct call *call, const struct wire_header *header)
{
	if (call->state != CALL_SENT && call->state != CALL_DEFERRED)
		return;
	note_answer(call, header);
	call_revoke(call);
	call->state = CALL_DEFERRED;
	if (header->type == MSG_INVITE)
		call_requeue(call);
	else if (call->channel->session.draining)
		channel_defer_chores(call->channel);
}

static void take_want(struct call *call, const struct wire_header *header)
{
	struct gyre_channel *channel = call->channel;

	if (call->state != CALL_SENT || header->offset >= call->payload.length) {
		wire_violation(channel->link, "it wants data that the call does not have");
		return;
	}
	call->state = CALL_UPLOADING;
	call->uploaded = header->offset;
	call_enqueue(call, &channel->uploads);
	link_schedule(channel->link);
}

static void take_data(struct call *call, const struct wire_header *header,
		      const struct frame *frame)
{
	if (!bulk_fits(header, frame, &call->reply)) {
		wire_violation(call->channel->link, "data lies outside the call's memory");
		return;
	}
	bulk_receive(header, frame, &call->reply);
	call->received = header->offset + frame->body_len;
}

struct vector *client_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	struct gyre_channel *channel = link->owner;
	const struct wire_header *header = bulk_header(frame);
	struct call *call = header ? unsettled_call(slot_of(channel, header)) : NULL;

	channel->heard = true;
	if (!call || !bulk_fits(header, frame, &call->reply))
		return NULL;
	*at = header->offset;
	return &call->reply;
}

static void take_other(struct gyre_channel *channel, struct slot *slot,
		       const struct wire_header *header, const struct frame *frame)
{
	struct call *call = unsettled_call(slot);

	switch (header->type) {
	case MSG_REPLY:
	case MSG_PONG:
		break;
	case MSG_FAILURE:
		if (slot)
			take_failure(channel, slot, header);
		break;
	case MSG_WAIT:
	case MSG_INVITE:
		if (call)
			take_deferral(call, header);
		break;
	case MSG_WANT:
		if (call)
			take_want(call, header);
		break;
	case MSG_DATA:
		if (call)
			take_data(call, header, frame);
		break;
	case MSG_LET_GO:
		if (slot && slot->cancelled && slot->call)
			call_revoke(slot->call);
		break;
	case MSG_PING:
		client_owe(channel, MSG_PONG);
		break;
	case MSG_DRAINING:
		client_note_draining(channel);
		break;
	case MSG_SETTLED:
		channel->session.unsettled = false;
		channel_defer_chores(channel);
		break;
	default:
		wire_violation(channel->link, "it sent a message that no server sends");
	}
}

/* Returns where the next message starts. */
static OUT_OF_LINE uint32_t take_message(struct gyre_channel *channel, const struct frame *frame,
					 uint32_t offset)
{
	struct link *link = channel->link;
	struct message message;

	if (unlikely(!wire_read(frame, &offset, &message))) {
		wire_violation(link, "a message does not fit its frame");
		return frame->head_len;
	}

	struct slot *slot = slot_of(channel, message.header);

	if (message.header->type != MSG_REPLY || unlikely(!slot))
		take_other(channel, slot, message.header, frame);
	else if (unlikely(!wire_payload_in_place(message.header, frame, link->eager_bytes)))
		wire_violation(link, "a reply's payload is not where its size puts it");
	else
		take_reply(channel, slot, &message);
	return offset;
}

void client_receive(struct link *link, const struct frame *frame)
{
	struct gyre_channel *channel = link->owner;

	channel->heard = true;
	if (unlikely(channel->silent))
		client_heard_again(channel);

	for (size_t offset = 0; offset < frame->head_len && likely(link->state == LINK_OPEN);) {
		const struct wire_header *header = (const void *)(frame->head + offset);
		size_t length = wire_short_len(frame, offset, MSG_REPLY);
		struct slot *slot = likely(length > 0) ? slot_of(channel, header) : NULL;

		if (likely(slot)) {
			struct message message = wire_short_message(header);

			offset += length;
			take_reply(channel, slot, &message);
		} else {
			offset = take_message(channel, frame, (uint32_t)offset);
		}
	}
	/* The slots that the callbacks have not used again go to other calls, or are acknowledged. */
	if (channel->acks_owed > 0 || !TAILQ_EMPTY(&channel->fresh))
		link_schedule(link);
}
