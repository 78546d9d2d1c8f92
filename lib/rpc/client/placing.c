/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's part in moving payloads through the link's conduit, as the server directs. */
#include "rpc/client/placing.h"

#include "rpc/bulk.h"
#include "rpc/client/channel.h"

void placing_take_conduit(struct link *link, const struct message *message)
{
	if (message->header->args_len < sizeof(struct conduit_token) ||
	    !conduit_dial(link, message->args))
		wire_violation(link, "it offers a second connection that cannot be had");
}

static bool lies_inside(struct chunk chunk, const struct vector *memory)
{
	return memory->iov && (uint64_t)chunk.offset + chunk.length <= memory->length;
}

static struct chunk_memory memory_of(struct call *call, struct vector *vector)
{
	return (struct chunk_memory){ .vector = vector, .hold = &call->hold };
}

void placing_take_pull(struct link *link, struct call *call, const struct wire_header *header)
{
	struct chunk chunk = bulk_chunk_of(header);

	if ((call && (call->state != CALL_SENT || !lies_inside(chunk, &call->payload))) ||
	    !conduit_add(link, CONDUIT_OUT, chunk,
			 call ? memory_of(call, &call->payload) : (struct chunk_memory){ 0 }, true))
		wire_violation(link, "it pulls data that the call does not have");
}

/*
 * Whether a chunk leaves no hole in the reply. One that follows no other may start where DATA
 * could: see continues_reply().
 */
static bool continues_landing(const struct call *call, struct chunk chunk)
{
	const struct call_history *history = &call->history;

	if (call->state != CALL_SENT || history->reply_waits || !lies_inside(chunk, &call->reply))
		return false;
	if (call->landing > 0)
		return chunk.offset == history->received + call->landing;
	return chunk.offset <= history->received || history->writable;
}

void placing_take_push(struct link *link, struct call *call, const struct wire_header *header)
{
	struct chunk chunk = bulk_chunk_of(header);

	if ((call && !continues_landing(call, chunk)) ||
	    !conduit_add(link, CONDUIT_IN, chunk,
			 call ? memory_of(call, &call->reply) : (struct chunk_memory){ 0 },
			 false)) {
		wire_violation(link, "it pushes data that does not continue a reply");
		return;
	}
	channel_send_later(link->owner, MSG_READY);
	if (!call || call->hold.count == 0)
		return;
	/* What the chunk overwrites no longer counts, should it never arrive. */
	if (call->landing == 0)
		call->history.received = chunk.offset;
	call->landing += chunk.length;
	call->history.overwritten = true;
}

void placing_note_landed(struct link *link, struct call *call, uint32_t length)
{
	if (call) {
		call->history.received += length;
		call->landing -= length;
	}
	/* The piece has made space for one that could not be posted yet. */
	if (conduit_next_clearance(link).pieces > 0)
		channel_send_later(link->owner, MSG_READY);
}

bool placing_send_ready(struct link *link)
{
	for (struct clearance next; (next = conduit_next_clearance(link)).pieces > 0;) {
		struct wire_header header = {
			.type = MSG_READY,
			.flags = next.is_void ? WIRE_VOID : 0,
			.pieces = next.pieces,
		};

		if (!wire_send(link, header, NULL))
			return false;
		conduit_note_cleared(link, next);
	}
	return true;
}
