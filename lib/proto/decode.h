/* SPDX-License-Identifier: BSD-3-Clause */

/* Decoding a message that came from a peer. */
#pragma once

#include "flat.h"

/* The kinds of memory that a message is decoded in. One that overflows is tried in the next. */
enum tier {
	TIER_SMALL, /* a small pool buffer */
	TIER_LARGE, /* a large pool buffer */
	TIER_ARENA,
	TIERS
};

#define ARENA_BYTES_PER_BYTE 16U
#define ARENA_BYTES_MIN      ((size_t)1 << 20)

static inline size_t arena_bytes_for(size_t max_message)
{
	return MAX(max_message * ARENA_BYTES_PER_BYTE, ARENA_BYTES_MIN);
}

/* The first tier that is worth trying, for a message beside `other_bytes`. */
static inline enum tier tier_for(size_t message_len, size_t other_bytes)
{
	size_t likely_bytes = 2 * message_len + other_bytes; /* it is there packed and unpacked */

	return likely_bytes <= SMALL_BUFFER_BYTES ? TIER_SMALL
	       : likely_bytes <= GYRE_BUFFER_MAX  ? TIER_LARGE
						  : TIER_ARENA;
}

static inline size_t buffer_bytes(enum tier tier)
{
	return tier == TIER_SMALL ? SMALL_BUFFER_BYTES : GYRE_BUFFER_MAX;
}

/* Takes a pool buffer of `*tier` or above, and sets that to its tier: TIER_ARENA if there is none.
 */
static inline void *buffer_take(struct gyre *gyre, struct gyre_reactor *current, enum tier *tier)
{
	for (void *buffer; *tier < TIER_ARENA; ++*tier) {
		if (likely(gyre_buffer_alloc(gyre, current, buffer_bytes(*tier), &buffer) == 0))
			return buffer;
	}
	return NULL;
}

/* As decode(), without the shortcut. */
int decode_any(const ProtobufCMessageDescriptor *type, const void *bytes, size_t length,
	       struct bump *memory, void **message);

/*
 * Decodes `bytes`, which no peer may be able to change, into `memory`. The message does not refer
 * to them. -EBADMSG, with the cause as the last error. -ENOBUFS, without one: the memory is too
 * small.
 */
static inline int decode(const ProtobufCMessageDescriptor *type, const void *bytes, size_t length,
			 struct bump *memory, void **message)
{
	*message = flat_decode(type, bytes, length, memory);
	return likely(*message) ? 0 : decode_any(type, bytes, length, memory, message);
}
