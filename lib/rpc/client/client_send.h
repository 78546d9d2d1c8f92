/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a call's REQUEST: at once when it starts, or in the link's pump. */
#pragma once

#include "rpc/client/channel.h"

/* The link's pump: it sends short messages first, then requests, then bulk data. */
void client_send_pump(struct link *link);

/* For the channel's `ack_timer`. */
void client_send_acks_now(struct timer *timer);

/* The segments of a bulk call's memory that are to be exposed. A direction with none uses DATA. */
struct exposure {
	uint8_t count[DIRECTIONS];
};

/* Plans them. False if the call has to wait for windows. */
bool client_send_plan_exposure(struct call *call, struct link *link, struct exposure *exposure);

/* Exposes them, and writes the extension behind the header. Returns its end. */
uint8_t *client_send_extension(struct call *call, struct link *link, struct wire_header *header,
			       struct exposure exposure);

/* Writes a call's context at `at`, and returns its end. */
uint8_t *client_send_context(const struct call *call, struct wire_header *header, uint8_t *at);

enum send_result {
	SEND_DONE,
	SEND_LACKS_SPACE,
	SEND_LACKS_WINDOWS,
};

/*
 * The one writer of REQUEST. In the pump the call has a slot, or one is free. `now` was read after
 * the message that prompted the request, on which the server relies. `flags` is the call's, or the
 * constant 0 if none of those concerns the server. A call that has a context is written only in the
 * pump.
 */
static ALWAYS_INLINE enum send_result client_send_request(struct gyre_channel *channel,
							  struct link *link, struct call *call,
							  enum wire_moment moment, uint8_t flags,
							  uint64_t now)
{
	uint32_t payload_len = call->payload.length;
	bool bulk =
		moment == WIRE_IN_PUMP && MAX(payload_len, call->reply.length) > link->eager_bytes;
	bool has_context = moment == WIRE_IN_PUMP && (flags & (CONTEXT_GIVEN | CALL_READER)) &&
			   channel->session.knows_extensions;
	struct exposure exposure = { { 0, 0 } };
	struct wire_parts parts = { call->args, call->args_len, &call->payload, payload_len,
				    &call->hold };
	struct wire_header *header =
		wire_begin(link, moment,
			   (bulk ? wire_extension_len(SEGMENTS_MAX) : 0) +
				   (has_context ? sizeof(struct wire_context) : 0),
			   parts);

	if (unlikely(!header))
		return SEND_LACKS_SPACE;
	if (bulk && !client_send_plan_exposure(call, link, &exposure))
		return SEND_LACKS_WINDOWS;
	if (moment == WIRE_AT_ONCE && unlikely(!slots_have_free(&channel->slots)))
		return SEND_LACKS_SPACE;
	if (moment == WIRE_AT_ONCE || !call->slot)
		call->slot = slots_take(&channel->slots, call);
	call_move(&channel->calls, call, CALL_SENT);
	*header = (struct wire_header){
		.type = MSG_REQUEST,
		.flags = (wire_is_inline(payload_len) ? WIRE_INLINE : 0) |
			 (bulk ? WIRE_EXTENDED : 0) |
			 (flags & GYRE_CALL_ANY_REPLY ? WIRE_ANY_REPLY : 0),
		.slot = call->slot->index,
		.sequence = call->slot->sequence,
		.method = call->method,
		.args_len = (uint16_t)parts.args_len,
		.payload_len = payload_len,
		.reply_max = call->reply.iov ? call->reply.length : channel->session.unplaced_max,
		.time_left = (uint32_t)((call->deadline - now) >> WIRE_TICK_SHIFT) + 1,
		.sent_at = (uint32_t)(now >> WIRE_TICK_SHIFT),
	};
	call->history.sent = call->history.unanswered = true;
	if (moment == WIRE_IN_PUMP && call->deadline < now)
		header->time_left = 1; /* the server will turn it back */

	uint8_t *end = bulk ? client_send_extension(call, link, header, exposure)
			    : (uint8_t *)(header + 1);

	wire_end(link, moment, has_context ? client_send_context(call, header, end) : end, parts);
	return SEND_DONE;
}
