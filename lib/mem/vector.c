/* SPDX-License-Identifier: BSD-3-Clause */

/* Copying out of and into a payload that lies in several segments. */
#include "mem/vector.h"

void vector_gather(struct vector *vector, uint32_t at, void *to, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		memcpy((uint8_t *)to + done, piece.iov_base, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
}

void vector_scatter(struct vector *vector, uint32_t at, const void *from, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		memmove(piece.iov_base, (const uint8_t *)from + done, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
}

/* The lowest and the highest address that a vector reaches. */
static void find_bounds(struct vector *vector, uintptr_t *start, uintptr_t *end)
{
	*start = UINTPTR_MAX;
	*end = 0;
	for (uint32_t at = 0; at < vector->length;) {
		struct iovec piece = vector_piece(vector, at, vector->length - at);

		*start = MIN(*start, (uintptr_t)piece.iov_base);
		*end = MAX(*end, (uintptr_t)piece.iov_base + piece.iov_len);
		at += (uint32_t)piece.iov_len;
	}
}

bool vectors_may_overlap(struct vector *a, struct vector *b)
{
	uintptr_t a_start, a_end, b_start, b_end;

	find_bounds(a, &a_start, &a_end);
	find_bounds(b, &b_start, &b_end);
	return a_start < b_end && b_start < a_end;
}
