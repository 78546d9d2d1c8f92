/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel does with the server's messages. */
#include "rpc/bulk.h"
#include "rpc/client/channel.h"
#include "transport/check.h"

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

static inline void vacate(struct gyre_channel *channel, struct slot *slot, bool owes_ack)
{
	slot->call = NULL;
	slot->order = 0;
	if (likely(owes_ack))
		SLIST_INSERT_HEAD(&channel->unacknowledged, slot, entry);
	else
		SLIST_INSERT_HEAD(&channel->vacant, slot, entry);
}

/* The server has had its last word. Returns the call, if its result is still open. */
static struct call *free_slot(struct gyre_channel *channel, struct slot *slot, uint8_t flags)
{
	struct call *call = slot->call;

	vacate(channel, slot, flags & WIRE_KEPT);
	channel->cancels_owed -= slot->owes_cancel;
	slot->cancelled = slot->owes_cancel = false;
	if (flags & WIRE_URGENT) {
		channel->acks_due = true;
		link_schedule(channel->link);
	}
	if (unlikely(channel->watchful))
		channel_defer_chores(channel);
	if (unlikely(!call))
		return NULL;
	call->slot = NULL;
	if (call->is.exposed)
		call_revoke(call);
	return likely(call->state != CALL_ENDING) ? call : NULL;
}

/*
 * Whether all of a bulk reply's payload is in the call's memory. If not, this fails the link. Only
 * the server's device can count what it has written by WRITE, so that part is taken on its word, or
 * on its checksum.
 */
static bool bulk_reply_is_whole(struct call *call, const struct wire_header *header)
{
	struct link *link = call->channel->link;

	if (!call->is.writable && call->hold.moved != header->payload_len) {
		wire_violation(link, "a reply came without all of its payload");
		return false;
	}
	if (!(header->flags & WIRE_SUMMED) ||
	    header->checksum == check_sum_vector(&call->reply, 0, header->payload_len))
		return true;
	call->is.garbled = true;
	call->is.writable = false;
	call->hold.moved = 0;
	return check_mismatch(link, "a reply's payload");
}

static void take_reply(struct gyre_channel *channel, struct slot *slot,
		       const struct message *message, const struct frame *frame)
{
	const struct wire_header *header = message->header;
	struct link *link = channel->link;
	struct call *call = slot->call;

	if (unlikely(!wire_payload_in_place(header, frame, link->eager_bytes) ||
		     (call && header->payload_len > (call->is.own_reply ? call->reply.length
									: link->eager_bytes)))) {
		wire_violation(link, "a reply is longer than its call allows");
		return;
	}
	if (header->payload_len > link->eager_bytes && unsettled_call(slot) &&
	    !bulk_reply_is_whole(call, header))
		return;
	call = free_slot(channel, slot, header->flags);
	if (likely(call))
		call_take_reply(call, message);
}

/* The usual reply is eager, and all that its call waits for. For any other this does nothing. */
static ALWAYS_INLINE bool take_usual_reply(struct gyre_channel *channel, struct message message)
{
	const struct wire_header *header = message.header;
	struct slot *slot = slot_of(channel, header);
	struct call *call = likely(slot) ? slot->call : NULL;

	if (unlikely(!call || call->state != CALL_SENT || call->hold.count > 0 ||
		     (header->flags & WIRE_URGENT) || !channel->plain_link ||
		     (header->payload_len > call->reply.length && call->is.own_reply)))
		return false;
	vacate(channel, slot, header->flags & WIRE_KEPT);
	call->slot = NULL;
	call_complete_at_once(channel, call, &message);
	return true;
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

/*
 * Whether a chunk leaves no hole in the reply. It may start earlier than the last one ended, if the
 * handler has run again; and later, if the bytes between were written by WRITE on an earlier link.
 */
static bool continues_reply(const struct call *call, const struct wire_header *header,
			    const struct frame *frame)
{
	return call->state == CALL_SENT && bulk_fits(header, frame, &call->reply) &&
	       (header->offset <= call->hold.moved || call->is.writable);
}

static void take_data(struct gyre_channel *channel, struct call *call, const struct frame *frame)
{
	const struct wire_header *header = bulk_header(frame);

	if (header && !call)
		return;
	if (!header || !continues_reply(call, header, frame) ||
	    !bulk_receive(header, frame, &call->reply)) {
		wire_violation(channel->link, "it sent data that does not continue a reply");
		return;
	}
	call->hold.moved = header->offset + frame->body_len;
}

struct vector *client_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	struct gyre_channel *channel = link->owner;
	const struct wire_header *header = bulk_header(frame);
	struct call *call = header ? unsettled_call(slot_of(channel, header)) : NULL;

	channel->heard = true;
	if (!call || !continues_reply(call, header, frame))
		return NULL;
	/* What the chunk overwrites no longer counts, should it never end or prove damaged. */
	*at = call->hold.moved = header->offset;
	return &call->reply;
}

static void take_other(struct gyre_channel *channel, struct slot *slot,
		       const struct message *message, const struct frame *frame)
{
	const struct wire_header *header = message->header;
	struct call *call = unsettled_call(slot);
	struct server_run run;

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
		take_data(channel, call, frame);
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
	case MSG_ENDED:
		if (wire_read_run(channel->link, message, &run))
			doubts_note_ended(channel, run);
		break;
	default:
		wire_violation(channel->link, "it sent a message that no server sends");
	}
}

/* Returns where the next message starts. */
static OUT_OF_LINE const uint8_t *take_message(struct gyre_channel *channel,
					       const struct frame *frame, const uint8_t *at)
{
	uint32_t offset = (uint32_t)(at - frame->head);
	struct message message;

	if (unlikely(!wire_read(frame, &offset, &message))) {
		wire_violation(channel->link, "a message does not fit its frame");
		return at;
	}

	struct slot *slot = slot_of(channel, message.header);

	if (likely(message.header->type == MSG_REPLY && slot))
		take_reply(channel, slot, &message, frame);
	else
		take_other(channel, slot, &message, frame);
	return frame->head + offset;
}

static OUT_OF_LINE void take_with_body(struct gyre_channel *channel, const struct frame *frame)
{
	struct message eager;

	if (!wire_read_eager(channel->link, frame, MSG_REPLY, &eager) ||
	    !take_usual_reply(channel, eager))
		take_message(channel, frame, frame->head);
}

static OUT_OF_LINE void take_pack(struct gyre_channel *channel, const struct frame *frame)
{
	const struct link *link = channel->link;
	const uint8_t *end = frame->head + frame->head_len;

	calls_share_clock(channel);
	for (const uint8_t *at = frame->head; at < end && likely(link->state == LINK_OPEN);) {
		struct message message;
		size_t length = wire_read_short(at, (size_t)(end - at), MSG_REPLY, &message);

		link_read_ahead(link, (size_t)(at - frame->head));
		if (likely(length > 0 && take_usual_reply(channel, message)))
			at += length;
		else
			at = take_message(channel, frame, at);
	}
	calls_unshare_clock(channel);
}

static OUT_OF_LINE void take_frame(struct gyre_channel *channel, const struct frame *frame)
{
	const struct link *link = channel->link;

	if (unlikely(channel->silent))
		client_heard_again(channel);
	if (unlikely(link->state != LINK_OPEN))
		return;
	if (frame->body_len > 0)
		take_with_body(channel, frame);
	else
		take_pack(channel, frame);
}

void client_receive(struct link *link, const struct frame *frame)
{
	struct gyre_channel *channel = link->owner;
	struct message lone;

	channel->heard = true;
	if (unlikely(channel->silent || !wire_read_lone(frame, MSG_REPLY, &lone) ||
		     !take_usual_reply(channel, lone)))
		take_frame(channel, frame);
	/* Slots that the callbacks have not used again go to other calls, or are acknowledged. */
	if (channel_owes_acks(channel) || !TAILQ_EMPTY(&channel->fresh))
		channel_schedule(channel);
}
