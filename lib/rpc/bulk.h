/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages that carry or name the chunks of a bulk payload, for both ends. */
#pragma once

#include "rpc/wire.h"

/* What one pump may send for bulk payloads, so that the turn stays short. */
#define BULK_BUDGET (1U << 20)

/*
 * Payloads move one after the other, since on a full link equal shares would make them all late.
 * But after each quantum of one, those that are much shorter may pass it.
 */
#define BULK_QUANTUM (1U << 20)

static inline bool bulk_quantum_spent(uint32_t before, uint32_t after)
{
	return before / BULK_QUANTUM != after / BULK_QUANTUM;
}

static inline bool bulk_may_pass(uint32_t bytes_left, uint32_t first_bytes_left)
{
	return bytes_left < first_bytes_left / 2;
}

/* Sends the next chunk of the bytes from `at` to `end`, and returns its length, or 0 if the link is
 * full. */
uint32_t bulk_send(struct link *link, uint16_t slot, uint32_t sequence, struct vector *payload,
		   uint32_t at, uint32_t end, struct hold *hold);

/* The chunk that a PULL or a PUSH names. */
static inline struct chunk bulk_chunk_of(const struct wire_header *header)
{
	return (struct chunk){ header->offset, header->payload_len,
			       (uint8_t)MIN(header->grain, UINT8_MAX) };
}

/* The one parser of DATA: the header of a frame that is one chunk and no more, or NULL. */
const struct wire_header *bulk_header(const struct frame *frame);

/* Whether a chunk would lie inside `memory`, if it were put at `at`. */
bool bulk_fits(const struct frame *frame, const struct vector *memory, uint32_t at);

/*
 * Copies a chunk that fits into place, unless the transport has placed it. False if the transport
 * has dropped any of its bytes.
 */
bool bulk_receive(const struct frame *frame, struct vector *memory, uint32_t at);
