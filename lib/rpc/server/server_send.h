/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a request's REPLY: at once when it is answered, or in the link's pump. */
#pragma once

#include "rpc/server/admit.h"
#include "transport/check.h"

/* The link's pump: it sends short messages first, then replies, then bulk data and streams. */
void server_send_pump(struct link *link);

/* Whether the session has payloads or messages of streams that wait for its link. */
static inline bool server_send_has_backlog(const struct gyre_session *session)
{
	return !TAILQ_EMPTY(&session->transfers.replying) ||
	       !TAILQ_EMPTY(&session->transfers.moving) || !TAILQ_EMPTY(&session->streams.sending);
}

/*
 * request_forget() for a request whose reply has been written at once, and so has no transfer and
 * no loan. It is on a shard that serves, and has no extras.
 */
static ALWAYS_INLINE void request_forget_answered(struct request *request, bool link_may_hold)
{
	struct server_slot *slot = request->slot;

	if (unlikely(link_may_hold && request->transfer.hold.count > 0) ||
	    unlikely(request->task.queued)) {
		request_forget(request);
		return;
	}
	assume(request->state == REQUEST_REPLYING);
	request_move(request, REQUEST_ENDING);
	request_move(request, REQUEST_FREE);
	slot->request = NULL;
	slot->state = SERVER_SLOT_OPEN;
	request->slot = NULL;
	admit_release(&request->shard->admission, request);
}

/*
 * The one writer of REPLY, for a request in REQUEST_REPLYING whose bulk payload, if it has one, has
 * gone ahead. The two lengths are those in `request->reply`. The request is then kept or, if it may
 * run again, forgotten. `plain` is a constant, as in reply.c. False if it cannot be written now.
 */
static ALWAYS_INLINE bool server_send_reply(struct request *request, struct link *link,
					    enum wire_moment moment, size_t args_len, size_t length,
					    bool plain)
{
	struct reply *reply = &request->reply;
	struct wire_parts parts = { request->reply_args, args_len, &reply->payload, length,
				    &request->transfer.hold };
	struct wire_header *header = wire_begin(link, moment, 0, parts);

	if (unlikely(!header))
		return false;

	struct admission *admission = &request->shard->admission;
	bool is_inline = wire_is_inline_at(moment, length);
	bool kept = is_inline ? !request->method->idempotent : !request_may_rerun(request);
	uint8_t flags = is_inline ? WIRE_INLINE : 0;

	if (moment == WIRE_IN_PUMP) {
		transfer_set_state(request, TRANSFER_IDLE);
		flags |= request->traits.extras & EXTRAS_ON_WIRE;
	}
	if (kept) {
		request_move(request, REQUEST_KEPT);
		flags |= WIRE_KEPT;
		if (moment == WIRE_AT_ONCE ? unlikely(admission->waiting > 0)
					   : admission_wants_back(admission, request))
			flags |= WIRE_URGENT;
	}
	*header = (struct wire_header){
		.type = MSG_REPLY,
		.flags = flags,
		.slot = request->slot->index,
		.sequence = request->slot->sequence,
		.args_len = (uint16_t)args_len,
		.payload_len = (uint32_t)length,
		.status = reply->status,
	};
	if (moment == WIRE_IN_PUMP && link->checked && length > link->eager_bytes &&
	    request->transfer.one_sided) {
		header->flags |= WIRE_SUMMED;
		header->checksum = check_sum_vector(&reply->payload, 0, length);
	}
	wire_end(link, moment, (uint8_t *)(header + 1), parts);
	if (kept && moment == WIRE_AT_ONCE && request->buffers.need.count > 0)
		admit_shrink(admission, request, length);
	else if (!kept && !plain)
		request_forget(request);
	else if (!kept)
		request_forget_answered(request, moment == WIRE_BODY_AT_ONCE);
	return true;
}
