/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a request's REPLY: at once when it is answered, or in the link's pump. */
#pragma once

#include "rpc/server/admit.h"
#include "transport/check.h"

/* The link's pump: it sends short messages first, then replies, then bulk data and streams. */
void server_send_pump(struct link *link);

/*
 * The one writer of REPLY, for a request in REQUEST_REPLYING whose bulk payload, if it has one, has
 * gone ahead. The request is then kept or, if it may run again, forgotten. False if it cannot be
 * written now.
 */
static ALWAYS_INLINE bool server_send_reply(struct request *request, struct link *link,
					    enum wire_moment moment)
{
	struct reply *reply = &request->reply;
	uint32_t length = reply->payload.length;
	struct admission *admission = &request->shard->admission;
	bool is_inline = moment == WIRE_AT_ONCE || wire_is_inline(length);
	bool kept = is_inline ? !request->method->idempotent : !request_may_rerun(request);
	struct wire_parts parts = { request->reply_args, reply->args_len, &reply->payload, length,
				    &request->transfer.hold };
	struct wire_header *header = wire_begin(link, moment, 0, parts);

	if (unlikely(!header))
		return false;
	if (moment == WIRE_IN_PUMP)
		transfer_set_state(request, TRANSFER_IDLE);
	if (kept)
		request_move(request, REQUEST_KEPT);
	*header = (struct wire_header){
		.type = MSG_REPLY,
		.flags = (is_inline ? WIRE_INLINE : 0) | (kept ? WIRE_KEPT : 0),
		.slot = request->slot->index,
		.sequence = request->slot->sequence,
		.args_len = (uint16_t)parts.args_len,
		.payload_len = length,
		.status = reply->status,
	};
	if (moment == WIRE_IN_PUMP)
		header->flags |= request->traits.extras & EXTRAS_ON_WIRE;
	if (kept && (moment == WIRE_AT_ONCE ? unlikely(admission->waiting > 0)
					    : admission_wants_back(admission, request)))
		header->flags |= WIRE_URGENT;
	if (moment == WIRE_IN_PUMP && link->checked && length > link->eager_bytes &&
	    request->transfer.one_sided) {
		header->flags |= WIRE_SUMMED;
		header->checksum = check_sum_vector(&reply->payload, 0, length);
	}
	wire_end(link, moment, (uint8_t *)(header + 1), parts);
	if (!kept)
		request_forget(request);
	else if (moment == WIRE_AT_ONCE && request->buffers.need.count > 0)
		admit_shrink(admission, request);
	return true;
}
