/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that is lent to the library, and the bytes that calls carry. */
#pragma once

#include "sim.h"

#define PAYLOAD_LIMIT (3U << 19)

struct loan {
	struct iovec *iov;
	size_t count;
	uint8_t *memory; /* the segments lie in it back to front */
	size_t length;
	struct loan *next;
};

#define BRANDS 7U

/* Up to PAYLOAD_LIMIT bytes that differ with `key`. Each of them shows `key % BRANDS`. */
const uint8_t *pattern(uint32_t key);

/* Whether the start of an array's memory has only zeros, and bytes of patterns with that brand. */
bool iov_has_only(const struct iovec *iov, unsigned brand, size_t length);

/* Copies bytes into the start of an array's memory, or compares them with it. */
void iov_fill(const struct iovec *iov, const uint8_t *bytes, size_t length);
bool iov_equals(const struct iovec *iov, const uint8_t *bytes, size_t length);

/* Memory in a chance number of segments, some of which may be empty. */
struct loan *loan_new(size_t length);

/* The library has handed it back: nothing may reach it now, or touch it later. */
void loan_return(struct loan *loan);

/* For a gyre_memory_fn: hands `*loan` back unless that is NULL, and lends another in its place. */
const struct iovec *loan_renew(struct loan **loan, size_t length, size_t *count);

/*
 * Checks the shape of a result's buffers, and that no link reaches them. It may keep them for
 * `keep_ns`, in which they must not change.
 */
void buffers_judge(const struct gyre_result *result, uint64_t keep_ns);

/* At the end of a run: every loan is back, and none was touched since. */
void loans_settle(void);
