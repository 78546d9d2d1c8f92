/* SPDX-License-Identifier: BSD-3-Clause */

/* A payload in an iovec array, addressed by offset. */
#pragma once

#include <sys/uio.h>

#include <gyre/memory.h>

#include "env/util.h"

struct vector {
	const struct iovec *iov;
	/* The segment last used and its offset, which make a walk in either direction linear. */
	uint32_t index;
	uint32_t start;
	uint32_t length; /* of the whole payload */
};

static inline void vector_init(struct vector *vector, const struct iovec *iov, uint32_t length)
{
	vector->iov = iov;
	vector->index = vector->start = 0;
	vector->length = length;
}

/*
 * For an array whose segments, but for the last, all have GYRE_BUFFER_MAX bytes: starts the vector
 * at the segment of `offset`, and returns how much of the range lies inside the `total` bytes.
 */
static inline size_t vector_init_range(struct vector *vector, const struct iovec *iov, size_t total,
				       size_t offset, size_t length)
{
	vector_init(vector, iov, (uint32_t)total);
	if (offset >= total)
		return 0;
	vector->index = (uint32_t)(offset / GYRE_BUFFER_MAX);
	vector->start = vector->index * GYRE_BUFFER_MAX;
	return MIN(length, total - offset);
}

/* The bytes in an array, or SIZE_MAX if the sum does not fit. */
static inline size_t iov_length(const struct iovec *iov, size_t count)
{
	size_t total = 0;

	if (likely(count == 1))
		return iov->iov_len;
	for (size_t i = 0; i < count; i++) {
		if (__builtin_add_overflow(total, iov[i].iov_len, &total))
			return SIZE_MAX;
	}
	return total;
}

/* The contiguous bytes from offset `at`, which must lie inside: at least 1, at most `max`. */
static inline struct iovec vector_piece(struct vector *vector, uint32_t at, uint32_t max)
{
	const struct iovec *iov = vector->iov;

	while (unlikely(at < vector->start))
		vector->start -= (uint32_t)iov[--vector->index].iov_len;
	while (at - vector->start >= iov[vector->index].iov_len)
		vector->start += (uint32_t)iov[vector->index++].iov_len;

	uint32_t skipped = at - vector->start;

	return (struct iovec){
		.iov_base = (uint8_t *)iov[vector->index].iov_base + skipped,
		.iov_len = MIN(iov[vector->index].iov_len - skipped, max),
	};
}

/* It compares only their bounds, so vectors whose segments interleave count too. */
bool vectors_may_overlap(struct vector *a, struct vector *b);

void vector_gather(struct vector *vector, uint32_t at, void *to, uint32_t length);
void vector_scatter(struct vector *vector, uint32_t at, const void *from, uint32_t length);

static inline void vector_read(struct vector *vector, uint32_t at, void *to, uint32_t length)
{
	if (length == 0)
		return;
	if (likely(at + length <= vector->iov->iov_len))
		move_bytes(to, (const uint8_t *)vector->iov->iov_base + at, length);
	else
		vector_gather(vector, at, to, length);
}

/* `from` may overlap the first segment: a handler can reply with part of its own request. */
static inline void vector_write(struct vector *vector, uint32_t at, const void *from,
				uint32_t length)
{
	if (length == 0)
		return;
	if (likely(at + length <= vector->iov->iov_len))
		move_bytes((uint8_t *)vector->iov->iov_base + at, from, length);
	else
		vector_scatter(vector, at, from, length);
}

/*
 * Fills `iov` with up to `max` segments for up to `*length` bytes from offset `at`. Returns the
 * number of segments, and sets `*length` to the bytes that they cover.
 */
static inline unsigned vector_slice(struct vector *vector, uint32_t at, uint32_t *length,
				    struct iovec *iov, unsigned max)
{
	unsigned count = 0;
	uint32_t done = 0;

	for (; done < *length && count < max; count++) {
		iov[count] = vector_piece(vector, at + done, *length - done);
		done += (uint32_t)iov[count].iov_len;
	}
	*length = done;
	return count;
}
