/* SPDX-License-Identifier: BSD-3-Clause */

/* A bulk payload that travels as frames: the same for both directions and every transport. */
#include "rpc/bulk.h"

uint32_t bulk_send(struct link *link, uint16_t slot, uint32_t sequence, struct vector *payload,
		   uint32_t at, uint32_t end, struct hold *hold)
{
	uint32_t length = MIN(end - at, BULK_QUANTUM);
	struct wire_header *header = (void *)link_reserve(link, sizeof(*header), length);

	if (!header)
		return 0;
	*header = (struct wire_header){
		.type = MSG_DATA,
		.slot = slot,
		.sequence = sequence,
		.offset = at,
	};
	link->tx += sizeof(*header);
	length = link->transport->attach(link, payload, at, length, hold);
	link->reactor->counters.framed_bytes += length;
	return length;
}

const struct wire_header *bulk_header(const struct frame *frame)
{
	const struct wire_header *header = (const void *)frame->head;

	if (frame->head_len != sizeof(*header) || frame->body_len == 0 || header->type != MSG_DATA)
		return NULL;
	return header;
}

bool bulk_fits(const struct frame *frame, const struct vector *memory, uint32_t at)
{
	return (uint64_t)at + frame->body_len <= memory->length;
}

bool bulk_receive(const struct frame *frame, struct vector *memory, uint32_t at)
{
	if (!frame->body)
		return frame->placed == frame->body_len;
	vector_write(memory, at, frame->body, frame->body_len);
	return true;
}
