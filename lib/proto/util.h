/* SPDX-License-Identifier: BSD-3-Clause */

/* Small things that all of libgyre-proto uses. */
#pragma once

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

#include <gyre/proto.h>

#define ALWAYS_INLINE       inline __attribute__((always_inline))
#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* As gyre_fail(), but the compiler knows the value. */
#define fail(error, ...) (gyre_fail(error, __VA_ARGS__), error)

/* What a small pool buffer holds at the least. */
#define SMALL_BUFFER_BYTES (8U << 10)

#define CAUSE_BYTES 512

/* Memory that is handed out from its start, in multiples of 8 bytes, and never taken back. */
struct bump {
	char *next;
	char *end;
};

static inline size_t bump_size(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static inline void *bump_take(struct bump *bump, size_t size)
{
	char *taken = bump->next;

	if (unlikely(bump_size(size) > (size_t)(bump->end - taken)))
		return NULL;
	bump->next += bump_size(size);
	return taken;
}

/* The reactor that gyre_buffer_alloc() and gyre_buffer_free() want from the calling thread. */
static inline struct gyre_reactor *if_current(struct gyre_reactor *reactor)
{
	return reactor && gyre_reactor_is_current(reactor) ? reactor : NULL;
}

static inline size_t iov_length(const struct iovec *iov, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += iov[i].iov_len;
	return length;
}

/* Describes the first `length` bytes of `iov` in `to`, and returns how many segments that took. */
static inline size_t iov_prefix(struct iovec *to, const struct iovec *iov, size_t length)
{
	size_t count = 0;

	for (; length > 0; count++) {
		to[count] = (struct iovec){ iov[count].iov_base, MIN(iov[count].iov_len, length) };
		length -= to[count].iov_len;
	}
	return count;
}

/* Copies `length` bytes from `offset` on, which `iov` must have. */
static inline void iov_read(const struct iovec *iov, size_t offset, char *to, size_t length)
{
	for (; length > 0; iov++) {
		size_t skipped = MIN(offset, iov->iov_len);
		size_t part = MIN(iov->iov_len - skipped, length);

		if (part > 0)
			to = mempcpy(to, (const char *)iov->iov_base + skipped, part);
		offset -= skipped;
		length -= part;
	}
}
