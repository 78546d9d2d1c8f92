/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An ordinary store must first take its line from the reader's cache. That is quick between cores
 * that share a cache, but between others a streaming store, which goes to memory, is several times
 * as fast. Threads and virtual cores move, so the two ways are timed as they are used.
 */
#include "transport/shm/bulk.h"

#include "env/clock.h"

#ifdef __SSE2__

#include <emmintrin.h>

/* One chunk in so many goes the other way, to keep its time current. */
#define TRIAL_PERIOD 64U
/* Streaming also costs the reader, so it must win by this factor. */
#define MARGIN 2U

static void stream_piece(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = MIN(-(uintptr_t)to % CACHE_LINE, length);
	size_t end = done + (length - done) / CACHE_LINE * CACHE_LINE;

	memcpy(to, from, done);
	for (; done < end; done += sizeof(__m128i))
		_mm_stream_si128((void *)(to + done), _mm_loadu_si128((const void *)(from + done)));
	memcpy(to + end, from + end, length - end);
}

static void stream(struct vector *vector, uint32_t at, uint8_t *to, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		stream_piece(to + done, piece.iov_base, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
	_mm_sfence();
}

void bulk_copy(struct bulk *bulk, struct vector *vector, uint32_t at, uint8_t *to, uint32_t length)
{
	bool far = bulk->ns[BULK_CACHED] > MARGIN * bulk->ns[BULK_STREAMED];
	bool trial = bulk->chunks++ % TRIAL_PERIOD == 0;
	enum bulk_way way = far != trial ? BULK_STREAMED : BULK_CACHED;
	uint64_t began = clock_now();

	if (way == BULK_STREAMED)
		stream(vector, at, to, length);
	else
		vector_read(vector, at, to, length);

	uint64_t ns = clock_now() - began;

	/* An interrupt or a page fault can only add time, so a rise is believed slowly. */
	bulk->ns[way] = bulk->ns[way] == 0 ? ns : MIN(ns, bulk->ns[way] + bulk->ns[way] / 4 + 1);
}

#else

void bulk_copy(struct bulk *bulk, struct vector *vector, uint32_t at, uint8_t *to, uint32_t length)
{
	vector_read(vector, at, to, length);
}

#endif
