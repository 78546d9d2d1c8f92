/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel does with the server's messages. */
#include "rpc/bulk.h"
#include "rpc/client/channel.h"
#include "rpc/client/placing.h"
#include "transport/check.h"

/* The slot's call, unless there is no such slot or the call's result has been settled. */
static inline struct call *unsettled_call(const struct slot *slot)
{
	return slot && slot->state == SLOT_TAKEN ? slot->call : NULL;
}

/* The server has sent its final message on the slot's call. `is_regular` is a constant. */
static ALWAYS_INLINE void release_slot(struct gyre_channel *channel, struct slot *slot,
				       uint8_t flags, bool is_regular)
{
	if (likely(slot->call))
		slot->call->slot = NULL;
	if (is_regular)
		slots_release_regular(&channel->slots, slot, flags);
	else
		slots_release(&channel->slots, slot, flags);
	if (!is_regular && unlikely(channel->slots.spare_owes_ack))
		channel_schedule_pump(channel);
	if (unlikely(channel->has_waiters))
		channel_schedule_review(channel);
}

/* The final message is of no use to the call, which has been settled or has failed. */
static OUT_OF_LINE void release_unused(struct gyre_channel *channel, struct slot *slot,
				       uint8_t flags)
{
	if (slot->call)
		call_revoke(slot->call);
	release_slot(channel, slot, flags, false);
}

/*
 * Whether all of a bulk reply's payload is in the call's memory. If not, this fails the link. Only
 * the server's device can count what it has written by WRITE, so that part is taken on its word, or
 * on its checksum.
 */
static bool bulk_reply_is_whole(struct call *call, const struct wire_header *header)
{
	struct call_history *history = &call->history;
	struct link *link = call->channel->link;

	if (!history->writable && history->received != header->payload_len) {
		wire_violation(link, "a reply came without all of its payload");
		return false;
	}
	if (!(header->flags & WIRE_SUMMED) ||
	    header->checksum == check_sum_vector(&call->reply, 0, header->payload_len))
		return true;
	history->garbled = true;
	history->writable = false;
	history->received = 0;
	return check_mismatch(link, "a reply's payload");
}

/*
 * A REPLY has overtaken its payload in the conduit. It counts as having arrived only when that has,
 * so if the link is lost meanwhile, the call is sent again as if the REPLY had been lost too.
 */
static void put_reply_aside(struct call *call, const struct wire_header *header, const void *args)
{
	struct wire_header *copy = call_waiting_reply(call);

	*copy = *header;
	memcpy(copy + 1, args, header->args_len);
	call->history.reply_waits = true;
	/* This cannot wait, since the REPLY's frame may have closed a window on the payload. */
	call_revoke(call);
}

static void take_any_reply(struct gyre_channel *channel, const struct wire_header *header,
			   const void *args, const void *payload);

/*
 * `is_short` is a constant: the message has its payload with it, and nothing unusual. This function
 * then takes only the reply to a regular slot's live call itself.
 */
static ALWAYS_INLINE void take_reply(struct gyre_channel *channel, struct message message,
				     bool is_short)
{
	const struct wire_header *header = message.header;
	struct slots *slots = &channel->slots;
	struct slot *slot =
		slots_find_among(slots, is_short ? slots->regular : slots->count, header);
	uint32_t length = header->payload_len;

	if (unlikely(!slot || slot->state != SLOT_TAKEN)) {
		if (is_short)
			take_any_reply(channel, header, message.args, message.payload);
		else if (slot)
			release_unused(channel, slot, header->flags);
		return;
	}

	struct call *call = slot->call;
	bool bulk = !is_short && !message.payload;

	if (unlikely(call->state != CALL_SENT ||
		     (call->reply.iov ? length > call->reply.length : bulk))) {
		wire_violation(channel->link,
			       "a reply is longer than its call allows, or too early");
		return;
	}
	if (bulk && call->landing > 0) {
		put_reply_aside(call, header, message.args);
		return;
	}
	if (bulk && !bulk_reply_is_whole(call, header))
		return;

	struct gyre_result result = {
		.outcome = GYRE_RAN,
		.status = header->status,
		.args = message.args,
		.args_len = header->args_len,
		.payload = call->reply.iov ? NULL : message.payload,
		.payload_len = length,
	};

	if (!is_short && (header->flags & WIRE_TEXT)) {
		result.args_len = 0;
		result.text = wire_read_text(channel->link, header, message.args);
		if (!result.text)
			return;
	}
	if (!is_short && (header->flags & WIRE_STREAM) && (call->flags & CALL_READER))
		readers_note_accepted(&channel->readers, call->reader);
	release_slot(channel, slot, header->flags, is_short);
	if (length > 0 && call->reply.iov && !bulk)
		vector_write(&call->reply, 0, message.payload, length);
	assume(call->state == CALL_SENT);
	if (likely(call->hold.count == 0))
		call_complete(&channel->calls, call, &result);
	else
		call_keep_reply(call, &result);
}

static OUT_OF_LINE void take_any_reply(struct gyre_channel *channel,
				       const struct wire_header *header, const void *args,
				       const void *payload)
{
	take_reply(channel, (struct message){ .header = header, .args = args, .payload = payload },
		   false);
}

/* The server says that the handler is not running for this call, and whether it has. */
static void note_answer(struct call *call, const struct wire_header *header)
{
	call->history.unanswered = false;
	call->history.ran |= (header->flags & WIRE_RAN) != 0;
}

static void take_failure(struct gyre_channel *channel, struct slot *slot,
			 const struct wire_header *header)
{
	struct call *call = unsettled_call(slot);

	release_unused(channel, slot, 0);
	if (!call)
		return;
	note_answer(call, header);
	call_fail(call, wire_error(header->error));
	call->failure.by_server = true;
	call->failure.measure = header->measure;
	call->failure.limit = header->limit;
	if (header->error == -ENOBUFS && (header->flags & WIRE_RAN))
		call->result.outcome = GYRE_RAN;
}

/* WAIT or INVITE. The server keeps nothing of the request, so the call's windows go too. */
static void take_deferral(struct call *call, const struct wire_header *header)
{
	struct gyre_channel *channel = call->channel;

	if (!call_is(call, STATES(CALL_SENT, CALL_DEFERRED)))
		return;
	note_answer(call, header);
	call_revoke(call);
	call_move(&channel->calls, call, CALL_DEFERRED);
	if (call->history.arriving)
		channel_schedule_review(channel); /* other replies may wait behind it */
	call->history.arriving = false;
	if (header->type == MSG_INVITE)
		call_queue_to_send(call);
	else if (channel_is_draining(channel))
		channel_schedule_review(channel);
}

static void take_want(struct call *call, const struct wire_header *header)
{
	struct gyre_channel *channel = call->channel;
	uint32_t end = header->end ?: call->payload.length;

	if (call->state != CALL_SENT || header->offset >= end || end > call->payload.length) {
		wire_violation(channel->link, "it wants data that the call does not have");
		return;
	}
	call->uploaded = header->offset;
	call->upload_end = end;
	call_move(&channel->calls, call, CALL_UPLOADING);
	link_schedule(channel->link);
}

/* The server is done with the memory that the call has exposed so far. */
static void take_size(struct call *call, const struct wire_header *header)
{
	struct gyre_channel *channel = call->channel;

	if (call->state != CALL_SENT || !(call->flags & GYRE_CALL_ANY_REPLY) ||
	    header->payload_len <= MAX(call->reply.length, channel->link->eager_bytes) ||
	    header->payload_len > channel->session.terms.max_payload) {
		wire_violation(channel->link, "it asks for memory that the call cannot need");
		return;
	}
	call->unsized.length = header->payload_len;
	call->history.lacks_memory = call->history.sized = call->history.ran = true;
	call->history.arriving = false;
	call_revoke(call);
	call_queue_to_send(call);
}

/*
 * Whether a chunk leaves no hole in the reply. It may start earlier than the last one ended, if the
 * handler has run again; and later, if the bytes between were written by WRITE on an earlier link.
 */
static bool continues_reply(const struct call *call, const struct wire_header *header,
			    const struct frame *frame)
{
	return call->state == CALL_SENT && call->landing == 0 &&
	       bulk_fits(frame, &call->reply, header->offset) &&
	       (header->offset <= call->history.received || call->history.writable);
}

void client_receive_progress(struct link *link)
{
	struct gyre_channel *channel = link->owner;

	channel->heartbeat.heard = true;
	if (unlikely(channel_is_silent(channel)))
		channel_on_end_of_silence(channel);
	if (channel->state != CHANNEL_LEAVING &&
	    pulse_report_is_due(&channel->heartbeat.pulse, link->reactor->now))
		channel_send_later(channel, MSG_PROGRESS);
}

static void take_data(struct gyre_channel *channel, struct call *call, const struct frame *frame)
{
	const struct wire_header *header = bulk_header(frame);

	client_receive_progress(channel->link);
	if (header && !call)
		return;
	if (!header || !continues_reply(call, header, frame) ||
	    !bulk_receive(frame, &call->reply, header->offset)) {
		wire_violation(channel->link, "it sent data that does not continue a reply");
		return;
	}
	call->history.received = header->offset + frame->body_len;
	channel->link->reactor->counters.framed_bytes += frame->body_len;
	call->history.overwritten = true;
}

struct vector *client_receive_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	struct gyre_channel *channel = link->owner;
	const struct wire_header *header = bulk_header(frame);
	struct call *call = header ? unsettled_call(slots_find(&channel->slots, header)) : NULL;

	if (!call || !continues_reply(call, header, frame))
		return NULL;
	/* What the chunk overwrites no longer counts, should it never end or prove damaged. */
	*at = call->history.received = header->offset;
	call->history.overwritten = true;
	return &call->reply;
}

static void take_message(struct gyre_channel *channel, const struct message *message,
			 const struct frame *frame)
{
	const struct wire_header *header = message->header;
	struct link *link = channel->link;
	struct slot *slot = slots_find(&channel->slots, header);
	struct call *call = unsettled_call(slot);
	struct server_run run;

	switch (header->type) {
	case MSG_REPLY:
		if (wire_payload_suits_size(header, frame, link->eager_bytes))
			take_any_reply(channel, header, message->args, message->payload);
		else
			wire_violation(link, "a reply's payload is not where its size puts it");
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
	case MSG_SIZE:
		if (call)
			take_size(call, header);
		break;
	case MSG_NAMES:
		directory_take_names(&channel->directory, message);
		break;
	case MSG_ITEM:
	case MSG_END:
	case MSG_CLOSED:
		readers_take_message(&channel->readers, message);
		break;
	case MSG_DATA:
		take_data(channel, call, frame);
		break;
	case MSG_CONDUIT:
		placing_take_conduit(link, message);
		break;
	case MSG_PULL:
		placing_take_pull(link, call, header);
		break;
	case MSG_PUSH:
		placing_take_push(link, call, header);
		break;
	case MSG_LET_GO:
		if (slot && slot_is_cancelled(slot) && slot->call)
			call_revoke(slot->call);
		break;
	case MSG_PING:
		channel_send_later(channel, MSG_PONG);
		break;
	case MSG_PONG:
		pulse_take_pong(&channel->heartbeat.pulse, header, link->reactor->now);
		break;
	case MSG_DRAINING:
		channel_on_draining(channel);
		break;
	case MSG_SETTLED:
		channel->session.has_orphans = false;
		channel_schedule_review(channel);
		break;
	case MSG_ENDED:
		if (wire_read_run(link, message, &run))
			fences_note_ended(&channel->fences, run);
		break;
	default:
		wire_violation(link, "it sent a message that no server sends");
	}
}

/* Returns the offset of the next message. */
static OUT_OF_LINE size_t read_any(struct gyre_channel *channel, const struct frame *frame,
				   size_t offset)
{
	struct message message;

	if (wire_read(frame, &offset, &message))
		take_message(channel, &message, frame);
	else
		wire_violation(channel->link, "a message does not fit its frame");
	return offset;
}

/* Slots that the callbacks have not used again go to other calls, or are acknowledged. */
static inline void pass_slots_on(struct gyre_channel *channel)
{
	if (unlikely(slots_owe_acks(&channel->slots) ||
		     call_table_first(&channel->calls, CALL_NEEDS_SLOT)))
		channel_schedule_pump(channel);
}

void client_receive_landed(struct link *link, struct hold *hold, uint32_t at, uint32_t length)
{
	struct gyre_channel *channel = link->owner;
	struct call *call = hold ? container_of(hold, struct call, hold) : NULL;

	client_receive_progress(link);
	placing_note_landed(link, call, length);
	if (!call || call->landing > 0 || !call->history.reply_waits || call->state != CALL_SENT)
		return;

	const struct wire_header *reply = call_waiting_reply(call);

	call->history.reply_waits = false;
	take_any_reply(channel, reply, reply + 1, NULL);
	pass_slots_on(channel);
}

static OUT_OF_LINE void take_frame(struct gyre_channel *channel, struct link *link,
				   const struct frame *frame)
{
	size_t offset = 0;

	if (unlikely(channel_is_silent(channel)))
		channel_on_end_of_silence(channel);
	for (;;) {
		struct message message;

		if (wire_read_short(frame, &offset, MSG_REPLY, &message)) {
			channel->calls.shared_now = gyre_channel_now(channel);
			take_reply(channel, message, true);
		} else {
			offset = read_any(channel, frame, offset);
		}
		if (offset >= frame->head_len || link->state != LINK_OPEN)
			break;
		frame_prefetch_next(frame, offset);
	}
	if (channel->calls.shared_now)
		call_table_unshare_clock(&channel->calls);
	pass_slots_on(channel);
}

void client_receive(struct link *link, const struct frame *frame)
{
	struct gyre_channel *channel = link->owner;
	struct message message;

	channel->heartbeat.heard = true;
	if (unlikely(channel->state != CHANNEL_UP ||
		     !(frame->body_len == 0
			       ? wire_read_sole(frame, MSG_REPLY, &message)
			       : wire_read_eager(frame, MSG_REPLY, link->eager_bytes, &message)))) {
		take_frame(channel, link, frame);
		return;
	}
	take_reply(channel, message, true);
	pass_slots_on(channel);
}
