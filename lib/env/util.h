/* SPDX-License-Identifier: BSD-3-Clause */

/* Small things that every layer uses. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#define NEVER UINT64_MAX

/*
 * For the fast path of a call. OUT_OF_LINE keeps a rare case from making the fast path save
 * registers. ALWAYS_INLINE is for a step that has several callers, of which the fast path is one.
 */
#define OUT_OF_LINE   __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define PAGE_BYTES 4096U
#define CACHE_LINE 64U

/* Show ThreadSanitizer a release and an acquire that happen inside DPDK, where it cannot see. */
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define __SANITIZE_THREAD__ 1
#endif
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define tsan_release(object) __tsan_release(object)
#define tsan_acquire(object) __tsan_acquire(object)
#else
#define tsan_release(object) ((void)(object))
#define tsan_acquire(object) ((void)(object))
#endif

/*
 * Tells the compiler what has been checked already, and what a copy between has made it forget. The
 * undefined-behaviour sanitizer tests it.
 */
#define assume(condition) ((condition) ? (void)0 : __builtin_unreachable())

static inline size_t align8(size_t bytes)
{
	return (bytes + 7) & ~(size_t)7;
}

/* `start + span`, or NEVER if that does not fit. */
static inline uint64_t time_after(uint64_t start, uint64_t span)
{
	return span > NEVER - start ? NEVER : start + span;
}

/* `end - start`, or 0 if that is negative: a reactor can move to a core whose clock is behind. */
static inline uint64_t time_between(uint64_t start, uint64_t end)
{
	uint64_t span;

	return unlikely(__builtin_sub_overflow(end, start, &span)) ? 0 : span;
}

typedef uint8_t sixteen_bytes __attribute__((vector_size(16), aligned(1), may_alias));

/* memmove() that makes no call for the size of a typical command, from 32 to 64 bytes. */
static inline void move_bytes(void *to, const void *from, size_t length)
{
	if (unlikely(length - 32 > 32)) {
		memmove(to, from, length);
		return;
	}

	const sixteen_bytes *front = from, *back = (const void *)((const uint8_t *)from + length);
	sixteen_bytes a = front[0], b = front[1], c = back[-2], d = back[-1];

	((sixteen_bytes *)to)[0] = a;
	((sixteen_bytes *)to)[1] = b;
	((sixteen_bytes *)((uint8_t *)to + length))[-2] = c;
	((sixteen_bytes *)((uint8_t *)to + length))[-1] = d;
}

/* move_bytes() for arguments, which are typically two to four numbers: from 16 to 32 bytes. */
static inline void move_args(void *to, const void *from, size_t length)
{
	if (unlikely(length - 16 > 16)) {
		move_bytes(to, from, length);
		return;
	}

	sixteen_bytes front = *(const sixteen_bytes *)from;
	sixteen_bytes back = ((const sixteen_bytes *)((const uint8_t *)from + length))[-1];

	*(sixteen_bytes *)to = front;
	((sixteen_bytes *)((uint8_t *)to + length))[-1] = back;
}

/* memcpy() that accepts a null pointer with a length of 0. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
	if (length > 0)
		memcpy(to, from, length);
}
