/* SPDX-License-Identifier: BSD-3-Clause */

/* Payloads whose every byte follows from a seed and its offset, so that none can be misplaced. */
#pragma once

#include <gyre/gyre.h>

/* No pattern has either byte, so one of them in a payload's place never passes for right. */
#define POISON_BYTE 0xdb /* fills the pool's free buffers */
#define GUARD_BYTE  0xdc /* fills memory that nothing has been written to yet */

/* Both work on the first `length` bytes of the segments. */
void pattern_fill(const struct iovec *iov, size_t count, size_t length, uint64_t seed);
bool pattern_holds(const struct iovec *iov, size_t count, size_t length, uint64_t seed);

/* The same for memory in one piece. */
void pattern_fill_flat(void *memory, size_t length, uint64_t seed);
bool pattern_holds_flat(const void *memory, size_t length, uint64_t seed);

/* Whether the first `length` bytes of the segments have `byte` 8 times in a row, in one segment. */
bool has_run_of(uint8_t byte, const struct iovec *iov, size_t length);

/* One segment of scratch memory. */
struct iovec *segment_new(size_t length);

/* The same, registered with the shared runtime until the test ends. */
struct iovec *registered_segment(size_t length);

/* Registers any memory until the test ends. */
void register_for_test(struct gyre *gyre, void *memory, size_t length);

/* The next number of a repeatable sequence. */
uint32_t random_next(uint64_t *state);
